import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { onTestFinished } from 'vitest';

/** The thread ends with the test, at the latest. */
export function start(job, { handle }, calls) {
  const worker = new Worker(new URL('worker.js', import.meta.url), { workerData: { job, handle, calls } });
  onTestFinished(() => worker.terminate());
  return worker;
}

export async function run(...job) {
  const [result] = await once(start(...job), 'message');
  return result;
}
