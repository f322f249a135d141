// rate-limiter-flexible's way to share a limit: two worker processes ask the primary for every decision.

import assert from 'node:assert/strict';
import cluster from 'node:cluster';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { RateLimiterCluster, RateLimiterClusterMaster } from 'rate-limiter-flexible';
import { combine, percentiles } from './measure.js';

async function report(worker) {
  for (;;) {
    const [message] = await once(worker, 'message');
    if (message.meanNs) return message;
  }
}

export async function measureCluster(job, inFlight) {
  new RateLimiterClusterMaster();
  cluster.setupPrimary({ exec: fileURLToPath(import.meta.url), args: [job.limit.burst, inFlight] });
  const workers = [cluster.fork(), cluster.fork()];
  const results = await Promise.all(workers.map(report));
  for (const worker of workers) worker.kill();
  return combine(results);
}

if (cluster.isWorker) {
  const [points, inFlight] = process.argv.slice(2).map(Number);
  const limiter = new RateLimiterCluster({ keyPrefix: 'bench', points, duration: 3600, timeoutMs: 30_000 });
  const runFor = async (ms) => {
    const samples = [];
    const start = performance.now();
    const caller = async () => {
      for (let sent = start; sent < start + ms; ) {
        assert.ok((await limiter.consume('all')).remainingPoints > 0);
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
