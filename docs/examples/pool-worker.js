import { createHistogram } from 'node:perf_hooks';
import { threadId } from 'node:worker_threads';
import { workerData } from 'piscina';
import { attachLimiter } from 'tokenwell';

const limiter = attachLimiter(workerData.api);
const now = process.hrtime.bigint;

export default function ask({ clients, seconds }) {
  const latency = createHistogram();
  const startNs = Number(now());
  let granted = 0;
  for (let round = 0; Number(now()) < startNs + seconds * 1e9; round++) {
    for (const client of clients) if (limiter.allow(client)) granted++;

    // One call a round is timed, since the timer costs as much as the call.
    const before = now();
    if (limiter.allow(clients[round % clients.length])) granted++;
    latency.record(now() - before || 1);
  }
  return { threadId, granted, p99Ns: latency.percentile(99), startNs, endNs: Number(now()) };
}
