import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { limiterFor } from './contenders.js';
import { Driver, NO_LIMITER } from './measure.js';

/** Resident bytes, once the collector has given back all that it will. */
async function residentBytes() {
  for (let i = 0; i < 3; i++) {
    globalThis.gc();
    await sleep(100);
  }
  return process.memoryUsage.rss();
}

/** Returns a function that gives the growth in resident bytes from here. */
async function watchMemory(job) {
  // Making keys grows the young generation, which belongs to no contender.
  await new Driver(NO_LIMITER, job).runUntimed(1e6);
  const before = await residentBytes();
  return async () => (await residentBytes()) - before;
}

export async function measureBytesPerKey(contender, job) {
  const driver = new Driver(contender, job);
  const growth = await watchMemory(job);
  await driver.runUntimed(job.keys);
  const amount = (await growth()) / job.keys;
  driver.verify();
  return { amount };
}

/** The collector's pauses over 2,000,000 calls from a cold start, the memory after them, and then the time of a call. */
export async function measureScale(contender, job) {
  const driver = new Driver(contender, job);
  const growth = await watchMemory(job);
  const pausesMs = [];
  const observer = new PerformanceObserver((list) =>
    pausesMs.push(...list.getEntries().map(({ duration }) => duration)),
  );
  observer.observe({ type: 'gc' });
  await driver.runUntimed(2e6);
  await sleep(20);
  observer.disconnect();
  const megabytes = Math.max(0, await growth()) / 1e6;
  const meanNs = await driver.meanNs();
  const { p99 } = await driver.latencyNs(200_000);
  driver.verify();
  return { meanNs, p99, longestPauseMs: Math.max(...pausesMs), pausedMs: pausesMs.reduce((a, b) => a + b), megabytes };
}

export async function measureIdleMegabytes(job) {
  const before = await residentBytes();
  const limiters = Array.from({ length: job.limiters }, () => limiterFor(job.limit));
  assert.ok(limiters.every((limiter) => limiter.allow() && limiter.allow('key')));
  const after = await residentBytes();
  assert.ok(limiters.every((limiter) => limiter.stats().allowed === 2));
  return { amount: (after - before) / 1e6 };
}
