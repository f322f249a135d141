import assert from 'node:assert/strict';
import { getHeapStatistics } from 'node:v8';
import { Bench } from 'tinybench';
import { keyOf, keySource } from './keys.js';

const BATCH = 1000;
const TIMED_CALLS = 200_000;
const now = process.hrtime.bigint;

export const NO_LIMITER = { call: () => true };

export function percentiles(samples) {
  samples.sort();
  const at = (share) => samples[Math.floor(share * samples.length)];
  return { p50: at(0.5), p99: at(0.99), p999: at(0.999) };
}

/** The median time between two reads of the timer with nothing between them. */
function timerCostNs() {
  const samples = new Float64Array(TIMED_CALLS).map(() => {
    const start = now();
    return Number(now() - start);
  });
  return percentiles(samples).p50;
}

/** Makes calls in batches whose keys are made beforehand, and keeps count. */
export class Driver {
  keys = new Array(BATCH).fill(undefined);
  calls = 0;
  admitted = 0;

  constructor(contender, job) {
    Object.assign(this, { contender, job, nextKey: keySource(job) });
  }

  makeKeys() {
    for (let i = 0; i < BATCH; i++) this.keys[i] = this.nextKey();
    this.calls += BATCH;
  }

  /** Returns a promise only if the contender does. */
  runBatch() {
    const { keys, contender } = this;
    if (contender.judge) return this.runAwaiting();
    let admitted = 0;
    if (contender.batch) admitted = contender.batch(keys);
    else for (let i = 0; i < BATCH; i++) if (contender.call(keys[i])) admitted++;
    this.admitted += admitted;
  }

  async runAwaiting() {
    const { keys, contender } = this;
    for (let i = 0; i < BATCH; i++) if (contender.judge(await contender.call(keys[i]))) this.admitted++;
  }

  async runUntimed(calls) {
    for (let made = 0; made < calls; made += BATCH) {
      this.makeKeys();
      await this.runBatch();
    }
  }

  /** Mean ns a call, by tinybench. A flood is a fixed number of keys; other jobs run for a fixed time. */
  async meanNs() {
    const { flood } = this.job;
    const length = flood
      ? { time: 0, iterations: flood / BATCH, warmup: false }
      : { time: 700, warmupTime: 300, iterations: 8, warmupIterations: 2 };
    const bench = new Bench({ ...length, throws: true });
    bench.add('batch', () => this.runBatch(), {
      async: this.contender.judge !== undefined,
      beforeEach: () => this.makeKeys(),
    });
    const [task] = await bench.run();
    return (task.result.latency.mean * 1e6) / BATCH;
  }

  /** Times calls one by one, and takes the timer's own cost off each. */
  async latencyNs(calls) {
    const { keys, contender } = this;
    const timerNs = timerCostNs();
    const samples = new Float64Array(calls);
    for (let at = 0; at < calls; at++) {
      if (at % BATCH === 0) this.makeKeys();
      const key = keys[at % BATCH];
      const start = now();
      const admitted = contender.judge ? contender.judge(await contender.call(key)) : contender.call(key);
      samples[at] = Math.max(0, Number(now() - start) - timerNs);
      if (admitted) this.admitted++;
    }
    return percentiles(samples);
  }

  /** Bytes of the heap that a call allocates, in the median batch of those that no collection made negative. */
  async allocatedBytes() {
    const samples = new Float64Array(51);
    for (let i = 0; i < samples.length; i++) {
      this.makeKeys();
      const before = getHeapStatistics().used_heap_size;
      await this.runBatch();
      samples[i] = getHeapStatistics().used_heap_size - before;
    }
    return Math.floor(percentiles(samples.filter((bytes) => bytes >= 0)).p50 / BATCH);
  }

  /** All calls are admitted or, if the job refuses, only each key's first `admits`. The first key must still be live. */
  verify() {
    const { job, contender } = this;
    assert.equal(this.admitted, job.refuses ? (job.keys ?? 0) * (job.admits ?? 1) : this.calls, 'calls admitted');
    if (contender.limiter && (job.keys || job.flood) && !job.evicts) {
      assert.ok(contender.limiter.peek(keyOf(job, 0), 0).resetMs > 0, 'the first key is live');
    }
  }
}

/** `meet` holds the caller until the other threads of the job are as far. */
export async function measure(contender, job, meet = () => {}) {
  const driver = new Driver(contender, job);
  if (job.refuses && !job.keys) contender.call(undefined);
  await driver.runUntimed(job.prefill ?? job.keys ?? 0);
  meet();
  const meanNs = await driver.meanNs();
  meet();
  const latency = contender.batch ? {} : await driver.latencyNs(meanNs > 3000 ? 10 * BATCH : TIMED_CALLS);
  const bytes = await driver.allocatedBytes();
  driver.verify();
  return { meanNs, ...latency, bytes };
}

/**
 * Most collections strike while keys are being made, which `measure` leaves untimed. This times the whole loop, and
 * takes off the same loop with no limiter, so a contender pays for the collector's work on what it keeps.
 */
export async function measureWithCollector(contender, job) {
  const loopNs = async (subject) => {
    const driver = new Driver(subject, job);
    const start = now();
    await driver.runUntimed(job.flood);
    const elapsedNs = Number(now() - start);
    driver.verify();
    return elapsedNs / job.flood;
  };
  await loopNs(NO_LIMITER);
  const emptyNs = await loopNs(NO_LIMITER);
  return { meanNs: (await loopNs(contender)) - emptyNs };
}

/** One result for callers that ran side by side: their joint rate, and the worst of their percentiles. */
export function combine(results) {
  const worst = (name) => Math.max(...results.map((result) => result[name]));
  const perNs = results.reduce((sum, { meanNs }) => sum + 1 / meanNs, 0);
  return { meanNs: 1 / perNs, p50: worst('p50'), p99: worst('p99'), p999: worst('p999') };
}
