import fc from 'fast-check';
import { expect, test } from 'vitest';
import { createLimiter, manualClock } from '../../src/index.js';
import { ALGORITHMS, limitOf, optionsOf } from '../support/algorithms.js';

const key = fc.constantFrom('a', 'b', undefined);
const tokens = fc.constantFrom(0, 1, 1, 1, 1, 2, 3, 7);
/** The limiter itself, or one of two plans. */
const caller = fc.integer({ min: 0, max: 2 });
const step = fc.oneof(
  { weight: 14, arbitrary: fc.tuple(fc.constant('allow'), key, tokens) },
  { weight: 5, arbitrary: fc.tuple(fc.constant('advance'), fc.constantFrom(1, 99, 100, 250, 500, 1000)) },
  { weight: 2, arbitrary: fc.tuple(fc.constantFrom('refund', 'charge', 'reserve', 'block', 'reset'), key, tokens) },
  fc.tuple(fc.constant('update'), fc.integer({ min: 1, max: 8 }), fc.constantFrom(250, 1000)),
  fc.tuple(fc.constant('switch'), caller),
);

function twin(algorithm) {
  const clock = manualClock();
  const limiter = createLimiter({ ...optionsOf(algorithm, 5, 1000), clock });
  const plans = [limitOf(algorithm, 6, 1000), limitOf(algorithm, 3, 500)];
  return { clock, limiter, callers: [limiter, ...plans.map((plan) => limiter.withLimit(plan))] };
}

test.each(ALGORITHMS)("%s: allow's short ways decide and store what take does", (algorithm) => {
  const answers = { true: 0, false: 0 };
  const steps = fc.array(step, { minLength: 60, maxLength: 120 });
  const agrees = fc.property(caller, steps, (first, steps) => {
    const twins = [twin(algorithm), twin(algorithm)];
    let at = first;
    for (const [verb, subject, amount] of steps) {
      const [short, long] = twins.map(({ callers }) => callers[at]);
      if (verb === 'switch') at = subject;
      else if (verb === 'advance') for (const { clock } of twins) clock.advance(subject);
      else if (verb === 'update') for (const { limiter } of twins) limiter.update(limitOf(algorithm, subject, amount));
      else if (verb !== 'allow') for (const each of [short, long]) each[verb](subject, amount);
      else {
        const allowed = short.allow(subject, amount);
        expect([allowed, short.peek(subject)]).toEqual([long.take(subject, amount).allowed, long.peek(subject)]);
        answers[allowed]++;
      }
    }
  });
  fc.assert(agrees, { seed: 20270104, numRuns: 200 });
  expect(Math.min(answers.true, answers.false)).toBeGreaterThan(2000);
});
