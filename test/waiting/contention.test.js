// Many callers, mixed costs and aborts: nothing more gets through, and little is wasted.

import { setImmediate as turn } from 'node:timers/promises';
import fc from 'fast-check';
import { afterEach, expect, test, vi } from 'vitest';
import { attachLimiter, createLimiter, manualClock, waitAll } from '../../src/index.js';
import { Waiter } from '../../src/limiter/waiting/waiter.js';
import { ALGORITHMS, modelOf, optionsOf } from '../support/algorithms.js';
import { sum } from '../support/limiters.js';
import { Ratio } from '../support/model.js';
import { times } from './support.js';

const SEEDS = [1, 2, 3];

afterEach(() => vi.restoreAllMocks());

/** A leaky bucket's burst only bounds its queue. */
const roomy = (algorithm, size, per) => ({
  ...optionsOf(algorithm, size, per),
  ...(algorithm === 'leaky-bucket' && { burst: 1e9 }),
});

async function settle() {
  for (let i = 0; i < 8; i++) await undefined;
}

test('no mix of waitAll, wait, aborts and blocks lets more through any limit, or strands a caller', async () => {
  let clock;
  const grantedAt = new WeakMap();
  const { grant } = Waiter.prototype;
  // A promise is seen only after the step in which it resolved.
  const spy = vi.spyOn(Waiter.prototype, 'grant').mockImplementation(function () {
    grantedAt.set(this.promise, clock.now());
    grant.call(this);
  });
  const entry = fc.tuple(fc.constantFrom('x', 'x', 'y'), fc.integer({ min: 1, max: 5 }));
  const which = fc.integer({ min: 0, max: 2 });
  const thread = fc.integer({ min: 0, max: 1 });
  const op = fc.oneof(
    {
      weight: 8,
      arbitrary: fc.tuple(
        fc.constant('all'),
        thread,
        fc.array(fc.option(entry, { freq: 4 }), { minLength: 3, maxLength: 3 }),
      ),
    },
    { weight: 4, arbitrary: fc.tuple(fc.constant('one'), thread, which, entry) },
    { weight: 3, arbitrary: fc.tuple(fc.constant('abort'), fc.integer({ min: -6, max: 6 })) },
    { weight: 4, arbitrary: fc.tuple(fc.constant('advance'), fc.integer({ min: 1, max: 900 })) },
    fc.tuple(fc.constant('block'), which, fc.integer({ min: 1, max: 1500 })),
  );
  const algorithms = fc.array(fc.constantFrom(...ALGORITHMS), { minLength: 3, maxLength: 3 });
  let served = 0;
  const holds = fc.asyncProperty(
    algorithms,
    fc.array(op, { minLength: 20, maxLength: 60 }),
    async (algorithms, ops) => {
      // Lets go of the last run's limiters.
      spy.mockClear();
      await turn();
      clock = manualClock();
      const options = algorithms.map((algorithm, i) => roomy(algorithm, 5, [1000, 500, 1250][i]));
      const handles = options.map((each) => createLimiter({ ...each, clock }).handle);
      const threads = times(2, (thread) =>
        handles
          .map(attachLimiter)
          .map((limiter) => Object.assign(limiter.core, { id: limiter.core.id + thread }) && limiter),
      );
      const calls = [];
      const events = options.map(() => []);
      const start = (wants, make) => {
        const call = { wants, controller: new AbortController(), cameMs: clock.now() };
        call.promise = make({ signal: call.controller.signal });
        call.promise.then(
          () => Object.assign(call, { end: 'passed' }),
          ({ name }) => Object.assign(call, { end: name }),
        );
        calls.push(call);
      };
      for (const [name, first, second, third] of ops) {
        const wants = name === 'all' ? second.flatMap((each, i) => (each === null ? [] : [[i, ...each]])) : [];
        if (wants.length > 0)
          start(wants, (patience) =>
            waitAll(
              wants.map(([i, ...rest]) => [threads[first][i], ...rest]),
              patience,
            ),
          );
        if (name === 'one') start([[second, ...third]], (patience) => threads[first][second].wait(...third, patience));
        if (name === 'abort')
          calls
            .filter(({ end }) => end === undefined)
            .at(first)
            ?.controller.abort();
        if (name === 'advance') clock.advance(first);
        if (name === 'block') {
          threads[0][first].block('x', second);
          events[first].push([clock.now(), 1, 'block', 'x', second]);
        }
        await settle();
      }
      clock.advance('1h');
      await settle();
      for (const { wants, promise, cameMs, end } of calls) {
        expect(['passed', 'AbortError']).toContain(end);
        if (end !== 'passed') continue;
        served++;
        for (const [i, ...rest] of wants) events[i].push([grantedAt.get(promise) ?? cameMs, 0, 'take', ...rest]);
      }
      for (const [i, model] of options.map(modelOf).entries()) {
        for (const [ms, , verb, key, amount] of events[i].sort((a, b) => a[0] - b[0] || a[1] - b[1])) {
          model.advance(new Ratio(Math.round(ms * 1e6), 1e6).minus(model.now));
          if (verb === 'block') model.block(key, amount);
          else {
            // A cover's time is known to a µs.
            const soon = model.copy();
            soon.advance(new Ratio(2, 1000));
            expect(soon.peek(key, amount).reason, `limit ${i}, ${key}, at ${ms} ms`).toBe('ok');

            model.charge(key, amount);
          }
        }
      }
    },
  );
  for (const seed of SEEDS) await fc.assert(holds, { seed, numRuns: 800 });
  expect(served).toBeGreaterThan(10_000);
});

