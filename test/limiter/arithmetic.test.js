import { describe, expect, test } from 'vitest';
import { admitted, DAY, onManualClock, YEAR } from '../support/limiters.js';

describe.each([
  ['the common bucket', undefined],
  ['a key', 'k'],
])('%s', (_, key) => {
  test('10 per 13 s admits at 0 and 1300 ms, not at 1299', () => {
    const { clock, limiter } = onManualClock({ rate: 10, per: '13s', burst: 1 });
    expect(limiter.allow(key)).toBe(true);
    clock.advance(1299);
    expect(limiter.take(key)).toMatchObject({ allowed: false, reason: 'limit', retryAfterMs: 1 });
    clock.advance(1);
    expect(limiter.allow(key)).toBe(true);
  });

  test.each([
    { rate: 5, burst: 5, idleMs: 2000, passes: 5 },
    { rate: 2000, burst: 2000, idleMs: 10, passes: 20 },
    { rate: 3, burst: 10, idleMs: 1000, passes: 3 },
    { rate: 3, burst: 10, idleMs: 999, passes: 2 },
    { rate: 0.1, burst: 10, idleMs: 30_000, passes: 3 },
    { rate: 1 / 3, burst: 10, idleMs: 3000, passes: 1 },
    { rate: 0, burst: 10, idleMs: 10 * YEAR, passes: 0 },
  ])('$rate/s, drained, has $passes after $idleMs ms', ({ rate, burst, idleMs, passes }) => {
    const { clock, limiter } = onManualClock({ rate, burst });
    expect(admitted(limiter, key, burst + 1)).toBe(burst);
    clock.advance(idleMs);
    expect(admitted(limiter, key, burst + 1)).toBe(passes);
  });

  test('a refused cost leaves the tokens for a smaller one', () => {
    const { limiter } = onManualClock({ burst: 10 });
    expect([8, 5, 2, 1].map((cost) => limiter.allow(key, cost))).toEqual([true, false, true, false]);
  });

  test('a cost above the burst can never pass, and takes nothing', () => {
    const { limiter } = onManualClock({ rate: 1, burst: 3 });
    expect(limiter.take(key, 4)).toMatchObject({
      allowed: false,
      reason: 'cost',
      retryAfterMs: Infinity,
      remaining: 3,
    });
    expect(admitted(limiter, key, 4)).toBe(3);
  });

  test('rate 0 and burst 0 refuse everything, with no NaN', () => {
    const { limiter } = onManualClock({ rate: 0, burst: 0, name: 'closed' });
    const refusal = { allowed: false, name: 'closed', reason: 'cost', limit: 0, remaining: 0, retryAfterMs: Infinity };
    for (const cost of [0, 1]) expect(limiter.take(key, cost)).toEqual({ ...refusal, resetMs: 0, degraded: false });
    expect(limiter.takeUpTo(key, 5)).toBe(0);
  });

  test('a raised rate keeps what was left', () => {
    const { limiter } = onManualClock({ rate: 0.5, burst: 16 });
    limiter.allow(key, 3);
    limiter.update({ rate: 50 });
    expect(limiter.take(key)).toMatchObject({ allowed: true, remaining: 12 });
    expect(limiter.limit).toEqual({ rate: 50, perMs: 1000, burst: 16 });
  });

  test('a burst lowered below what is used leaves a debt', () => {
    const { limiter } = onManualClock({ rate: 1, burst: 10 });
    limiter.allow(key, 8);
    limiter.update({ burst: 5 });
    expect(limiter.take(key)).toMatchObject({ allowed: false, remaining: 0, retryAfterMs: 4000, resetMs: 8000 });
  });

  test('5 per 365 days refuses on day 25 and admits on day 73', () => {
    const { clock, limiter } = onManualClock({ rate: 5, per: '365 days', burst: 5 });
    limiter.allow(key, 5);
    clock.advance(25 * DAY);
    expect(limiter.take(key)).toMatchObject({ allowed: false, retryAfterMs: 48 * DAY });
    clock.advance(48 * DAY);
    expect(admitted(limiter, key, 2)).toBe(1);
  });

  test('a burst of 10^10 at 1 a year is right to the millisecond', () => {
    const { clock, limiter } = onManualClock({ rate: 1, per: YEAR, burst: 1e10 });
    clock.advance(10 * YEAR + 12_345);
    expect(limiter.allow(key, 1e10)).toBe(true);
    clock.advance(YEAR - 1);
    expect(limiter.allow(key)).toBe(false);
    clock.advance(1);
    expect(admitted(limiter, key, 2)).toBe(1);
  });

  test('thirds of a token from three rates make a whole one', () => {
    const { clock, limiter } = onManualClock({ rate: 1, per: 3 * 17, burst: 1 });
    limiter.allow(key);
    for (const ms of [17, 19, 23]) {
      limiter.update({ per: 3 * ms });
      clock.advance(ms - 1);
      expect(limiter.allow(key)).toBe(false);
      clock.advance(1);
    }
    expect(limiter.allow(key)).toBe(true);
  });

  test('a block outlasts a refund, a shorter block and a faster rate', () => {
    const { clock, limiter } = onManualClock({ rate: 1, burst: 5 });
    limiter.block(key, '1h');
    limiter.refund(key, 100);
    limiter.block(key, '1s');
    limiter.update({ rate: 100 });
    clock.advance(59 * 60_000);
    expect(limiter.take(key)).toMatchObject({ allowed: false, reason: 'blocked', remaining: 0, retryAfterMs: 60_000 });
    clock.advance(60_000);
    expect(admitted(limiter, key, 6)).toBe(5);
  });

  test('a block ends in real time at rate 0, and leaves the tokens as they were', () => {
    const { clock, limiter } = onManualClock({ burst: 5 });
    limiter.allow(key, 2);
    limiter.block(key, 10);
    expect(limiter.allow(key)).toBe(false);
    clock.advance(10);
    expect(admitted(limiter, key, 5)).toBe(3);
  });

  test('reset lifts a block and a debt', () => {
    const { limiter } = onManualClock({ burst: 5 });
    limiter.charge(key, 100);
    limiter.block(key, Number.MAX_SAFE_INTEGER);
    limiter.reset(key);
    expect(admitted(limiter, key, 6)).toBe(5);
  });

  test('debt is exact up to 2^53 - 1 tokens, and refused past it', () => {
    const { limiter } = onManualClock({ rate: 1, burst: 5 });
    limiter.charge(key, Number.MAX_SAFE_INTEGER);
    expect(() => limiter.charge(key, 1)).toThrow(/2\^53/);
    limiter.refund(key, Number.MAX_SAFE_INTEGER - 2);
    expect(admitted(limiter, key, 5)).toBe(3);
  });

  test('the largest burst is exact', () => {
    const { limiter } = onManualClock({ rate: 1, burst: Number.MAX_SAFE_INTEGER });
    expect(limiter.allow(key, Number.MAX_SAFE_INTEGER - 2)).toBe(true);
    expect(admitted(limiter, key, 3)).toBe(2);
  });

  test.each([Number.MIN_VALUE, 1e-300, 1e-30])('a rate of %d gives no NaN', (rate) => {
    const { limiter } = onManualClock({ rate, burst: 1 });
    expect(limiter.take(key).resetMs).toBeGreaterThan(1e30);
    expect(limiter.take(key).retryAfterMs).toBeGreaterThan(1e30);
  });
});

test('allowMany fills the start of the array that it is given', () => {
  const { limiter } = onManualClock({ burst: 2 });
  const out = new Uint8Array(7).fill(9);
  expect(limiter.allowMany(['a', 'a', undefined, 'a', '', 'b'], out)).toBe(out);
  expect([...out]).toEqual([1, 1, 1, 0, 1, 1, 9]);
});

test('allowMany is not confused by keys whose getter calls a limiter', () => {
  const [{ limiter }, { limiter: other }] = [onManualClock({ burst: 1 }), onManualClock({ burst: 1 })];
  const keys = Object.defineProperty(['x', 'x'], 1, { get: () => other.allowMany(['y', 'z']) && 'x' });
  expect([...limiter.allowMany(keys)]).toEqual([1, 0]);
});
