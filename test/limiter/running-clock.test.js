// The monotonic clock's path, with the system's time under the test's control. Unlike the manual clock it is read in
// steps, so it is held to the model within the resolution that the manual states.

import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { Change } from '../../native-layout/records.js';
import { createLimiter } from '../../src/index.js';
import { Core } from '../../src/limiter/core.js';
import { modelOf, WINDOWS } from '../support/algorithms.js';
import { asOptions, key, limit, spread, update } from '../support/arbitraries.js';
import { admitted, DAY, YEAR } from '../support/limiters.js';
import { Model, Ratio } from '../support/model.js';

const system = vi.hoisted(() => ({ ns: 123_456_789n }));
vi.mock('../../src/clock/monotonic.js', async (original) => ({ ...(await original()), systemNs: () => system.ns }));

const advanceMs = (ms) => {
  system.ns += BigInt(ms) * 1_000_000n;
};

/** In tokens: the largest of 2⁻⁴⁰, a microsecond's refill, and 2⁻⁴⁷ of the burst up to a millisecond's refill. */
function resolution({ rate, per, burst }) {
  const perMs = rate / per;
  if (perMs === 0) return Math.max(burst / 2 ** 47, 2 ** -40);
  return Math.min(1, Math.max(2 ** -40, perMs / 1000, Math.min(burst / 2 ** 47, perMs)));
}

test('admissions and refusals are right to within the resolution, with no drift', () => {
  const seen = { allowed: 0, refused: 0 };
  const step = fc.oneof(
    { weight: 6, arbitrary: fc.tuple(fc.constantFrom('allow', 'take'), key, fc.integer({ min: -1, max: 1 })) },
    { weight: 3, arbitrary: fc.tuple(fc.constant('advance'), spread(1, 9e15)) },
    fc.tuple(fc.constantFrom('charge', 'refund'), key, spread(1, 1e10)),
    fc.tuple(fc.constant('update'), update),
  );
  const bounded = fc.property(limit, fc.array(step, { minLength: 30, maxLength: 80 }), (limit, steps) => {
    system.ns = 123_456_789n;
    const limiter = createLimiter(asOptions(limit));
    advanceMs(10 * YEAR);
    const model = new Model(limit);
    let slack = 1.1 * resolution(model);
    for (const [verb, subject, amount] of steps) {
      if (verb === 'advance') {
        system.ns += BigInt(subject);
        model.advance(new Ratio(subject, 1e6));
        // A renewed frame moves a stored bucket by less than a step.
        if (subject > 1e13) slack += resolution(model);
      } else if (verb === 'update') {
        limiter.update(asOptions(subject));
        model.update(subject);
        slack += 1.1 * resolution(model);
      } else if (verb === 'charge' || verb === 'refund') {
        limiter[verb](subject, amount);
        model[verb](subject, amount);
      } else if (model.burst > 0) {
        const cost = Math.max(1, model.peek(subject).remaining + amount);
        const spare = +new Ratio(model.burst - cost).minus(model.bucket(subject).used);
        const allowed = verb === 'allow' ? limiter.allow(subject, cost) : limiter.take(subject, cost).allowed;
        if (allowed) expect(spare).toBeGreaterThanOrEqual(-slack);
        else expect(spare).toBeLessThan(slack);
        if (allowed) model.charge(subject, cost);
        seen[allowed ? 'allowed' : 'refused']++;
      }
    }
  });
  fc.assert(bounded, { seed: 7, numRuns: 1000 });
  expect(seen.allowed).toBeGreaterThan(5000);
  expect(seen.refused).toBeGreaterThan(5000);
});

