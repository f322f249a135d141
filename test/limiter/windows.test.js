// What only a limiter's windows have. test/algorithms holds them to the model.

import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Header32 } from '../../native-layout/control.js';
import { Block } from '../../native-layout/records.js';
import { createLimiter } from '../../src/index.js';
import { ALGORITHMS, limitOf, modelOf, optionsOf, WINDOWS } from '../support/algorithms.js';
import { admitted, DAY, keysFrom, onManualClock } from '../support/limiters.js';

const windowOf = (options) => onManualClock({ rate: undefined, ...options });

test('on the system clock, a fixed window of a day ends at midnight UTC', () => {
  const limiter = createLimiter({ algorithm: 'fixed-window', limit: 1, per: '1d' });
  const before = Date.now();
  const { resetMs } = limiter.take('k');
  const after = Date.now();
  const midnight = Math.round((before + resetMs) / DAY) * DAY;
  expect(midnight - resetMs).toBeGreaterThanOrEqual(before - 50);
  expect(midnight - resetMs).toBeLessThanOrEqual(after + 1);
});

test('a log that charges have filled keeps every token for at least its period', () => {
  const { limiter, clock } = windowOf(optionsOf('sliding-log', 1000, 10_000));
  for (let ms = 0; ms < 3000; ms++, clock.advance(1)) limiter.charge('k', 1);
  expect(limiter.peek('k')).toMatchObject({ retryAfterMs: 9000, resetMs: 9999 });
});

test.each([
  [60, 400, false],
  [60, 400, true],
  [160, 1200, false],
])('a log of %i in %i ms gives the refusals of the model (on a plan: %s)', (limit, per, onPlan) => {
  const cost = fc.constantFrom(1, 1, 1, 1, 1, 1, 2, 3, 7, 9, 20);
  const step = fc.tuple(
    fc.oneof(
      { weight: 30, arbitrary: fc.constantFrom('take', 'take', 'allow', 'peek') },
      fc.constantFrom('charge', 'refund', 'block'),
    ),
    fc.oneof({ weight: 4, arbitrary: fc.constant(1) }, cost),
    fc.oneof({ weight: 60, arbitrary: fc.integer({ min: 0, max: 6 }) }, fc.integer({ min: 0, max: 300 })),
  );
  let refusals = 0;
  const agrees = fc.property(fc.array(step, { minLength: 400, maxLength: 400 }), (steps) => {
    const options = optionsOf('sliding-log', limit, per);
    const { limiter, clock } = windowOf(onPlan ? optionsOf('sliding-log', 1, 7) : options);
    const [caller, model] = [onPlan ? limiter.withLimit({ limit, per }) : limiter, modelOf(options)];
    for (const [verb, amount, ms] of steps) {
      for (const each of [clock, model]) each.advance(ms);
      const expected = model[verb]('k', amount);
      expect(caller[verb]('k', amount)).toEqual(expected);
      if (expected?.allowed === false) refusals++;
    }
  });
  fc.assert(agrees, { seed: 20270104, numRuns: 30 });
  expect(refusals).toBeGreaterThan(2000);
});

test('a sliding window may be evicted once it has faded to half its limit', () => {
  const { limiter, clock } = windowOf({ ...optionsOf('sliding-window', 10, 1000), maxKeys: 4 });
  for (const key of keysFrom('full', 100)) limiter.allow(key, 10);
  clock.advance(1499);
  expect(limiter.take('late')).toMatchObject({ reason: 'capacity', retryAfterMs: 1 });
  clock.advance(1);
  expect([limiter.allow('late'), limiter.stats().evicted]).toEqual([true, 1]);
});

test('with no memory left for records, a log refuses for capacity and keeps what it has', () => {
  const { limiter } = windowOf(optionsOf('sliding-log', 5, 1000));
  const { control } = limiter.handle;
  limiter.allow('k');
  new Int32Array(control, 0, Header32.HEAP_TOP + 1)[Header32.HEAP_TOP] = control.maxByteLength / Block.BYTES;
  expect(limiter.take('new').reason).toBe('capacity');
  expect(() => limiter.charge('new', 1)).toThrow(expect.objectContaining({ code: 'TOKENWELL_TABLE_FULL' }));
  expect([limiter.reserve('new').delayMs, limiter.peek('k').remaining]).toEqual([Infinity, 4]);
});

test('with no memory left for a longer log, allow refuses and counts that', () => {
  const { limiter, clock } = windowOf(optionsOf('sliding-log', 5, 1000));
  const { control } = limiter.handle;
  limiter.allow('k');
  clock.advance(1);
  new Int32Array(control, 0, Header32.HEAP_TOP + 1)[Header32.HEAP_TOP] = control.maxByteLength / Block.BYTES;
  expect([limiter.allow('k'), limiter.stats().noRoom, limiter.peek('k').remaining]).toEqual([false, 1, 4]);
});

