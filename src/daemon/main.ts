#!/usr/bin/env node
import { run } from './cli.js';

// `console` would hide it. A reader that has had enough, such as `head`, is no fault.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code === 'EPIPE') return;
  console.error(`Cannot write the output: ${error.message}`);
  process.exit(1);
});

const code = await run(process.argv);
// A daemon that failed to start may have left timers and threads. What a pipe has not yet taken goes first.
process.stdout.write('', () => process.stderr.write('', () => setImmediate(() => process.exit(code))));
