// Runs one contender on one job, and prints the result as JSON. Usage: node --expose-gc bench/one.js JOB CONTENDER
// A job under wrk takes several contenders, and gives a result for each.

import { CONTENDERS } from './contenders.js';
import { measureNewFrameMs } from './frames.js';
import { JOBS } from './jobs.js';
import { measure, measureWithCollector } from './measure.js';
import { measureBytesPerKey, measureIdleMegabytes, measureScale } from './memory.js';
import { measureThreads } from './threads.js';
import { measureWaiters } from './waiters.js';

async function run(job, name) {
  if (job.fleet) return (await import('./fleet/measure.js')).measureFleet(job, name);
  if (job.start) return (await import('./start.js')).measureStart(name);
  if (job.waiters) return measureWaiters(name, job);
  const [count, quotas] = name.match(/\d+/g)?.map(Number) ?? [];
  if (job.scrape) return (await import('./scrape.js')).measureScrape({ keys: job.keys, limiters: count, quotas });
  if (/threads?$/.test(name)) return measureThreads(job, count);
  if (name.endsWith('in flight')) return (await import('./cluster.js')).measureCluster(job, name, count);
  if (job.unit === 'ms') return measureNewFrameMs(job, name === 'all live');
  if (job.limiters) return measureIdleMegabytes(job);
  const contender = await CONTENDERS[name](job.limit);
  if (job.scale) return measureScale(contender, job);
  if (job.withCollector) return measureWithCollector(contender, job);
  return job.unit ? measureBytesPerKey(contender, job) : measure(contender, job);
}

const [name, ...contenders] = process.argv.slice(2);
const job = JOBS[name];
if (!contenders.every((contender) => job?.contenders.includes(contender)))
  throw new Error(`bench/jobs.js has no row '${name}: ${contenders}'`);
const result = job.wrk
  ? await (await import(`./${job.wrk}/measure.js`)).measureSideBySide(name, job, contenders)
  : await run(job, contenders[0]);
// Some peers leave timers running.
process.stdout.write(`${JSON.stringify(result)}\n`, () => process.exit());
