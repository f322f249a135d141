import { describe, expect, test } from 'vitest';
import { attachLimiter, createLimiter } from '../../src/index.js';
import { admitted, onManualClock } from '../support/limiters.js';

describe('initial', () => {
  test('every key starts from one floor, which rises at the rate from when the limiter was made', () => {
    const { limiter, clock } = onManualClock({ rate: 10, burst: 100, initial: 5 });
    expect([undefined, 'a'].map((key) => admitted(limiter, key, 200))).toEqual([5, 5]);
    clock.advance(2000);
    expect(['a', 'b'].map((key) => admitted(attachLimiter(limiter.handle), key, 200))).toEqual([20, 25]);
    expect(limiter.peek('c', 100)).toMatchObject({ retryAfterMs: 7500, remaining: 25 });
    clock.advance(60_000);
    expect(admitted(limiter, 'd', 200)).toBe(100);
  });

  test('neither a refund nor a reset lifts a key above it', () => {
    const { limiter } = onManualClock({ rate: 1, burst: 100, initial: 5 });
    for (const key of [undefined, 'a']) {
      limiter.allow(key, 3);
      limiter.refund(key, 50);
      expect(admitted(limiter, key, 200)).toBe(5);
      limiter.reset(key);
      expect(admitted(limiter, key, 200)).toBe(5);
    }
  });

  test('a plan starts from the same tokens, and refills at its own rate', () => {
    const { limiter, clock } = onManualClock({ rate: 1, burst: 10, initial: 2 });
    const plan = limiter.withLimit({ rate: 100, burst: 1000 });
    expect(admitted(plan, 'a', 2000)).toBe(2);
    clock.advance(1000);
    expect(['a', 'b'].map((key) => admitted(plan, key, 2000))).toEqual([100, 102]);
  });

  test('a new key can be waited for from empty, on the system clock too', async () => {
    const limiter = createLimiter({ rate: 1, per: '1h', burst: 10, initial: 0 });
    expect([limiter.allow(), limiter.allow('a')]).toEqual([false, false]);
    expect(Math.round(limiter.reserve('a', 2).delayMs / 60_000)).toBe(120);
  });
});

describe('warmUp', () => {
  // From 10 a second to 100 over 10 s, the refill after t s is 10 t + 4.5 t².
  const WARM = { rate: 100, burst: 10_000, initial: 0, warmUp: '10s' };

  test('the rate rises in a straight line, and then holds', () => {
    const { limiter, clock } = onManualClock(WARM);
    const eachTwoSeconds = Array.from({ length: 7 }, () => {
      clock.advance(2000);
      return limiter.takeUpTo('k', 10_000);
    });
    expect(eachTwoSeconds).toEqual([38, 74, 110, 146, 182, 200, 200]);
  });

  test('retry times and reservations allow for it', () => {
    const { limiter } = onManualClock(WARM);
    expect([38, 39, 550, 650].map((cost) => limiter.peek('k', cost).retryAfterMs)).toEqual([
      2000, 2036, 10_000, 11_000,
    ]);
    expect(limiter.reserve('k', 112).delayMs).toBe(4000);
  });

  test('an update scales the rest of it', () => {
    const { limiter, clock } = onManualClock({ ...WARM, warmUpFrom: 0 });
    clock.advance(4000);
    limiter.update({ rate: 1e6 });
    limiter.update({ rate: 200 });
    clock.advance(7000);
    expect(limiter.takeUpTo('k', 10_000)).toBe(80 + 840 + 200);
  });
});

test.each([
  [{ initial: 6 }, /^initial must be a whole number from 0 to 5/],
  [{ initial: 0.5 }, /^initial/],
  [{ warmUp: '30' }, /^warmUp has no unit/],
  [{ warmUp: '1m', warmUpFrom: 10 }, /^warmUpFrom must be a share/],
  [{ warmUpFrom: 0.5 }, /^warmUpFrom needs warmUp/],
  [{ algorithm: 'leaky-bucket', initial: 0 }, /^initial is not an option of a leaky-bucket/],
  [{ maxWaiters: -1 }, /^maxWaiters/],
])('a bucket refuses %o', (options, message) => {
  expect(() => createLimiter({ rate: 1, burst: 5, ...options })).toThrow(message);
});
