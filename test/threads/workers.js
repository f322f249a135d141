import { once } from 'node:events';
import { Worker } from 'node:worker_threads';

export const start = (job, data) => new Worker(new URL('jobs.js', import.meta.url), { workerData: { job, ...data } });

export async function run(job, data) {
  const worker = start(job, data);
  const [[result]] = await Promise.all([once(worker, 'message'), once(worker, 'exit')]);
  return result;
}

export const runAll = (threads, job, data) =>
  Promise.all(Array.from({ length: threads }, (_, id) => run(job, { ...data, id })));
