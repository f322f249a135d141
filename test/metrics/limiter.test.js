import { createLimiter, manualClock } from 'tokenwell';
import { describe, expect, test } from 'vitest';
import { ALGORITHMS, limitOf, optionsOf } from '../support/algorithms.js';
import { keysFrom } from '../support/limiters.js';
import { registryOf, samplesOf, scrape } from './support.js';
import { run } from './workers.js';

function setUp(options) {
  const clock = manualClock();
  const limiter = createLimiter({ name: 'api', clock, ...options });
  const registry = registryOf(limiter);
  const keysInUse = async () => (await scrape(registry)).tokenwell_keys_in_use;
  return { clock, limiter, registry, keysInUse };
}

test('every series of a limiter has its value', async () => {
  const { limiter, registry } = setUp({ rate: 30, per: '1m', burst: 10, maxKeys: 500 });
  for (const key of [undefined, 'a', 'a', 'a', 'b']) limiter.allow(key, 4);
  limiter.reserve('a', 5);
  expect(await scrape(registry)).toEqual({
    rate_limited_requests_total: 1,
    tokenwell_allowed_requests_total: 5,
    tokenwell_delayed_requests_total: 1,
    tokenwell_no_room_total: 0,
    token_bucket_capacity_gauge: 6,
    tokenwell_rate_tokens_per_second: 0.5,
    tokenwell_burst_tokens: 10,
    tokenwell_waiters: 0,
    tokenwell_limit_info: 1,
    tokenwell_keys_in_use: 2,
    tokenwell_max_keys: 500,
    tokenwell_evictions_total: 0,
  });
});

test.each([
  ['evict', 'tokenwell_evictions_total', 'tokenwell_no_room_total'],
  ['refuse', 'tokenwell_no_room_total', 'tokenwell_evictions_total'],
])('with whenFull: %s, each key past the table counts in %s', async (whenFull, counted, other) => {
  const { limiter, registry } = setUp({ rate: 0, burst: 10, maxKeys: 100, whenFull });
  limiter.allowMany(keysFrom('key', 2000));
  const values = await scrape(registry);
  expect(values.tokenwell_keys_in_use).toBeGreaterThanOrEqual(100);
  expect(values).toMatchObject({ [counted]: 2000 - values.tokenwell_keys_in_use, [other]: 0 });
});

test('totals are exact over threads that race, and any thread reads the same', async () => {
  const { limiter, registry } = setUp({ rate: 0, burst: 5000 });
  await Promise.all([1, 2, 3].map(() => run('allow', limiter, 100_000)));
  const values = await scrape(registry);
  expect(values).toMatchObject({
    tokenwell_allowed_requests_total: 50_000,
    rate_limited_requests_total: 250_000,
    tokenwell_keys_in_use: 10,
  });
  expect(await run('scrape', limiter)).toEqual(values);
});

test('a rate of 0 and a burst of 0 give zeros', async () => {
  expect(await scrape(setUp({ rate: 0, burst: 0 }).registry)).toMatchObject({
    token_bucket_capacity_gauge: 0,
    tokenwell_rate_tokens_per_second: 0,
    tokenwell_burst_tokens: 0,
  });
});

describe.each(ALGORITHMS)('%s', (algorithm) => {
  test('scrapes follow the common bucket and the limit, and change no decision', async () => {
    const [scraped, twin] = [1, 2].map(() => setUp(optionsOf(algorithm, 10, '1s')));
    const steps = [
      ({ limiter }) => limiter.take(undefined, 4),
      ({ clock }) => clock.advance(250),
      ({ limiter }) => limiter.update(limitOf(algorithm, 20, '4s')),
      ({ limiter }) => limiter.take('k', 20),
      ({ limiter }) => limiter.charge(undefined, 50),
      ({ clock }) => clock.advance(60_000),
      ({ limiter }) => limiter.block(undefined, '1s'),
      ({ clock }) => clock.advance(1000),
      ({ limiter }) => limiter.take('k'),
      ({ limiter }) => limiter.update(limitOf(algorithm, 0, '1s')),
    ];
    const seen = new Set();
    for (const step of steps) {
      expect(step(scraped)).toEqual(step(twin));
      const { rate, perMs, burst } = twin.limiter.limit;
      const { remaining } = twin.limiter.peek();
      expect(await scrape(scraped.registry)).toMatchObject({
        token_bucket_capacity_gauge: remaining,
        tokenwell_rate_tokens_per_second: (1000 * rate) / perMs,
        tokenwell_burst_tokens: burst,
      });
      expect((await samplesOf(scraped.registry)).filter(({ value }) => !Number.isFinite(value))).toEqual([]);
      seen.add(remaining);
    }
    expect([...seen]).toEqual(expect.arrayContaining([0, 20]));
    expect(scraped.limiter.stats()).toEqual(twin.limiter.stats());
  });

  // A sample of 1,024 keys has a standard error of 3%, so the bounds are over six of those.
  test('keys in use are exact up to 1,000, close up to a million, and gone once their buckets are full', async () => {
    const { clock, limiter, keysInUse } = setUp(optionsOf(algorithm, 10, '1s'));
    let keys = 0;
    for (const [count, slack] of [
      [0, 0],
      [1, 0],
      [1000, 0],
      [100_000, 0.2],
      [1_000_000, 0.2],
    ]) {
      while (keys < count) limiter.allow(`key ${keys++}`);
      expect(Math.abs((await keysInUse()) - count)).toBeLessThanOrEqual(slack * count);
    }
    clock.advance(2000);
    expect(await keysInUse()).toBe(0);
  });

  test('a key is in use while it is blocked, or owes tokens to its plan', async () => {
    const { clock, limiter, keysInUse } = setUp(optionsOf(algorithm, 1, '1s'));
    limiter.allow('plain');
    limiter.block('blocked', '5s');
    limiter.withLimit(limitOf(algorithm, 1, '1m')).allow('planned');
    limiter.allow('refused', 2);
    const counts = [];
    for (const ms of [0, 2000, 3000, 120_000]) {
      clock.advance(ms);
      counts.push(await keysInUse());
    }
    expect(counts).toEqual([3, 2, 1, 0]);
  });

  test('keys are counted on a running clock', async () => {
    const { limiter, keysInUse } = setUp({ ...optionsOf(algorithm, 1, '10y'), clock: undefined });
    limiter.allowMany(keysFrom('key', 300));
    for (const key of keysFrom('key', 100)) limiter.reset(key);
    expect(await keysInUse()).toBe(200);
  });
});