/** The costs of a language model's calls: a mean of 1,000. */
function costSource() {
  let seed = 5;
  return () => {
    seed = (seed * 48_271) % 2_147_483_647;
    return seed % 5 === 0 ? 4600 : 100;
  };
}

test.each([
  ['token-bucket', 0.85],
  // Its calls are a tenth of a second apart at least, which leaves 58% for any order of them.
  ['leaky-bucket', 0.48],
  ['sliding-window', 0.7],
  ['fixed-window', 0.75],
])('20 users of two shared limits, each a %s, all get their turns', async (algorithm, share) => {
  const clock = manualClock();
  const [users, requests, tokens] = [
    { rate: 100, burst: 100 },
    roomy(algorithm, 10, 1000),
    roomy(algorithm, 10_000, 1000),
  ].map((options) => createLimiter({ ...options, clock }));
  const controller = new AbortController();
  const nextCost = costSource();
  const taken = times(20, () => []);
  for (const [user, costs] of taken.entries()) {
    const call = (cost) =>
      waitAll([[users, `${user}`], [requests], [tokens, undefined, cost]], { signal: controller.signal }).then(
        () => costs.push(cost) && call(nextCost()),
        () => {},
      );
    call(nextCost());
  }
  for (let ms = 0; ms < 200_000; ms += 10, await settle()) clock.advance(10);
  controller.abort();
  const counts = taken.map(({ length }) => length);
  expect(sum(taken.flat()) / 2e6).toBeGreaterThan(share);
  expect(Math.min(...counts) / Math.max(...counts)).toBeGreaterThan(0.6);
});

test.each(ALGORITHMS)('a %s stays busy when callers of mixed costs give up after two seconds', async (algorithm) => {
  const clock = manualClock();
  const limiter = createLimiter({ ...roomy(algorithm, 100, 1000), clock });
  const controllers = [];
  let served = 0;
  for (let call = 0; call < 2400; call++) {
    const cost = 1 + ((call * call + (call >> 3)) % 9);
    controllers.push(new AbortController());
    limiter.wait('k', cost, { signal: controllers[call].signal }).then(
      () => (served += cost),
      () => {},
    );
    controllers[call - 80]?.abort();
    clock.advance(25);
    await settle();
  }
  for (const controller of controllers) controller.abort();
  expect(served / 6000).toBeGreaterThan(0.8);
  expect(served / 6000).toBeLessThan(1.03);
});

test.each([0, 60])('on a bucket too tight for timers, waitAll keeps its order and rate (stall: %i ms)', async (ms) => {
  const outlet = createLimiter({ algorithm: 'leaky-bucket', rate: 5000, burst: 1e6 });
  const other = createLimiter({ rate: 1, burst: 1e6 });
  const start = performance.now();
  const order = [];
  const costOf = (i) => [1, 1, 2, 0][i % 4];
  const all = times(500, (i) => waitAll([[outlet, undefined, costOf(i)], [other]]).then(() => order.push(i)));
  await all[2];
  // All who have booked fall due, and the bucket is idle again when the next one asks.
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
  await Promise.all(all);
  expect(performance.now() - start).toBeGreaterThan(498 / 5);
  expect(order).toEqual(times(500, (i) => i));
  expect(other.peek().remaining).toBeLessThan(1e6 - 490);
});
