import { createLimiter, manualClock, takeAll as takeAllNow } from 'tokenwell';
import { takeAll } from 'tokenwell/fleet';
import { afterAll, describe, expect, test } from 'vitest';
import { ALGORITHMS, optionsOf, WINDOWS } from '../support/algorithms.js';
import { freePort, startRedis } from '../support/servers.js';
import { times, watcher } from '../waiting/support.js';
import { join, newPrefix, quotasOn, runScript } from './support/fleets.js';

const server = await startRedis();
afterAll(() => server.stop());

async function drained(options) {
  const clock = manualClock();
  const fleet = await join({ memory: true, clock });
  const quota = fleet.quota({ name: 'api', redisTimeout: '20s', ...options });
  await quota.take('k', options.algorithm === 'leaky-bucket' ? 1 : quota.policy.burst);
  return { clock, fleet, quota, ...watcher(clock) };
}

describe.each(ALGORITHMS)('wait on a %s', (algorithm) => {
  const gap = algorithm === 'sliding-window' ? 2000 : 1000;
  const options = { ...optionsOf(algorithm, 1, 1000), ...(algorithm === 'leaky-bucket' && { burst: 20 }) };

  test('waiters go in order at the rate, and those who leave or cannot finish cost nothing', async () => {
    const { quota, watch, run } = await drained(options);
    const controller = new AbortController();
    const { signal } = controller;
    for (const each of [{ signal }, {}, { timeout: 500 }, { signal }, {}]) watch(quota.wait('k', 1, each));
    expect(await run(0)).toEqual([undefined, undefined, 'TIMEOUT', undefined, undefined]);
    controller.abort();
    expect(await run(2 * gap, 250)).toEqual(['AbortError', gap, 'TIMEOUT', 'AbortError', 2 * gap]);
    expect(quota.stats()).toMatchObject({ allowed: 3, denied: 1, delayed: 2 });
  });

  test('waiters resume after a block at the rate, and at once after a reset', async () => {
    const { quota, watch, run } = await drained(options);
    times(3, () => watch(quota.wait('k')));
    await quota.block('k', 4000);
    await run(4000 + gap, 250);
    await quota.reset('k');
    expect(await run(0)).toEqual([4000, 4000 + gap, 4000 + gap]);
  });

  test('on Redis, three nodes that wait together get the limit and no more', async () => {
    const size = algorithm === 'leaky-bucket' ? { rate: 50, per: 1000, burst: 100 } : optionsOf(algorithm, 5, 100);
    const quotas = await quotasOn(3, { redis: server.url }, { algorithm, ...size, redisTimeout: '20s' });
    const start = performance.now();
    await Promise.all(quotas.flatMap((quota) => times(10, () => quota.wait('k'))));
    // The first 5 or 10 go at once.
    expect(performance.now() - start).toBeGreaterThan(398);
    for (const quota of quotas) expect(quota.stats()).toMatchObject({ allowed: 10, denied: 0, degraded: 0 });
  });

  test("in an outage, waiters are held to the node's share", async () => {
    const fleet = await join({ redis: `redis://127.0.0.1:${await freePort()}`, nodes: 2 });
    const quota = fleet.quota({ name: 'api', ...optionsOf(algorithm, 6, '100y') });
    const passes = algorithm === 'leaky-bucket' ? 1 : 3;
    for (let i = 0; i < passes; i++) await quota.wait('k');
    await expect(quota.wait('k', 1, { timeout: '1m' })).rejects.toMatchObject({ code: 'TOKENWELL_TIMEOUT' });
    expect(await quota.take('k')).toMatchObject({ reason: 'limit', degraded: true, limit: 6 });
  });

  test("an override changes the limit on every node, and another algorithm's is passed over", async () => {
    const [fleet, other, stranger] = await Promise.all(
      times(
        3,
        (
          (prefix) => () =>
            join({ redis: server.url, prefix })
        )(newPrefix()),
      ),
    );
    const [here, there] = [fleet, other].map((each) => each.quota({ name: 'api', ...optionsOf(algorithm, 6, '1y') }));
    const foreign = stranger.quota({
      name: 'api',
      ...optionsOf(ALGORITHMS.at(ALGORITHMS.indexOf(algorithm) - 1), 6, '1y'),
    });
    await here.override(WINDOWS.includes(algorithm) ? { limit: 2 } : { burst: 2 });
    await expect.poll(() => there.policy).toMatchObject({ burst: 2, source: 'override' });
    expect([(await there.take('k', 3)).reason, (await foreign.take('k', 6)).reason]).toEqual(['cost', 'ok']);
  });
});

