// Waiters against the plain models. They are claimants here, not promises, so that each is seen at its very instant.

import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { attachLimiter, createLimiter, manualClock } from '../../src/index.js';
import { claim } from '../../src/limiter/waiting/lounge.js';
import { ALGORITHMS, limitOf, modelOf, optionsOf } from '../support/algorithms.js';
import { Ratio } from '../support/model.js';

const LIMIT = 5;
const PER = 1000;

/** Each "thread" has lines of its own, as a real one has. */
function setUp(algorithm, onPlan, threads) {
  const clock = manualClock();
  // A leaky bucket's burst only bounds its queue.
  const limit = { ...limitOf(algorithm, LIMIT, PER), ...(algorithm === 'leaky-bucket' && { burst: 1000 }) };
  const { handle } = createLimiter({ algorithm, ...(onPlan ? optionsOf(algorithm, 1, 77) : limit), clock });
  const limiters = Array.from({ length: threads }, (_, thread) => {
    const limiter = attachLimiter(handle);
    limiter.core.id += thread;
    return onPlan ? limiter.withLimit(limit) : limiter;
  });
  const events = [];
  const waiters = [];
  const wait = (thread, cost) => {
    const waiter = { thread, cost, cameMs: clock.now() };
    waiters.push(waiter);
    waiter.seat = claim(limiters[thread].gate, 'k', cost, Infinity, {
      grant() {
        waiter.atMs = clock.now();
        events.push([waiter.atMs, 'take', cost]);
      },
      deny: (denial) => expect.unreachable(denial.toError().message),
    });
  };
  const abort = (index) => {
    const waiter = waiters.filter(({ atMs, leftMs }) => atMs === undefined && leftMs === undefined).at(index);
    if (waiter === undefined) return false;
    waiter.leftMs = clock.now();
    waiter.seat.leave();
    return true;
  };
  return { clock, limiters, events, waiters, wait, abort, model: modelOf({ algorithm, ...limit }) };
}

const advanceTo = (model, ms) => model.advance(new Ratio(Math.round(ms * 1000), 1000).minus(model.now));

/** The model must admit every call at the time that it was let through. */
function replay(model, events) {
  for (const [atMs, verb, amount] of events.toSorted((a, b) => a[0] - b[0])) {
    advanceTo(model, atMs);
    if (verb === 'block') model.block('k', amount);
    else expect(model.take('k', amount).reason, `a cost of ${amount} at ${atMs} ms`).toBe('ok');
  }
}

const cost = fc.integer({ min: 1, max: LIMIT });
const op = (name, weight, ...args) => ({ weight, arbitrary: fc.tuple(fc.constant(name), ...args) });
const pause = op('advance', 3, fc.oneof(fc.integer({ min: 1, max: 300 }), fc.integer({ min: 1, max: 3000 })));
const pick = fc.integer({ min: -4, max: 4 });
const script = (...ops) => fc.array(fc.oneof(...ops), { minLength: 10, maxLength: 40 });
const RUNS = { seed: 20270102, numRuns: 200 };

describe.each(
  ALGORITHMS.flatMap((algorithm) => [
    [algorithm, false],
    [algorithm, true],
  ]),
)('%s, on a plan: %s', (algorithm, onPlan) => {
  /** Each waiter that stayed passed in order, at the first ms at which the model lets it, and not before. */
  function expectPrompt({ waiters, model }) {
    let lastMs = 0;
    for (const { cost, cameMs, atMs } of waiters.filter(({ leftMs }) => leftMs === undefined)) {
      const fromMs = Math.max(cameMs, lastMs);
      advanceTo(model, fromMs);
      expect(Math.ceil(atMs - fromMs - 1e-6) + 0).toBe(model.peek('k', cost).retryAfterMs);
      advanceTo(model, atMs);
      expect(model.take('k', cost).reason).toBe('ok');
      lastMs = atMs;
    }
  }

  test('waiters of three threads are served in the order that they came, each as soon as it fits', () => {
    const thread = fc.integer({ min: 0, max: 2 });
    const serves = fc.property(script(op('wait', 8, thread, cost), pause), (ops) => {
      const world = setUp(algorithm, onPlan, 3);
      for (const [name, ...args] of ops) name === 'wait' ? world.wait(...args) : world.clock.advance(...args);
      world.clock.advance('1h');
      expectPrompt(world);
    });
    fc.assert(serves, RUNS);
  });

  test('when waiters of one size leave, the rest are served as if those had never come', () => {
    let aborts = 0;
    const movesUp = fc.property(cost, script(op('wait', 8), op('abort', 3, pick), pause), (size, ops) => {
      const world = setUp(algorithm, onPlan, 1);
      for (const [name, arg] of ops) {
        if (name === 'wait') world.wait(0, size);
        else if (name === 'abort') aborts += world.abort(arg);
        else world.clock.advance(arg);
      }
      world.clock.advance('1h');
      expectPrompt(world);
    });
    fc.assert(movesUp, RUNS);
    expect(aborts).toBeGreaterThan(150);
  });

  test('no mix of waits, aborts, reservations, cancels, idle updates and blocks lets more through, or strands a waiter', () => {
    const thread = fc.integer({ min: 0, max: 2 });
    const common = [op('wait', 8, thread, cost), op('abort', 4, pick), op('allow', 2, thread, cost), pause];
    // A reservation's time is a promise that no later block reaches.
    const scripts = fc.oneof(
      script(...common, op('reserve', 4, thread, cost), op('cancel', 3, pick), op('update', 1, thread)),
      script(...common, op('block', 1, thread, fc.integer({ min: 1, max: 4000 }))),
    );
    let passed = 0;
    const holds = fc.property(scripts, (ops) => {
      const { clock, limiters, events, waiters, wait, abort, model } = setUp(algorithm, onPlan, 3);
      const reservations = [];
      for (const [name, first, second] of ops) {
        if (name === 'wait') wait(first, second);
        if (name === 'abort') abort(first);
        if (name === 'advance') clock.advance(first);
        if (name === 'update' && !onPlan) limiters[first].update({ per: PER });
        if (name === 'allow' && limiters[first].allow('k', second)) events.push([clock.now(), 'take', second]);
        if (name === 'block') {
          limiters[first].block('k', second);
          events.push([clock.now(), 'block', second]);
        }
        if (name === 'reserve') {
          const { delayMs, cancel } = limiters[first].reserve('k', second);
          events.push([clock.now() + delayMs, 'take', second]);
          reservations.push({ cancel, event: events.at(-1) });
        }
        if (name === 'cancel' && reservations.at(first) !== undefined) {
          const { cancel, event } = reservations.at(first);
          cancel();
          if (event[0] > clock.now() && events.includes(event)) events.splice(events.indexOf(event), 1);
        }
      }
      clock.advance('1h');
      replay(model, events);
      expect(waiters.filter(({ atMs, leftMs }) => atMs === undefined && leftMs === undefined)).toEqual([]);
      for (const thread of [0, 1, 2]) {
        const times = waiters.flatMap((waiter) => (waiter.thread === thread ? (waiter.atMs ?? []) : []));
        expect(times).toEqual(times.toSorted((a, b) => a - b));
        passed += times.length;
      }
    });
    fc.assert(holds, { ...RUNS, numRuns: 600 });
    expect(passed).toBeGreaterThan(2000);
  });
});
