import { once } from 'node:events';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { CONTENDERS, limiterFor } from './contenders.js';
import { combine, measure } from './measure.js';

/** Runs `allow` on one limiter from several threads at once. */
export async function measureThreads(job, threads) {
  const { handle } = limiterFor(job.limit);
  const gate = new Int32Array(new SharedArrayBuffer(4));
  const start = () =>
    once(new Worker(new URL(import.meta.url), { workerData: { job, handle, gate, threads } }), 'message');
  return combine((await Promise.all(Array.from({ length: threads }, start))).flat());
}

if (!isMainThread) {
  const { job, handle, gate, threads } = workerData;
  let meetings = 0;
  const meet = () => {
    meetings++;
    Atomics.add(gate, 0, 1);
    while (Atomics.load(gate, 0) < meetings * threads);
  };
  parentPort.postMessage(await measure(CONTENDERS.allow(job.limit, handle), job, meet));
}
