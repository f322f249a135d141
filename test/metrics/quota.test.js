import { once } from 'node:events';
import { manualClock } from 'tokenwell';
import { takeAll } from 'tokenwell/fleet';
import { afterAll, describe, expect, test } from 'vitest';
import { HOT, inTurn, passed, rush, slow } from '../fleet/support/calls.js';
import { forTest, join, newPrefix, quotasOn } from '../fleet/support/fleets.js';
import { ALGORITHMS, limitOf, optionsOf } from '../support/algorithms.js';
import { sum } from '../support/limiters.js';
import { startRedis, until } from '../support/servers.js';
import { registryOf, samplesOf, scrape } from './support.js';
import { run } from './workers.js';

const redis = await startRedis();
afterAll(() => redis.stop());

const PATIENT = { name: 'api', redisTimeout: '10s' };
const LEASING = { rate: 1000, burst: 1000, lease: 100 };

async function setUp(options) {
  const clock = manualClock();
  const fleet = await join({ memory: true, clock });
  const quota = fleet.quota({ ...PATIENT, ...options });
  return { clock, fleet, quota, registry: registryOf(quota) };
}

/** Its heartbeat may drop stock between the readings of two series, so this waits for a scrape that adds up. */
function untilBalanced(registry, spent, isDone = () => true) {
  return until(async () => {
    const values = await scrape(registry);
    const { tokenwell_expired_tokens_total: expired, tokenwell_stock_tokens: stock } = values;
    expect(values.tokenwell_leased_tokens_total).toBe(spent + expired + stock);
    return isDone(values) && values;
  });
}

const isEmpty = (values) => values.tokenwell_stock_tokens === 0;

describe.each(ALGORITHMS)('%s', (algorithm) => {
  test('the tokens left are those that a peek then finds', async () => {
    const { clock, quota, registry } = await setUp(optionsOf(algorithm, 10, '1s'));
    const steps = [
      () => {},
      () => rush(quota, 3, undefined, 2),
      () => quota.take('another key', 5),
      () => clock.advance(250),
      () => quota.take(undefined, 3),
      () => clock.advance(900),
      () => quota.take(undefined, 11),
      () => quota.charge(undefined, 12),
      () => quota.refund(undefined, 7),
      async () => {
        clock.advance(100);
        await quota.override(limitOf(algorithm, 20, '1s'));
        clock.advance(100);
      },
      async () => {
        await quota.withLimit(limitOf(algorithm, 50, '1m')).take(undefined, 8);
        clock.advance(100);
      },
      () => quota.reset(),
      () => quota.block(undefined, '1s'),
      () => clock.advance(1000),
      () => quota.override(limitOf(algorithm, 0, '1s')),
    ];
    const seen = new Set();
    for (const step of steps) {
      await step();
      const values = await scrape(registry);
      const { remaining, limit } = await quota.peek();
      expect(values, String(step)).toMatchObject({
        quota_remaining_gauge: remaining,
        token_bucket_capacity_gauge: remaining,
        tokenwell_burst_tokens: limit,
        tokenwell_rate_tokens_per_second: limit,
      });
      seen.add(remaining);
    }
    expect([...seen]).toEqual(expect.arrayContaining([0, 10, 20]));
  });

  test('the tokens left include what other nodes had taken when this one last looked', async () => {
    const [a, b] = await quotasOn(2, { redis: redis.url }, { ...PATIENT, ...optionsOf(algorithm, 10, '10y') });
    const left = async (quota) => (await scrape(registryOf(quota))).quota_remaining_gauge;
    await a.take(undefined, 3);
    expect(await left(b)).toBe(10);
    await b.take(undefined, 2);
    expect([await left(a), await left(b)]).toEqual(algorithm === 'leaky-bucket' ? [0, 0] : [7, 5]);
  });
});

test('a full sliding log is followed entry by entry', async () => {
  const { clock, quota, registry } = await setUp(optionsOf('sliding-log', 1000, '1s'));
  for (let call = 0; call < 1000; call++) {
    await quota.take();
    clock.advance(1);
  }
  expect((await scrape(registry)).quota_remaining_gauge).toBe(1);
  clock.advance(500);
  expect((await scrape(registry)).quota_remaining_gauge).toBe(501);
});

