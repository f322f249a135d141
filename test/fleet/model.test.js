import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { manualClock } from 'tokenwell';
import { connect } from 'tokenwell/fleet';
import { expect, test } from 'vitest';
import { toTerms } from '../../dist/src/algorithms/usage.js';
import { Ledger } from '../../dist/src/fleet/global/ledger.js';
import { RedisBuckets } from '../../dist/src/fleet/global/redis.js';
import { WINDOWS } from '../support/algorithms.js';
import { asOptions, burst, key, spread } from '../support/arbitraries.js';
import { DAY } from '../support/limiters.js';
import { Model, Ratio } from '../support/model.js';
import { startRedis } from '../support/servers.js';
import { forTest } from './support/fleets.js';

const near = fc.integer({ min: -1, max: 1 });

test('on a manual clock, a quota in memory agrees with the exact model', async () => {
  const rate = fc.oneof(
    fc.constant(new Ratio(0)),
    fc.tuple(spread(1, 1e5), spread(1, 30)).map(([top, bottom]) => new Ratio(top, bottom)),
  );
  const limit = fc.record({
    rate,
    per: fc.constantFrom(1000, 13_000, 60_000, DAY),
    burst: fc.oneof(spread(0, 12), spread(1, 1000)),
  });
  const tokens = fc.oneof(
    spread(0, 2000).map((n) => () => n),
    near.map((off) => (model, key) => Math.max(0, model.peek(key).remaining + off)),
  );
  const time = fc.oneof(
    spread(0, 60_000).map((ms) => () => ms),
    near.map((off) => (model, key) => Math.max(0, Math.min(model.peek(key).retryAfterMs, DAY) + off)),
  );
  const step = fc.oneof(
    {
      weight: 8,
      arbitrary: fc.tuple(fc.constantFrom('take', 'take', 'take', 'peek', 'refund', 'charge'), key, tokens),
    },
    { weight: 4, arbitrary: fc.tuple(fc.constant('advance'), key, time) },
    fc.tuple(fc.constant('block'), key, time),
    fc.tuple(fc.constant('reset'), key),
  );
  const reasons = { ok: 0, limit: 0, blocked: 0, cost: 0 };
  const agrees = fc.asyncProperty(limit, fc.array(step, { minLength: 30, maxLength: 60 }), async (limit, steps) => {
    const clock = manualClock();
    const fleet = await connect({ memory: true, clock });
    const quota = fleet.quota({ name: 'default', ...asOptions(limit) });
    const model = new Model(limit);
    for (const [verb, subject, amountOf] of steps) {
      const amount = amountOf?.(model, subject);
      if (verb === 'advance') {
        clock.advance(amount);
        model.advance(amount);
      } else {
        const expected = model[verb](subject, amount);
        expect(await quota[verb](subject, amount)).toEqual(expected);
        if (expected) reasons[expected.reason]++;
      }
    }
    await fleet.close();
  });
  await fc.assert(agrees, { seed: 20270102, numRuns: 500 });
  for (const count of Object.values(reasons)) expect(count).toBeGreaterThan(200);
});

test.each([
  ['costs at most a token', 3, 500, true, 2],
  ['leaves the bucket half full', 100, 5000, true, 99],
  ['would cost more than that', 3, 5000, false, 3],
])('cover that %s', (_, burst, coverMs, isPaid, leftAfter) => {
  const ledger = new Ledger(1, false);
  const terms = toTerms({ rate: 2, perMs: 1000, burst });
  const order = { bucket: 'a', verb: 0, terms, costs: [1], amount: 0, spared: 0, reserve: 0, coverUs: 1000 * coverMs };
  expect(ledger.apply(order, 0).status === 0).toBe(isPaid);
  // Once paid for, the token is still missing when the cover ends, as if it had been withdrawn only then.
  expect(burst - ledger.apply({ ...order, verb: 1 }, 1000 * coverMs).used).toBe(leftAfter);
});

test('tokens withdrawn before a reset are not given back after it', () => {
  const ledger = new Ledger(1, false);
  const order = {
    bucket: 'a',
    terms: toTerms({ rate: 0, perMs: 1, burst: 5 }),
    costs: [5],
    amount: 0,
    spared: 0,
    reserve: 0,
    coverUs: 0,
  };
  for (const [atUs, verb] of [0, 5, 0].entries()) ledger.apply({ ...order, verb }, atUs);
  const giveBack = (withdrawnAtUs) => ledger.apply({ ...order, verb: 6, amount: 5, withdrawnAtUs }, 3).used;
  expect([giveBack(0), giveBack(2)]).toEqual([5, 0]);
});

test("a window's booking that a reset has wiped is not given back out of a later one", () => {
  const ledger = new Ledger(1, false);
  const terms = toTerms({ rate: 5, perMs: 1, burst: 5 }, 'fixed-window');
  const apply = (atUs, order) =>
    ledger.apply({ bucket: 'a', terms, verb: 0, costs: [], amount: 0, coverUs: 0, ...order }, atUs);
  apply(0, { costs: [5], amount: 5 });
  apply(1, { verb: 5 });
  apply(2, { costs: [5], amount: 5 });
  const giveBack = (atUs) => apply(3, { verb: 6, amount: 5, withdrawnAtUs: atUs, coverUs: 1000 - atUs }).entries;
  expect([giveBack(0), giveBack(2)]).toEqual([
    [0, 5, 1000, 5],
    [0, 5],
  ]);
});