test.each(WINDOWS)(
  'a large waiter on a %s is not starved, and one that leaves gives its booking back',
  async (algorithm) => {
    const { quota, watch, run, clock, ends } = await drained(optionsOf(algorithm, 10, 1000));
    const controller = new AbortController();
    const pester = async (key) => {
      clock.advance(100);
      const { allowed } = await quota.take(key);
      await run(0);
      return allowed;
    };
    watch(quota.wait('k', 10));
    await run(0);
    while (ends[0] === undefined && clock.now() < 9000) await pester('k');
    expect(ends[0]).toBeLessThanOrEqual(4000);
    expect((await quota.peek('k')).allowed).toBe(false);

    const waiting = quota.wait('k', 10, { signal: controller.signal });
    await run(0);
    while ((await quota.peek('k', 0)).allowed) await pester('k');
    controller.abort();
    await expect(waiting).rejects.toThrow(/aborted/);
    await expect.poll(async () => (await quota.peek('k', 0)).allowed).toBe(true);
  },
);

test('on a bucket too tight for timers, waiters keep their order and the rate', async () => {
  const options = { algorithm: 'leaky-bucket', rate: 5000, burst: 1e6, redisTimeout: '20s' };
  const [quota] = await quotasOn(1, { redis: server.url }, options);
  const start = performance.now();
  const order = [];
  await Promise.all(times(500, (i) => quota.wait('k').then(() => order.push(i))));
  expect(performance.now() - start).toBeGreaterThan(499 / 5);
  expect(order).toEqual(times(500, (i) => i));
});

test('a large waiter that small takes have got ahead of once is served next', async () => {
  const { quota, watch, run, clock, ends } = await drained({ rate: 10, burst: 10 });
  watch(quota.wait('k', 10));
  let small = 0;
  while (ends[0] === undefined && clock.now() < 5000) {
    await run(100, 100);
    small += (await quota.take('k')).allowed;
  }
  expect([ends[0], small]).toEqual([1900, 9]);
});

test.each([
  ['block', [5000], 6500],
  ['reset', [], 1500],
])('a waiter that has charged ahead hears of a %s', async (verb, args, dueMs) => {
  const { quota, watch, run, clock } = await drained({ rate: 1, burst: 1 });
  watch(quota.wait('k'));
  await run(0);
  await quota.charge('k', 1);
  await run(1500);
  await quota[verb]('k', ...args);
  expect(await run(dueMs - clock.now(), 500)).toEqual([dueMs]);
  expect((await quota.peek('k')).allowed).toBe(false);
});

test('a waiter that has booked is charged once, however often the rate changes', async () => {
  const { quota, watch, run } = await drained({ rate: 10, burst: 50 });
  watch(quota.wait('k', 50));
  await run(1000, 1000);
  await quota.take('k', 10);
  await run(4000, 1000);
  for (const rate of [0, 20, 1, 20]) {
    await quota.override({ rate });
    await run(100, 100);
  }
  expect(await run(500, 5)).toEqual([5695]);
  expect((await quota.peek('k', 4)).allowed).toBe(true);
});

test("a window's waiter books again when another node's reset has wiped its booking", async () => {
  const [here, there] = await quotasOn(
    2,
    { redis: server.url },
    { ...optionsOf('sliding-log', 10, '1h'), redisTimeout: '20s' },
  );
  await here.take('k', 10);
  const booking = await here.teller.book('k', 8);
  const holds = async () => booking.follow(0, here.teller.terms, await here.teller.read('k'));
  expect(await holds()).toBe(true);
  await there.reset('k');
  await there.take('k', 10);
  expect(await holds()).toBe(false);
});

test('after a reset, a newcomer is not judged by the wait that there was', async () => {
  const { quota, watch, run } = await drained({ rate: 1, per: '1h', burst: 10 });
  watch(quota.wait('k'));
  await run(0);
  await quota.reset('k');
  watch(quota.wait('k', 1, { timeout: 5000 }));
  expect(await run(0)).toEqual([0, 0]);
});

