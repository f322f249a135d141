// How long a new process takes to load a library and make its first decision, or a command takes to do its work.

import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { MAIN } from './daemon/measure.js';

const RUNS = 11;
const cwd = fileURLToPath(new URL('../docs/deploy', import.meta.url));
const FIRST = "(await import('tokenwell')).createLimiter({ rate: 1, burst: 1 }).allow('k')";

const SCRIPTS = {
  tokenwell: FIRST,
  'with tokenwell/http': `(await import('tokenwell/http')) && ${FIRST}`,
  'tokenwell/fleet, in memory':
    "(await (await (await import('tokenwell/fleet')).connect({ memory: true })).quota({ name: 'a', rate: 1, burst: 1 }).take()).allowed",
  hitlimit: "(await import('@joint-ops/hitlimit')).memoryStore().hit('k', 1000, 1)",
  limiter: "new (await import('limiter')).RateLimiter({ tokensPerInterval: 1, interval: 1000 }).tryRemoveTokens(1)",
  'express-rate-limit': "(await import('express-rate-limit')).rateLimit({ limit: 1 })",
  RateLimiterMemory:
    "await new (await import('rate-limiter-flexible')).RateLimiterMemory({ points: 1, duration: 1 }).consume('k')",
};

function loadMs(script) {
  const text = `const start = performance.now(); const isDone = ${script}; console.log(performance.now() - start); process.exit(+!isDone);`;
  return Number(execFileSync(process.execPath, ['--input-type=module', '-e', text], { cwd, env: {} }));
}

/** From the spawn to the first output that matches. */
async function commandMs(args, pattern) {
  const startMs = performance.now();
  const child = spawn(process.execPath, args, { cwd, env: {}, stdio: ['ignore', 'pipe', 'inherit'] });
  for await (const chunk of child.stdout) {
    if (!pattern.test(chunk)) continue;
    const ms = performance.now() - startMs;
    if (child.kill('SIGKILL')) await once(child, 'exit');
    return ms;
  }
  throw new Error(`${args} never printed ${pattern}`);
}

const COMMANDS = {
  'an empty program': () => commandMs(['-p', '1'], /1/),
  'tokenwell --help': () => commandMs([MAIN, '--help'], /Usage/),
  'tokenwell check': () => commandMs([MAIN, 'check'], /is valid/),
  'tokenwell daemon, until it listens': () => commandMs([MAIN, 'daemon', '--port', '0'], /listening/),
};

export async function measureStart(name) {
  const times = [];
  while (times.length < RUNS) times.push(name in SCRIPTS ? loadMs(SCRIPTS[name]) : await COMMANDS[name]());
  return { amount: times.sort((a, b) => a - b)[RUNS >> 1] };
}
