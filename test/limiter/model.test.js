import fc from 'fast-check';
import { expect, test } from 'vitest';
import { attachLimiter } from '../../src/index.js';
import { asOptions, key, limit, spread, update } from '../support/arbitraries.js';
import { onManualClock, YEAR } from '../support/limiters.js';
import { Model, Ratio } from '../support/model.js';

// Amounts and times are functions of the model, so that most calls land on a boundary or one beside it.
const near = fc.integer({ min: -1, max: 1 });
const tokens = fc.oneof(
  fc.integer({ min: 0, max: 3 }).map((n) => () => n),
  spread(1, 1e12).map((n) => () => n),
  near.map((off) => (model, key) => Math.max(0, model.peek(key).remaining + off)),
  near.map((off) => (model) => Math.max(0, model.burst + off)),
);
const justAfter = (ms, off) => (ms <= YEAR ? new Ratio(Math.max(0, ms + off)) : new Ratio(1));
const time = fc.oneof(
  spread(0, YEAR).map((ms) => () => new Ratio(ms)),
  spread(1, 1e9).map((ns) => () => new Ratio(ns, 1e6)),
  fc.tuple(near, tokens).map(
    ([off, cost]) =>
      (model, key) =>
        justAfter(model.peek(key, cost(model, key)).retryAfterMs, off),
  ),
  near.map((off) => (model, key) => justAfter(model.peek(key, 0).resetMs, off)),
);

const step = fc.oneof(
  {
    weight: 8,
    arbitrary: fc.tuple(
      fc.constantFrom('allow', 'allow', 'take', 'take', 'peek', 'takeUpTo', 'refund', 'charge'),
      key,
      tokens,
    ),
  },
  { weight: 4, arbitrary: fc.tuple(fc.constant('advance'), key, time) },
  fc.tuple(fc.constant('block'), key, time),
  fc.tuple(fc.constant('reset'), key),
  fc.tuple(fc.constant('allowMany'), fc.array(key, { maxLength: 40 })),
  { weight: 2, arbitrary: fc.tuple(fc.constant('update'), update) },
  fc.tuple(fc.constant('idle')),
);

test('every verb agrees with the exact model, at any rate, through updates and decades of uptime', () => {
  const reasons = { ok: 0, limit: 0, blocked: 0, cost: 0 };
  const steps = fc.array(fc.tuple(fc.boolean(), step), { minLength: 30, maxLength: 80 });
  const agrees = fc.property(limit, fc.constantFrom(0, 10 * YEAR), steps, (limit, uptimeMs, steps) => {
    const { clock, limiter } = onManualClock(asOptions(limit));
    const attached = attachLimiter(limiter.handle);
    const model = new Model(limit);
    const advance = (ms) => {
      clock.advance(+ms);
      model.advance(ms);
    };
    advance(new Ratio(uptimeMs));

    for (const [other, [verb, subject, amountOf]] of steps) {
      const caller = other ? attached : limiter;
      const amount = amountOf?.(model, subject);
      if (verb === 'advance') advance(amount);
      else if (verb === 'idle') advance(new Ratio(model.now < 100 * YEAR ? 10 * YEAR : 0));
      else if (verb === 'update') expect(caller.update(asOptions(subject))).toBe(model.update(subject));
      else {
        const expected = model[verb](subject, amount);
        expect(caller[verb](subject, amount === undefined ? undefined : +amount)).toEqual(expected);
        if (expected?.reason) reasons[expected.reason]++;
      }
    }

    for (const key of model.buckets.keys()) expect(limiter.peek(key)).toEqual(model.peek(key));
    expect(limiter.stats()).toEqual({
      allowed: model.allowed,
      denied: model.denied,
      delayed: 0,
      evicted: 0,
      noRoom: 0,
    });
  });
  fc.assert(agrees, { seed: 20270102, numRuns: 1000 });
  for (const count of Object.values(reasons)) expect(count).toBeGreaterThan(300);
});
