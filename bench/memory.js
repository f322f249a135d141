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

export async function measureBytesPerKey(contender, job) {
  const driver = new Driver(contender, job);
  // Making keys grows the young generation, which belongs to no contender.
  const idle = new Driver(NO_LIMITER, job);
  await idle.runUntimed(1e6);
  const before = await residentBytes();
  await driver.runUntimed(job.keys);
  const after = await residentBytes();
  driver.verify();
  return { amount: (after - before) / job.keys };
}

export async function measureIdleMegabytes(job) {
  const before = await residentBytes();
  const limiters = Array.from({ length: job.limiters }, () => limiterFor(job.limit));
  assert.ok(limiters.every((limiter) => limiter.allow() && limiter.allow('key')));
  const after = await residentBytes();
  assert.ok(limiters.every((limiter) => limiter.stats().allowed === 2));
  return { amount: (after - before) / 1e6 };
}
