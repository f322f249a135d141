// A pool of threads shares one limiter, and asks for far more than it allows. Usage: node pool.js [SECONDS]

import { availableParallelism } from 'node:os';
import { Piscina } from 'piscina';
import { createLimiter } from 'tokenwell';

const seconds = Number(process.argv[2] ?? 3);
const threads = Math.min(Math.max(availableParallelism(), 2), 8);
const clients = Array.from({ length: 100 }, (_, i) => `203.0.113.${i}`);
const [rate, burst] = [1000, 500];

const limiter = createLimiter({ name: 'api', rate, per: '1s', burst });
const pool = new Piscina({
  filename: new URL('pool-worker.js', import.meta.url).href,
  workerData: { api: limiter.handle },
  minThreads: threads,
  maxThreads: threads,
});

console.log(`${threads} threads, ${clients.length} clients, each held to ${rate} a second with a burst of ${burst}\n`);
const reports = await Promise.all(Array.from({ length: threads }, () => pool.run({ clients, seconds })));
await pool.destroy();

const count = (n) => Math.floor(n).toLocaleString('en');
const elapsedSeconds =
  (Math.max(...reports.map(({ endNs }) => endNs)) - Math.min(...reports.map(({ startNs }) => startNs))) / 1e9;
const limit = clients.length * (burst + rate * elapsedSeconds);
const { allowed, denied } = limiter.stats();

for (const { threadId, granted, p99Ns } of reports) {
  console.log(`thread ${threadId}: granted ${count(granted)}, p99 ${p99Ns} ns (timer included)`);
}
console.log(`\ntotal granted:      ${count(allowed)}`);
console.log(`theoretical limit:  ${count(limit)} in ${elapsedSeconds.toFixed(3)} s`);
console.log(`decisions a second: ${count((allowed + denied) / elapsedSeconds)}`);
