// Servers under wrk, side by side. They take short turns, so that the machine's drift falls on all alike.

import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { promisify } from 'node:util';
import { HOST, isListening } from '../test/support/http.js';
import { freePort, until } from '../test/support/servers.js';

const TURNS = 15;

export async function startServer(argsFor, options) {
  const port = await freePort();
  const child = spawn(process.execPath, argsFor(port), { stdio: ['ignore', 'ignore', 'inherit'], ...options });
  process.on('exit', () => child.kill('SIGKILL'));
  await until(() => isListening(port));
  return { port, pid: child.pid, stop: () => child.kill() && once(child, 'exit') };
}

/** Requests a second. It throws unless all were admitted or, with `refuses`, nearly all refused. */
export async function wrk(port, { path = '/', seconds = 1, connections = 64, script = [], refuses = false }) {
  const [file, ...args] = script;
  const flags = ['-t1', `-c${connections}`, `-d${seconds}s`, ...(file ? ['-s', file] : [])];
  const { stdout } = await promisify(execFile)('wrk', [...flags, `http://${HOST}:${port}${path}`, '--', ...args]).catch(
    (error) => {
      throw error.code === 'ENOENT'
        ? new Error('These jobs need wrk: `apt-get install wrk` or `brew install wrk`')
        : error;
    },
  );
  const number = (pattern) => Number(pattern.exec(stdout)?.[1] ?? 0);
  const [total, refused] = [number(/(\d+) requests in/), number(/Non-2xx or 3xx responses: (\d+)/)];
  if (/Socket errors/.test(stdout) || (refuses ? refused < total - 1 : refused > 0)) throw new Error(stdout);
  return number(/Requests\/sec: +([\d.]+)/);
}

/** `runs` maps each contender to a function that gives its rate for so many seconds. */
export async function inTurns(runs) {
  const rates = new Map();
  for (const [name, run] of runs) {
    await run(2);
    rates.set(name, []);
  }
  for (let turn = 0; turn < TURNS; turn++) for (const [name, run] of runs) rates.get(name).push(await run(1));
  return Object.fromEntries(
    [...rates].map(([name, all]) => {
      const perSecond = all.sort((a, b) => a - b)[TURNS >> 1];
      return [name, { perSecond, us: 1e6 / perSecond }];
    }),
  );
}