describe('leases', () => {
  /** Leaves one grant of stock on the node, and returns its size. */
  async function stock({ quota, registry }, key, cost) {
    const before = await scrape(registry);
    expect(quota.allowLocal(key, cost)).toBe(false);
    await quota.peek(key);
    const after = await scrape(registry);
    expect(after.quota_replenish_events_total).toBe(before.quota_replenish_events_total + 1);
    return after.tokenwell_leased_tokens_total - before.tokenwell_leased_tokens_total;
  }

  test('a grant moves tokens from the global bucket into stock, where they expire with no further call', async () => {
    const world = await setUp(LEASING);
    expect(await stock(world, undefined, 20)).toBe(20);
    expect(world.quota.allowLocal(undefined, 3)).toBe(true);
    expect(await scrape(world.registry)).toMatchObject({
      quota_remaining_gauge: 980,
      tokenwell_stock_tokens: 17,
      tokenwell_expired_tokens_total: 0,
    });
    world.clock.advance(100);
    expect(await untilBalanced(world.registry, 3, isEmpty)).toMatchObject({ tokenwell_expired_tokens_total: 17 });
  });

  test.each([
    ['a block', ({ quota }) => quota.block('k', '1s'), 20],
    ['a reset', ({ quota }) => quota.reset('k'), 20],
    ['closing the fleet', ({ fleet }) => fleet.close(), 50],
  ])('%s drops stock, which counts as expired', async (_, drop, dropped) => {
    const world = await setUp(LEASING);
    expect([await stock(world, 'k', 20), await stock(world, 'other', 30)]).toEqual([20, 30]);
    await drop(world);
    expect(await scrape(world.registry)).toMatchObject({
      tokenwell_expired_tokens_total: dropped,
      tokenwell_stock_tokens: 50 - dropped,
    });
  });

  test('older tokens that a spender drops count as expired', async () => {
    const world = await setUp(LEASING);
    await stock(world, 'k', 10);
    world.clock.advance(60);
    const newer = await stock(world, 'k', 30);
    world.clock.advance(60);
    expect(world.quota.allowLocal('k')).toBe(true);
    const values = await untilBalanced(world.registry, 1);
    expect(values.tokenwell_expired_tokens_total).toBe(10);
    expect(values.tokenwell_stock_tokens).toBeGreaterThanOrEqual(newer - 1);
  });

  test('stock is counted for more keys than the table of leases holds', async () => {
    const { quota, registry } = await setUp(LEASING);
    for (let key = 0; key < 20_000; key++) quota.allowLocal(`key ${key}`);
    await quota.peek();
    const values = await untilBalanced(registry, 0, (each) => each.tokenwell_leased_tokens_total >= 20_000);
    expect(values.tokenwell_stock_tokens).toBeGreaterThan(14_000);
    expect(values.tokenwell_stock_tokens).toBeLessThanOrEqual(16_384);
  });

  test('leased = spent + expired, over threads that race on Redis', async () => {
    const fleet = await join({ redis: redis.url, prefix: newPrefix(), thread: true });
    const quota = fleet.quota({ ...PATIENT, ...HOT, lease: 20 });
    const registry = registryOf(quota);
    const spent = sum(await Promise.all([1, 2, 3].map(() => run('spend', quota))));
    const values = await untilBalanced(registry, spent, isEmpty);
    expect(values.tokenwell_allowed_requests_total).toBe(spent / 2);
    expect(values.tokenwell_expired_tokens_total).toBeGreaterThan(0);
  });
});

describe('local refusals', () => {
  const refusalsIn = async (registry) => {
    const values = await scrape(registry);
    return [values.rate_limited_requests_total, values.tokenwell_local_refusals_total];
  };

  test('allowLocal counts, unless no bucket could hold its cost', async () => {
    const { quota, registry } = await setUp(LEASING);
    for (const cost of [1, 1, 1001]) quota.allowLocal('k', cost);
    expect(await refusalsIn(registry)).toEqual([3, 2]);
  });

  test('a refusal that a reading of the global bucket justifies does not count', async () => {
    const { quota, registry } = await setUp(slow(5));
    expect(passed(await inTurn(quota, 20, 'k'))).toBe(5);
    expect(await refusalsIn(registry)).toEqual([15, 0]);
    expect((await scrape(registry)).tokenwell_global_decisions_total).toBe(6);
  });

  test('take and takeAll count while the node is short of stock', async () => {
    const { clock, quota, registry } = await setUp(LEASING);
    await quota.take('k', 1000);
    quota.allowLocal('k');
    await quota.peek('k');
    const [denied, local] = await refusalsIn(registry);
    clock.advance(0.5);
    expect(passed([await quota.take('k'), await takeAll([[quota, 'k']])])).toBe(0);
    expect(await refusalsIn(registry)).toEqual([denied + 2, local + 2]);
  });
});

