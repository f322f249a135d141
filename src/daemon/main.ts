#!/usr/bin/env node
import { run } from './cli.js';

const code = await run(process.argv);
// A daemon that failed to start may have left timers and threads. What a pipe has not yet taken goes first.
process.stdout.write('', () => process.stderr.write('', () => process.exit(code)));