describe.each(
  ALGORITHMS.flatMap((algorithm) => [
    [algorithm, false],
    [algorithm, true],
  ]),
)('%s, on a plan: %s', (algorithm, onPlan) => {
  const setUp = (options) => {
    const { limiter, clock } = windowOf({ ...optionsOf(algorithm, onPlan ? 1000 : 10, onPlan ? 1 : 1000), ...options });
    return { limiter: onPlan ? limiter.withLimit(limitOf(algorithm, 10, 1000)) : limiter, clock };
  };

  test('a flood evicts light keys, and never one that is blocked or more than half used', () => {
    const { limiter, clock } = setUp({ maxKeys: 4 });
    limiter.allow('heavy', 6);
    limiter.block('blocked', 500);
    clock.advance(1);
    expect(keysFrom('flood', 500).filter((key) => limiter.allow(key))).toHaveLength(500);
    expect(limiter.stats().evicted).toBeGreaterThan(400);
    expect([limiter.allow('heavy', 5), limiter.allow('blocked')]).toEqual([false, false]);
  });

  test("with whenFull: 'refuse', a new key is told when there is room", () => {
    const { limiter, clock } = setUp({ maxKeys: 4, whenFull: 'refuse' });
    expect(keysFrom('flood', 100).filter((key) => limiter.allow(key, 10))).toHaveLength(24);
    const { reason, retryAfterMs } = limiter.take('late');
    expect([reason, retryAfterMs]).toEqual(['capacity', algorithm === 'sliding-window' ? 2000 : 1000]);
    clock.advance(retryAfterMs);
    expect(admitted(limiter, 'late', 1)).toBe(1);
  });

  test('keys that have ended give their memory to new ones', () => {
    const { limiter, clock } = setUp({});
    const sizes = Array.from({ length: 12 }, (_, round) => {
      for (const key of keysFrom(`${round} `, 10_000)) limiter.allow(key);
      clock.advance(2000);
      return limiter.handle.control.byteLength;
    });
    // A record for each of the 120,000 would take 7.7 MB.
    expect(sizes.at(-1)).toBeLessThan(2.5e6);
    expect(limiter.handle.table.byteLength).toBeLessThan(9e6);
  });
});

describe.each(WINDOWS)('a %s', (algorithm) => {
  test.each([
    [{ limit: undefined }, /^limit is required/],
    [{ rate: 5 }, new RegExp(`^rate is not an option of a ${algorithm}: it takes limit`)],
    [{ burst: 5 }, /^burst is not an option/],
    [{ initial: 0 }, /^initial is not an option/],
    [{ warmUp: '1m' }, /^warmUp is not an option/],
    [{ limit: 1.5 }, /^limit must be a whole number/],
    [{ limit: '5' }, /^limit must be a whole number/],
    [{ limit: algorithm === 'sliding-log' ? 1001 : 1e15 + 1 }, /^limit must be a whole number from 0 to 1000/],
    [{ per: 0.5 }, /^per must be a whole number of ms/],
    [{ per: '101y' }, /^per must be/],
  ])('refuses %o', (options, message) => {
    const { limiter } = windowOf(optionsOf(algorithm, 5, 1000));
    expect(() => createLimiter({ algorithm, limit: 5, ...options })).toThrow(message);
    if ('initial' in options || 'warmUp' in options) return;
    expect(() => limiter.withLimit({ limit: 5, ...options })).toThrow(message);
    if (Object.values(options)[0] !== undefined) expect(() => limiter.update(options)).toThrow(message);
    expect(limiter.limit).toEqual({ rate: 5, perMs: 1000, burst: 5 });
  });
});

describe('withLimit', () => {
  test('a view shares the name, the keys and the stats, and keeps its limit through an update', () => {
    const { limiter, clock } = onManualClock({ name: 'api', rate: 0, per: '1m', burst: 1 });
    const gold = limiter.withLimit({ rate: 60, burst: 3 });
    expect(admitted(gold, 'acme', 5)).toBe(3);
    limiter.update({ rate: 1e6, per: '1s' });
    clock.advance(1000);
    expect(gold.take('acme')).toMatchObject({ name: 'api', limit: 3, remaining: 0, allowed: true });
    limiter.block('acme', 5000);
    expect(gold.take('acme')).toMatchObject({ reason: 'blocked', retryAfterMs: 5000 });
    limiter.reset('acme');
    expect(admitted(gold, 'acme', 5)).toBe(3);
    expect(limiter.stats()).toMatchObject({ allowed: 7, denied: 5 });
    expect(() => gold.update({ rate: 1 })).toThrow(/^update is not for a withLimit view/);
  });

  test('a part of a token goes with a key from plan to plan', () => {
    const { limiter, clock } = onManualClock({ rate: 1, per: 3000, burst: 1 });
    const fast = limiter.withLimit({ rate: 1, per: 300, burst: 1 });
    limiter.allow('k');
    clock.advance(1000);
    expect(fast.peek('k').retryAfterMs).toBe(200);
    fast.charge('k', 1);
    clock.advance(100);
    expect(limiter.peek('k').retryAfterMs).toBe(4000);
  });

  test('50,000 customers each have a limit of their own', () => {
    const { limiter } = onManualClock({ rate: 1, burst: 1 });
    const left = keysFrom('c', 50_000).map(
      (key, i) => limiter.withLimit({ rate: i, burst: i + 1 }).take(key).remaining,
    );
    expect(left.every((remaining, i) => remaining === i)).toBe(true);
  });
});