test('a caller who waits for retryAfterMs is admitted', () => {
  const retries = fc.property(limit, key, spread(1, 1e9), (limit, key, offsetNs) => {
    fc.pre(limit.burst > 0 && limit.rate > 0);
    system.ns = 123_456_789n;
    const limiter = createLimiter(asOptions(limit));
    system.ns += BigInt(offsetNs);
    expect(limiter.allow(key, limit.burst)).toBe(true);
    system.ns += BigInt(offsetNs % 1000);
    const cost = Math.min(limit.burst, 3);
    const { retryAfterMs } = limiter.peek(key, cost);
    expect(retryAfterMs).toBeLessThanOrEqual(Math.ceil((cost * limit.per) / limit.rate) + 1);
    advanceMs(retryAfterMs);
    system.ns += 1n;
    expect(limiter.allow(key, cost)).toBe(true);
  });
  fc.assert(retries, { seed: 8, numRuns: 3000 });
});

test('an update whose thread died before starting it is started by the next window', () => {
  const limiter = createLimiter({ rate: 0, burst: 5 });
  limiter.allow('k');
  const dead = new Core(limiter.handle).store;
  expect(dead.propose(dead.load(), { rate: 0, perMs: 1000, burst: 2 }, Change.SAME_FRAME)).toBe(true);
  advanceMs(269);
  expect(admitted(limiter, 'k', 5)).toBe(1);
});

test('a key that is never full gets exactly the rate through ten years of frame renewals', () => {
  const limiter = createLimiter({ rate: 3, per: '1s', burst: 1e7 });
  expect(limiter.takeUpTo('hot', 1e8)).toBe(1e7);
  advanceMs(100);
  let total = 0;
  for (let day = 0; day < 3650; day++) {
    advanceMs(DAY);
    total += limiter.takeUpTo('hot', 1e8);
  }
  expect(total).toBe(3 * 86_400 * 3650);
});

test('a key left idle while the limiter runs for ten years at 10^9 a second is full, and no more', () => {
  const limiter = createLimiter({ rate: 1e9, burst: 5 });
  limiter.charge('idle', 1e10);
  for (let day = 0; day < 3650; day++) {
    advanceMs(DAY);
    expect(admitted(limiter, 'busy', 6)).toBe(5);
  }
  expect(admitted(limiter, 'idle', 6)).toBe(5);
});

test.each([1, 1000, 1e6])(
  'a warm-up to %d a second follows its curve, through an update, and then the rate',
  (rate) => {
    const limiter = createLimiter({ rate, burst: 1e9, initial: 0, warmUp: '100s', warmUpFrom: 0 });
    let taken = 0;
    for (let ms = 37; ms < 150_000; ms += 37) {
      advanceMs(37);
      if (ms % 1000 < 37) limiter.update({ rate });
      taken += limiter.allow('k') + limiter.takeUpTo('k', 1e9);
      const refilled = rate * (ms < 100_000 ? (ms / 1000) ** 2 / 200 : ms / 1000 - 50);
      expect(refilled - taken).toBeGreaterThan(-1e-6);
      expect(refilled - taken).toBeLessThan(1.05);
    }
  },
);

test.each(WINDOWS)('a %s on a running clock agrees with the model at every turn of its period', (algorithm) => {
  const limiter = createLimiter({ algorithm, limit: 3, per: 500 });
  const model = modelOf({ algorithm, limit: 3, per: 500 });
  const { nowUs } = limiter.core.cursor.grid;
  model.advance(new Ratio(nowUs, 1000));
  let passed = 0;
  for (let step = 0; step < 3000; step++) {
    // To the last µs of a window, its first, or somewhere within it.
    const intoUs = Number((model.now.top * 1000n) / model.now.bottom) % 500_000;
    const us = [499_999 - intoUs, 1, 77_001, 123_457][step % 4];
    system.ns += BigInt(us * 1000);
    model.advance(new Ratio(us, 1000));
    for (let call = 0; call < 2; call++) {
      const expected = model.allow('k');
      expect(limiter.allow('k')).toBe(expected);
      passed += expected;
    }
  }
  expect(passed).toBeGreaterThan(1000);
});