test('a waiter follows an override at once', async () => {
  const { quota, watch, run } = await drained({ rate: 1, per: '1h', burst: 1 });
  watch(quota.wait('k'));
  await run(0);
  await quota.override({ per: '1s' });
  expect(await run(1000)).toEqual([1000]);
});

test('a wait that is aborted while its tokens are on their way gives them back', async () => {
  const { quota } = await drained({ rate: 1, burst: 5 });
  const controller = new AbortController();
  const waiting = quota.wait('j', 5, { signal: controller.signal });
  controller.abort();
  await expect(waiting).rejects.toThrow(/aborted/);
  await expect.poll(async () => (await quota.peek('j')).remaining).toBe(5);
});

test('the queue is bounded, and closing the fleet rejects those in it', async () => {
  const { quota, fleet, watch, run } = await drained({ rate: 1, per: '1h', burst: 1, maxWaiters: 2 });
  times(3, () => watch(quota.wait('k')));
  await run(0);
  await fleet.close();
  await expect.poll(() => run(0), { timeout: 10_000 }).toEqual(['CLOSED', 'CLOSED', 'QUEUE_FULL']);
});

test('a pending wait keeps the process alive, and no longer', async () => {
  const printed = await runScript(`
    const quota = (await connect({ redis: '${server.url}' })).quota({ name: 'alive', rate: 5, burst: 1 });
    await quota.wait();
    await quota.wait();
    console.log(quota.stats().allowed);`);
  expect(printed).toBe('2');
});

describe('takeAll', () => {
  const TIGHT = { name: 'tight', rate: 10, per: '1h', burst: 10 };
  const LOOSE = { name: 'loose', rate: 100, per: '1h', burst: 100 };
  const make = async (kind, options) =>
    kind === 'limiter'
      ? createLimiter(options)
      : (await quotasOn(1, { redis: server.url }, { ...options, redisTimeout: '20s' }))[0];

  test.each([
    ['quota', 'quota'],
    ['limiter', 'quota'],
    ['quota', 'limiter'],
    ['limiter', 'limiter'],
  ])('of 50 calls at once on a tight %s and a loose %s, 10 pass and the loose one keeps 90', async (first, second) => {
    const [tight, loose] = [await make(first, TIGHT), await make(second, LOOSE)];
    const decisions = await Promise.all(
      times(50, () =>
        takeAll([
          [loose, 'k'],
          [tight, 'k'],
        ]),
      ),
    );
    expect(decisions.filter(({ allowed }) => allowed)).toHaveLength(10);
    expect(new Set(decisions.map(({ name }) => name))).toEqual(new Set(['tight']));
    expect((await loose.peek('k')).remaining).toBe(90);
    expect([tight.stats(), loose.stats()]).toMatchObject([
      { allowed: 10, denied: 40 },
      { allowed: 10, denied: 0 },
    ]);
  });

  test.each(ALGORITHMS)('a %s gets its tokens back when another limit runs out in between', async (algorithm) => {
    const { quota, clock } = await drained(optionsOf(algorithm, 4, 1000));
    const limiter = createLimiter({ ...LOOSE, clock });
    const deciding = takeAll([
      [quota, 'j', 4],
      [limiter, 'j'],
    ]);
    limiter.allow('j', 100);
    expect(await deciding).toMatchObject({ allowed: false, name: 'loose' });
    expect((await quota.peek('j')).remaining).toBe(4);
  });

  test('a refusal has the longest retry, and the synchronous takeAll names this one', async () => {
    const { quota, clock } = await drained({ rate: 1, per: '1m', burst: 1 });
    const entries = [
      [createLimiter({ rate: 1, burst: 1, initial: 0, clock }), 'k'],
      [quota, 'k'],
    ];
    expect(await takeAll(entries)).toMatchObject({ name: 'api', retryAfterMs: 60_000 });
    expect(() => takeAllNow(entries)).toThrow(/entries\[1\]\[0\] is a quota.*tokenwell\/fleet/);
    await expect(takeAll([[{}]])).rejects.toThrow(/must be a limiter or a quota/);
  });
});
