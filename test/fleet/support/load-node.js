// One node under load: a process whose two threads offer a steady stream of takes on one key.

import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { attachQuota, connect } from 'tokenwell/fleet';
import { COSTS, seededRandom } from '../../../bench/fleet/traffic.js';
import { BINS, FIELDS, nowMs, THREADS } from './load.js';

/** Calls that a stalled thread missed by more than this are never made, as if their clients had given up. */
const CATCH_UP_MS = 100;

async function offer({ handle, perSecond, costs, seed, bins }) {
  const quota = attachQuota(handle);
  const random = seededRandom(seed);
  parentPort.postMessage('ready');
  const [startMs] = await once(parentPort, 'message');
  const bin = () => Math.min(Math.floor(nowMs() - startMs), BINS - 1);
  const call = async (cost) => {
    const sentMs = nowMs();
    const { allowed, degraded } = await quota.take('hot', cost);
    const at = bin();
    bins.offered[at] += cost;
    bins.calls[at]++;
    bins.waitMs[at] = Math.max(bins.waitMs[at], nowMs() - sentMs);
    if (allowed) bins[degraded ? 'shared' : 'exact'][at] += cost;
    else bins.refusals[at]++;
    if (degraded) bins.degraded[at]++;
  };
  for (let dueMs = startMs; ; await sleep(1)) {
    const untilMs = nowMs();
    dueMs = Math.max(dueMs, untilMs - CATCH_UP_MS);
    while (dueMs < untilMs) {
      dueMs -= (1000 * Math.log(1 - random())) / perSecond;
      call(COSTS[costs].draw(random));
      // Lets a decision that is ready be recorded at its own time.
      await undefined;
    }
  }
}

async function serve({ fleet, quota, perSecond, costs, seed }) {
  const { handle } = (await connect(fleet)).quota(quota);
  const newBins = () =>
    Object.fromEntries(FIELDS.map((field) => [field, new Float64Array(new SharedArrayBuffer(8 * BINS))]));
  const threads = Array.from({ length: THREADS }, (_, thread) => {
    const data = { handle, perSecond: perSecond / THREADS, costs, seed: THREADS * seed + thread, bins: newBins() };
    return { bins: data.bins, worker: new Worker(new URL(import.meta.url), { workerData: data }) };
  });
  await Promise.all(threads.map(({ worker }) => once(worker, 'message')));
  process.on('message', ({ startMs, reportMs }) => {
    if (startMs) for (const { worker } of threads) worker.postMessage(startMs);
    if (!reportMs) return;
    const plain = (bins) => Object.fromEntries(FIELDS.map((field) => [field, [...bins[field].subarray(0, reportMs)]]));
    process.send({ report: threads.map(({ bins }) => plain(bins)) });
  });
  process.on('disconnect', () => process.exit());
  process.send({ ready: true });
}

await (isMainThread ? serve(JSON.parse(process.argv[2])) : offer(workerData));