test('a charge on a log that is already past 2^53 takes no tokens out of it', async () => {
  const server = await forTest(startRedis());
  const [redis, ledger] = [new RedisBuckets(server.url, '1', 'test'), new Ledger(1, false)];
  await redis.open(() => {});
  const terms = toTerms({ rate: 10, perMs: 1000, burst: 10 }, 'sliding-log');
  const base = { bucket: 'a', terms, isPlan: false, sinceUs: 0, spared: 0, reserve: 0, coverUs: 0, withdrawnAtUs: 0 };
  const counts = [];
  // The booking is not yet in use when the first two charges come, and is when the last one does.
  for (const [afterMs, verb, amount, costs = []] of [
    [0, 0, 0, [1]],
    [500, 0, 10],
    [0, 3, Number.MAX_SAFE_INTEGER],
    [0, 3, Number.MAX_SAFE_INTEGER],
    [600, 3, 1],
  ]) {
    await sleep(afterMs);
    const order = { ...base, verb, amount, costs };
    const [receipt] = await redis.exchange([order], 1000);
    for (const { entries } of [receipt, ledger.apply(order, receipt.atUs)])
      counts.push(...entries.filter((_, at) => at % 2 === 1));
  }
  redis.close();
  expect([Math.min(...counts), Math.max(...counts) > 2 ** 52]).toEqual([1, true]);
});

const anyRate = fc.tuple(fc.oneof(fc.constant(0), spread(1, 1e9), fc.constant(Math.PI)), spread(1, DAY));
// With a time of change, the two agree only while Redis still has the key, so these take minutes to refill a token.
const slowRate = fc.tuple(spread(1, 100), fc.constantFrom(DAY, 7 * DAY));

const bucketTerms = (rates, algorithm) =>
  fc.tuple(rates, burst).map(([[rate, perMs], burst]) => toTerms({ rate, perMs, burst }, algorithm));
const windowTerms = (algorithm) =>
  fc.tuple(spread(0, 1000), spread(1, 5000)).map(([burst, perMs]) => toTerms({ rate: burst, perMs, burst }, algorithm));

test.each([
  ['any rate', bucketTerms(anyRate), false],
  ['a rate that changed at a known time', bucketTerms(slowRate), true],
  ['a leaky bucket', bucketTerms(anyRate, 'leaky-bucket'), false],
  ...WINDOWS.map((algorithm) => [`a ${algorithm}`, windowTerms(algorithm), false]),
])("for %s, the script and the ledger give the same receipts on Redis's clock", async (name, terms, hasSince) => {
  const server = await forTest(startRedis());
  const redis = new RedisBuckets(server.url, '1', 'test');
  await redis.open(() => {});
  const amount = fc.oneof(spread(0, 4), spread(0, 1e10));
  const order = fc.record({
    bucket: fc.constantFrom('a', 'b'),
    verb: fc.constantFrom(0, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6),
    plan: fc.constantFrom(0, 0, 0, 1),
    costs: fc.array(amount, { maxLength: 4 }),
    amount: fc.oneof(fc.constant(0), amount),
    spared: fc.constantFrom(0, 1 / 2, 2 / 3, 3 / 4),
    reserve: amount,
    isPlan: fc.boolean(),
    coverUs: fc.oneof(fc.constant(0), spread(0, 1e6)),
    agoUs: spread(0, 1000),
  });
  const calls = fc.array(fc.array(order, { minLength: 1, maxLength: 5 }), { minLength: 10, maxLength: 20 });
  let [runs, stocked, used] = [0, 0, 0];
  const agrees = fc.asyncProperty(fc.tuple(terms, terms), calls, async (plans, calls) => {
    const ledger = new Ledger(100, false);
    let lastUs = 0;
    runs++;
    for (const call of calls) {
      const orders = call.map(({ bucket, plan, agoUs, ...rest }) => {
        const thenUs = Math.max(0, lastUs - agoUs);
        return {
          ...rest,
          // Only a token bucket is asked for stock.
          amount: name.includes('leaky') && rest.verb === 0 ? 0 : rest.amount,
          bucket: runs + bucket,
          terms: plans[plan],
          withdrawnAtUs: thenUs,
          sinceUs: hasSince ? thenUs : 0,
        };
      });
      const receipts = await redis.exchange(orders, 1000);
      lastUs = receipts[0].atUs;
      expect(receipts).toEqual(orders.map((each) => ledger.apply(each, lastUs)));
      stocked += receipts.filter(({ stock, used }) => (name.includes('rate') ? stock : used) > 0).length;
      used += receipts.filter(({ part, entries }) => part > 0 || entries?.length > 2).length;
    }
  });
  await fc.assert(agrees, { seed: 20270102, numRuns: 300 });
  redis.close();
  expect(name.includes('fixed') ? stocked : Math.min(stocked, used)).toBeGreaterThan(100);
});