describe.each([false, true])('Redis, with thread: %s', (thread) => {
  test('an outage shows from any thread, and so does its end', async () => {
    const server = await forTest(startRedis());
    const fleet = await join({ redis: server.url, thread, breaker: { failures: 2 } });
    const quota = fleet.quota({ ...PATIENT, ...slow(100), redisTimeout: '2s' });
    const registry = registryOf(quota);
    await inTurn(quota, 30);
    const healthy = await run('scrape', quota);
    expect(healthy).toMatchObject({
      quota_remaining_gauge: 70,
      tokenwell_global_decisions_total: 30,
      tokenwell_degraded_decisions_total: 0,
      tokenwell_redis_errors_total: 0,
      tokenwell_breaker_open: 0,
      tokenwell_outage: 0,
    });
    expect(healthy.tokenwell_redis_latency_seconds_count).toBeGreaterThan(30);
    expect(healthy.tokenwell_redis_latency_seconds_count).toBeLessThanOrEqual(await server.scriptCalls());

    await server.kill();
    await inTurn(quota, 5);
    const out = await run('scrape', quota);
    expect(out).toMatchObject({
      tokenwell_degraded_decisions_total: 5,
      tokenwell_breaker_open: 1,
      tokenwell_outage: 1,
    });
    expect(out.tokenwell_redis_errors_total).toBeGreaterThanOrEqual(2);

    await server.start();
    await until(async () => (await scrape(registry)).tokenwell_outage === 0);
    expect((await scrape(registry)).tokenwell_breaker_open).toBe(0);
  });
});

test('a slow answer lands in a slow bucket of the histogram, and in its sum', async () => {
  const server = await forTest(startRedis());
  const quota = (await join({ redis: server.url })).quota({ ...PATIENT, ...slow(5) });
  await server.call('client', 'pause', 2000);
  await quota.take();
  const samples = (await samplesOf(registryOf(quota))).filter(({ name }) => name.includes('latency'));
  const [total, count] = samples.splice(-2).map(({ value }) => value);
  const bounds = samples.map(({ labels }) => Number(String(labels.le).replace('Inf', 'Infinity')));
  const counts = samples.map(({ value }, i) => value - (samples[i - 1]?.value ?? 0));
  expect(sum(counts)).toBe(count);
  expect(sum(counts.filter((_, i) => bounds[i] > 0.25))).toBeGreaterThan(0);
  expect(total).toBeGreaterThanOrEqual(sum(counts.map((each, i) => each * (bounds[i - 1] ?? 0))));
  expect(total).toBeLessThanOrEqual(sum(counts.map((each, i) => each * Math.min(bounds[i], 10))));
});

test('a scrape asks nothing of Redis, and works on a fleet that closed during an outage', async () => {
  const server = await forTest(startRedis());
  const fleet = await join({ redis: server.url });
  const quota = fleet.quota({ ...PATIENT, ...slow(5), redisTimeout: '2s' });
  const registry = registryOf(quota);
  await quota.take();
  const stats = quota.stats();
  // Behind the fleet's back, so that only a call to Redis could find the bucket full.
  await server.call('flushall');
  expect((await scrape(registry)).quota_remaining_gauge).toBe(4);
  await server.kill();
  await until(async () => (await scrape(registry)).tokenwell_outage === 1);
  await fleet.close();
  expect(await scrape(registry)).toMatchObject({ quota_remaining_gauge: 4, tokenwell_outage: 0 });
  expect(quota.stats()).toEqual(stats);
});

test("the death of a reconciler's thread is an outage, and the totals outlive it", async () => {
  const spawned = once(process, 'worker');
  const fleet = await join({ redis: redis.url, prefix: newPrefix(), thread: true });
  const quota = fleet.quota({ ...PATIENT, ...slow(50) });
  const registry = registryOf(quota);
  await inTurn(quota, 20);
  const [worker] = await spawned;
  const recovery = once(fleet, 'recovery');
  await worker.terminate();
  // Read at once, because a scrape lets the loop turn, and so the next thread start.
  expect(await registry.getSingleMetricAsString('tokenwell_outage')).toMatch(/\} 1$/);
  await recovery;
  await until(async () => (await scrape(registry)).tokenwell_outage === 0);
  const values = await scrape(registry);
  expect(values.quota_remaining_gauge).toBe(30);
  expect(values.tokenwell_redis_latency_seconds_count).toBeGreaterThan(20);
});
