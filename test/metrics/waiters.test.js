import { once } from 'node:events';
import { createLimiter, manualClock, waitAll } from 'tokenwell';
import { expect, onTestFinished, test } from 'vitest';
import { join } from '../fleet/support/fleets.js';
import { until } from '../support/servers.js';
import { registryOf, scrape } from './support.js';
import { start } from './workers.js';

const HOURLY = { rate: 1, per: '1h', burst: 1 };

const waitersOf = async (limit) => (await scrape(registryOf(limit), limit.name)).tokenwell_waiters;
const untilWaiters = (limit, count) => until(async () => (await waitersOf(limit)) === count, 60_000);

function drained(options) {
  const limiter = createLimiter({ name: 'api', ...HOURLY, ...options });
  limiter.allow('k');
  return limiter;
}

async function drainedQuota(options) {
  const quota = (await join({ memory: true, ...options })).quota({ name: 'api', ...HOURLY, redisTimeout: '10s' });
  await quota.take('k');
  return quota;
}

test.each([
  ['wait', (clock) => drained({ clock }), (limit, options) => limit.wait('k', 1, options)],
  ['waitAll', (clock) => drained({ clock }), (limit, options) => waitAll([[limit, 'k']], options)],
  ["a quota's wait", (clock) => drainedQuota({ clock }), (limit, options) => limit.wait('k', 1, options)],
])('%s counts until it is served or aborted, and not if it is turned away', async (_, make, wait) => {
  const clock = manualClock();
  const limit = await make(clock);
  const abort = new AbortController();
  const first = wait(limit);
  const rest = Promise.allSettled([1, 2].map(() => wait(limit, { signal: abort.signal })));
  await expect(wait(limit, { timeout: '1s' })).rejects.toMatchObject({ code: 'TOKENWELL_TIMEOUT' });
  expect(await waitersOf(limit)).toBe(3);
  clock.advance('1h');
  await first;
  expect(await waitersOf(limit)).toBe(2);
  abort.abort();
  await rest;
  expect(await waitersOf(limit)).toBe(0);
});

test('waitAll counts once on each of its limits', async () => {
  const clock = manualClock();
  const [a, b] = ['a', 'b'].map((name) => drained({ name, clock }));
  const waiting = waitAll([[a, 'k'], [b], [a, 'other']]);
  expect([await waitersOf(a), await waitersOf(b)]).toEqual([1, 1]);
  clock.advance('1h');
  await waiting;
  expect([await waitersOf(a), await waitersOf(b)]).toEqual([0, 0]);
});

test('waitSync counts while it holds its thread', async () => {
  const clock = manualClock();
  const limiter = drained({ clock });
  const served = once(start('waitSync', limiter), 'message');
  await untilWaiters(limiter, 1);
  clock.advance('1h');
  await served;
  expect(await waitersOf(limiter)).toBe(0);
});

test("a terminated thread's waiters leave the count, and those of live threads stay", async () => {
  const [limiter, quota] = [drained(), await drainedQuota()];
  const abort = new AbortController();
  onTestFinished(() => abort.abort());
  limiter.wait('k', 1, { signal: abort.signal }).catch(() => {});
  start('waitSync', limiter);
  start('wait', limiter, 10);
  start('wait', quota, 10);
  // The live ones come first, so that they would be gone by the end if they did not answer again.
  await Promise.all([untilWaiters(limiter, 12), untilWaiters(quota, 10)]);
  const doomed = [start('wait', limiter, 100), start('waitSync', limiter), start('waitAll', limiter)];
  doomed.push(start('wait', quota, 100));
  await Promise.all([untilWaiters(limiter, 114), untilWaiters(quota, 110)]);
  await Promise.all(doomed.map((worker) => worker.terminate()));
  await until(async () => (await waitersOf(limiter)) <= 12 && (await waitersOf(quota)) <= 10, 60_000);
  expect([await waitersOf(limiter), await waitersOf(quota)]).toEqual([12, 10]);
});
