import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { CONTENDERS } from './contenders.js';

const SERVE_MS = 5000;

function heapBytes() {
  globalThis.gc();
  return process.memoryUsage().heapUsed;
}

/** Queues them all at once on an empty bucket that serves them in five seconds. Each is a promise with one `then`. */
export async function measureWaiters(name, { waiters: count, isLeaky }) {
  const rate = (count * 1000) / SERVE_MS;
  // A hundredth of a second's worth, so that a limiter that polls can keep up too.
  const burst = rate / 100;
  const { call } = await CONTENDERS[name]({
    rate: burst,
    perMs: 10,
    ...(isLeaky ? { algorithm: 'leaky-bucket', burst: 2 * count } : { burst }),
  });
  const times = new Float64Array(count);
  let served = 0;
  const note = () => {
    times[served++] = performance.now();
  };
  const bytesBefore = heapBytes();
  const cpuBefore = process.cpuUsage();
  let last;
  for (let i = 0; i < count; i++) last = call(undefined).then(note);
  const queueing = process.cpuUsage(cpuBefore);
  const bytes = heapBytes() - bytesBefore;
  const cpuQueued = process.cpuUsage();
  await last;
  // p-throttle may serve the last few out of order.
  if (served < count) await sleep(50);
  const serving = process.cpuUsage(cpuQueued);
  assert.equal(served, count);
  // The second half, since those who fell due while the rest were being queued come late.
  const servedRate = ((count / 2 - 1) * 1000) / (times[count - 1] - times[count / 2]);
  return {
    error: 100 * Math.abs(servedRate / rate - 1),
    queueUs: (queueing.user + queueing.system) / count,
    serveUs: (serving.user + serving.system) / count,
    bytes: bytes / count,
  };
}
