// Two worker processes share a limit that the primary holds: rate-limiter-flexible's, or a quota.

import assert from 'node:assert/strict';
import cluster from 'node:cluster';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { RateLimiterCluster, RateLimiterClusterMaster } from 'rate-limiter-flexible';
import { connect } from 'tokenwell/fleet';
import { combine, percentiles } from './measure.js';

async function report(worker) {
  for (;;) {
    const [message] = await once(worker, 'message');
    if (message.meanNs) return message;
  }
}

export async function measureCluster(job, name, inFlight) {
  if (name.startsWith('quota')) await connect({ cluster: true });
  else new RateLimiterClusterMaster();
  cluster.setupPrimary({ exec: fileURLToPath(import.meta.url), args: [name, job.limit.burst, inFlight] });
  const workers = [cluster.fork(), cluster.fork()];
  const results = await Promise.all(workers.map(report));
  for (const worker of workers) worker.kill();
  return combine(results);
}

async function contender(name, points) {
  if (!name.startsWith('quota')) {
    const limiter = new RateLimiterCluster({ keyPrefix: 'bench', points, duration: 3600, timeoutMs: 30_000 });
    return { call: () => limiter.consume('all'), admits: ({ remainingPoints }) => remainingPoints > 0 };
  }
  const options = { name: 'bench', rate: points, burst: points, onOutage: 'deny', redisTimeout: '30s' };
  const quota = (await connect({ cluster: true })).quota({
    ...options,
    lease: name.includes('no lease') ? 0 : undefined,
  });
  return { call: () => quota.take('all'), admits: ({ allowed }) => allowed };
}

if (cluster.isWorker) {
  const [points, inFlight] = process.argv.slice(3).map(Number);
  const { call, admits } = await contender(process.argv[2], points);
  const runFor = async (ms) => {
    const samples = [];
    const start = performance.now();
    const caller = async () => {
      for (let sent = start; sent < start + ms; ) {
        assert.ok(admits(await call()));
        const answered = performance.now();
        samples.push((answered - sent) * 1e6);
        sent = answered;
      }
    };
    await Promise.all(Array.from({ length: inFlight }, caller));
    return { meanNs: ((performance.now() - start) * 1e6) / samples.length, ...percentiles(Float64Array.from(samples)) };
  };
  await runFor(500);
  process.send(await runFor(1000));
}
