// Runs one contender on one job, and prints the result as JSON. Usage: node --expose-gc bench/one.js JOB CONTENDER

import { CONTENDERS } from './contenders.js';
import { JOBS } from './jobs.js';
import { measure } from './measure.js';
import { measureBytesPerKey, measureIdleMegabytes } from './memory.js';
import { measureThreads } from './threads.js';

async function run(job, name) {
  const count = Number(/\d+/.exec(name));
  if (/threads?$/.test(name)) return measureThreads(job, count);
  if (name.endsWith('in flight')) return (await import('./cluster.js')).measureCluster(job, count);
  if (job.limiters) return measureIdleMegabytes(job);
  const contender = await CONTENDERS[name](job.limit);
  return job.unit ? measureBytesPerKey(contender, job) : measure(contender, job);
}

const result = await run(JOBS[process.argv[2]], process.argv[3]);
// Some peers leave timers running.
process.stdout.write(`${JSON.stringify(result)}\n`, () => process.exit());
