import { getEventListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { attachLimiter, createLimiter, manualClock } from '../../src/index.js';
import { Line } from '../../src/limiter/waiting/line.js';
import { ALGORITHMS, limitOf, optionsOf, WINDOWS } from '../support/algorithms.js';
import { DAY } from '../support/limiters.js';
import { times, watcher } from './support.js';

function drained(options) {
  const clock = manualClock();
  const limiter = createLimiter({ ...options, clock });
  limiter.takeUpTo('k', options.algorithm === 'leaky-bucket' ? 1 : 1e12);
  return { clock, limiter, ...watcher(clock) };
}

describe('reserve', () => {
  test.each([
    ['in reverse', [2, 1, 0]],
    ['in order', [0, 1, 2]],
    ['from the middle', [1, 0, 2]],
  ])('three reservations cancelled %s leave the next due in 1/60 s', (_, order) => {
    const { limiter } = drained({ rate: 60, burst: 1 });
    const reservations = times(3, () => limiter.reserve('k'));
    expect(reservations.map(({ delayMs }) => Math.round(delayMs * 60))).toEqual([1000, 2000, 3000]);
    for (const at of order) reservations[at].cancel();
    expect(limiter.reserve('k').delayMs).toBeCloseTo(1000 / 60, 5);
  });

  test('a cancel gives nothing back twice, from under a later reservation, or once its time has come', () => {
    const { limiter, clock } = drained({ rate: 1, burst: 1 });
    const [first, , third] = times(3, () => limiter.reserve('k'));
    third.cancel();
    third.cancel();
    first.cancel();
    const fourth = limiter.reserve('k');
    expect(fourth.delayMs).toBe(3000);
    clock.advance(3000);
    fourth.cancel();
    expect(limiter.peek('k').retryAfterMs).toBe(1000);
  });

  test.each([
    ['a cost above the burst', { rate: 1, burst: 3 }, 4],
    ['a rate of 0', { rate: 0, burst: 3 }, 1],
    ['a full leaky bucket', { algorithm: 'leaky-bucket', rate: 1, burst: 3 }, 3],
  ])('%s gives Infinity and charges nothing', (_, options, cost) => {
    const { limiter } = drained(options);
    const before = limiter.peek('k');
    expect(limiter.reserve('k', cost).delayMs).toBe(Infinity);
    expect(limiter.peek('k')).toEqual(before);
  });

  test('a reservation during a block is due after it, at the rate', () => {
    const { limiter } = drained({ rate: 1, burst: 2 });
    limiter.block('k', 10_500);
    expect(times(4, () => limiter.reserve('k').delayMs)).toEqual([10_500, 10_500, 11_500, 12_500]);
  });
});

describe.each([
  ['its own limit', (limiter) => limiter],
  ['a plan', (limiter) => limiter.withLimit({ rate: limiter.limit.rate, burst: limiter.limit.burst })],
])('wait on a token bucket, on %s', (_, view) => {
  const setUp = (options) => {
    const made = drained(options);
    return { ...made, limiter: view(made.limiter) };
  };

  test('of 11 waiters, the last resolves at 1 s once the first 10 are aborted', async () => {
    const { limiter, watch, run } = setUp({ rate: 1, burst: 1 });
    const controllers = times(11, () => new AbortController());
    for (const { signal } of controllers) watch(attachLimiter(limiter.handle).wait('k', 1, { signal }));
    for (const controller of controllers.slice(0, 10)) controller.abort();
    expect(limiter.peek('k').retryAfterMs).toBe(2000);
    expect(await run(1500)).toEqual([...Array(10).fill('AbortError'), 1000]);
  });

  test('small costs do not pass a large one, by waiting or otherwise', async () => {
    const { limiter, watch, run } = setUp({ rate: 10, burst: 10 });
    watch(limiter.wait('k', 10));
    await run(500);
    expect(limiter.allow('k')).toBe(false);
    watch(limiter.wait('k'));
    expect(await run(1000)).toEqual([1000, 1100]);
  });

  test('waiters of any size move up when a large one leaves', async () => {
    const { limiter, watch, run } = setUp({ rate: 10, burst: 10 });
    const controller = new AbortController();
    watch(limiter.wait('k', 10, { signal: controller.signal }));
    for (const cost of [2, 9]) watch(limiter.wait('k', cost));
    await run(500);
    controller.abort(new RangeError('mine'));
    expect(await run(1000)).toEqual(['RangeError', 500, 1100]);
  });

  test('a wait that cannot finish in time rejects at once and costs nothing, and one that just can resolves', async () => {
    const { limiter, watch, run } = setUp({ rate: 1, burst: 1 });
    await expect(limiter.wait('k', 1, { timeout: 999 })).rejects.toMatchObject({ retryAfterMs: 1000 });
    watch(limiter.wait('k', 1, { timeout: '1s' }));
    expect(await run(1000)).toEqual([1000]);
  });

  test('a refund moves waiters up, by no more than was used', async () => {
    const { limiter, watch, run } = setUp({ rate: 1, burst: 2 });
    times(5, () => watch(limiter.wait('k')));
    limiter.refund('k', 1000);
    expect(await run(3000)).toEqual([0, 0, 1000, 2000, 3000]);
  });

  test('a charge goes behind those who wait', async () => {
    const { limiter, watch, run } = setUp({ rate: 1, burst: 1 });
    watch(limiter.wait('k'));
    limiter.charge('k', 2);
    watch(limiter.wait('k'));
    expect(await run(4000)).toEqual([1000, 4000]);
  });

  test('a charge that is refunded leaves no trace, and moves no waiter', async () => {
    const { limiter, watch, run } = setUp({ rate: 1, burst: 10 });
    times(2, () => watch(limiter.wait('k')));
    limiter.charge('k', 100);
    limiter.refund('k', 100);
    expect(limiter.peek('k').retryAfterMs).toBe(3000);
    limiter.charge('k', 100);
    watch(limiter.wait('k'));
    limiter.refund('k', 100);
    expect(limiter.peek('k').retryAfterMs).toBe(4000);
    expect((await run(3000))[2]).toBe(3000);
  });

  test('a waiter follows its key to a larger plan', async () => {
    const { limiter, watch, ends } = setUp({ rate: 1, per: '1h', burst: 1 });
    watch(limiter.wait('k'));
    expect(limiter.withLimit({ rate: 100, burst: 100 }).allow('k')).toBe(true);
    await expect.poll(() => ends).toEqual([0]);
  });

  test('5 per 365 days: a waiter resolves on day 73', async () => {
    const { limiter, watch, run } = setUp({ rate: 5, per: 365 * DAY, burst: 5 });
    watch(limiter.wait('k'));
    expect(await run(80 * DAY, DAY)).toEqual([73 * DAY]);
  });
});

describe('after an update', () => {
  test('waiters keep what has refilled, and go at the new rate', async () => {
    const { limiter, watch, run } = drained({ rate: 1, burst: 1 });
    times(3, () => watch(limiter.wait('k')));
    await run(500);
    limiter.update({ rate: 2 });
    await run(500);
    limiter.update({ rate: 0 });
    await run(1000);
    limiter.update({ rate: 0.5 });
    expect(await run(4000)).toEqual([750, 3000, 5000]);
  });

  test('those who can no longer finish reject at once, and the rest move up', async () => {
    const { limiter, watch, run } = drained({ rate: 10, burst: 5 });
    watch(limiter.wait('k'));
    watch(limiter.wait('k', 1, { timeout: 1500 }));
    watch(limiter.wait('k', 5));
    watch(limiter.wait('k', 1, { timeout: 4000 }));
    limiter.update({ rate: 1, burst: 4 });
    expect(await run(0)).toEqual([undefined, 'TIMEOUT', 'IMPOSSIBLE', undefined]);
    expect(await run(4000)).toEqual([2000, 'TIMEOUT', 'IMPOSSIBLE', 3000]);
  });

  test('a rate raised during a block applies from its end', async () => {
    const { limiter, watch, run } = drained({ rate: 1, burst: 1 });
    times(3, () => watch(limiter.wait('k')));
    limiter.block('k', 5000);
    limiter.update({ rate: 10 });
    expect(await run(6000)).toEqual([5000, 5100, 5200]);
  });

  test.each(WINDOWS)('the waiters of a %s follow a new limit and a new period', async (algorithm) => {
    const { limiter, watch, run } = drained(optionsOf(algorithm, 1, '1h'));
    times(4, () => watch(limiter.wait('k')));
    limiter.update({ limit: 2, per: 1000 });
    const expected = algorithm === 'sliding-window' ? [0, 1500, 2000, 3000] : [0, 1000, 1000, 2000];
    expect(await run(3500)).toEqual(expected);
  });
});

describe.each(ALGORITHMS)('wait on a %s', (algorithm) => {
  // One at a time. A sliding window of 1 forgets a call only after a second period.
  const gap = algorithm === 'sliding-window' ? 2000 : 1000;
  const oneBySecond = { ...optionsOf(algorithm, 1, 1000), ...(algorithm === 'leaky-bucket' && { burst: 5000 }) };

  test('waiters resume after a block in order and at the rate, and one that it makes late rejects at once', async () => {
    const { limiter, watch, run } = drained(oneBySecond);
    watch(limiter.wait('k'));
    watch(limiter.wait('k', 1, { timeout: 9000 }));
    watch(limiter.wait('k'));
    limiter.block('k', 10_000);
    watch(limiter.wait('k'));
    expect(await run(0)).toEqual([undefined, 'TIMEOUT', undefined, undefined]);
    expect(await run(15_000, 250)).toEqual([10_000, 'TIMEOUT', 10_000 + gap, 10_000 + 2 * gap]);
  });

  test('a reset lifts a block, and waiters go as on a new key', async () => {
    const { limiter, watch, run } = drained(oneBySecond);
    limiter.block('k', '1h');
    times(3, () => watch(limiter.wait('k')));
    await run(2000, 250);
    limiter.reset('k');
    expect(await run(5000, 250)).toEqual([2000, 2000 + gap, 2000 + 2 * gap]);
  });

  test('so they do if the reset comes after their first due times', async () => {
    const { limiter, watch, run } = drained(oneBySecond);
    times(3, () => watch(limiter.wait('k')));
    limiter.block('k', '1h');
    await run(30_000, 10_000);
    limiter.reset('k');
    expect(await run(5000, 250)).toEqual([30_000, 30_000 + gap, 30_000 + 2 * gap]);
  });

  test("resets of other keys' queues do not touch a waiter", async () => {
    const { limiter, watch, run } = drained(oneBySecond);
    const controller = new AbortController();
    for (const options of [{ signal: controller.signal }, {}]) watch(limiter.wait('k', 1, options));
    controller.abort();
    for (let i = 0; i < 600; i++) {
      times(2, () => limiter.reserve('other'));
      limiter.reset('other');
    }
    await run(0);
    await sleep(30);
    expect(await run(gap, 250)).toEqual(['AbortError', gap]);
  });

  test('hundreds of aborts move the rest up, and leave no listener and no debt', async () => {
    const { limiter, watch, run } = drained(oneBySecond);
    const [shared, ...own] = times(301, () => new AbortController());
    for (const { signal } of own) limiter.wait('k', 1, { signal }).catch(() => {});
    times(300, () => limiter.wait('k', 1, { signal: shared.signal }).catch(() => {}));
    watch(limiter.wait('k'));
    expect(getEventListeners(shared.signal, 'abort')).toHaveLength(1);
    for (const controller of [...own, shared]) controller.abort();
    expect(await run(gap, 250)).toEqual([gap]);
    expect(limiter.peek('k').retryAfterMs).toBe(gap);
    expect(getEventListeners(shared.signal, 'abort')).toEqual([]);
    expect(limiter.stats()).toMatchObject({ allowed: 2, denied: 0, delayed: 1 });
  });

  test('past maxWaiters a wait rejects and costs nothing, and a served one makes room', async () => {
    const { limiter, watch, run } = drained({ ...oneBySecond, maxWaiters: 2 });
    times(3, () => watch(limiter.wait('k')));
    await run(gap, 250);
    watch(limiter.wait('k'));
    expect(await run(2 * gap, 250)).toEqual([gap, 2 * gap, 'QUEUE_FULL', 3 * gap]);
  });

  test('a cost of 0 waits for its turn and takes nothing', async () => {
    const { limiter, watch, run } = drained(oneBySecond);
    limiter.block('k', 4000);
    for (const cost of [0, 1]) watch(limiter.wait('k', cost));
    expect(await run(4000, 250)).toEqual([4000, 4000]);
  });

  test('no flood of new keys takes the slot of a key with waiters', async () => {
    const { limiter, watch, run } = drained({ ...oneBySecond, maxKeys: 1 });
    times(2, () => watch(limiter.wait('k')));
    times(200, (i) => limiter.allow(`flood${i}`));
    expect(limiter.peek('k').retryAfterMs).toBe(3 * gap);
    expect(await run(2 * gap, 250)).toEqual([gap, 2 * gap]);
  });
});

describe.each(WINDOWS)('the queue of a %s', (algorithm) => {
  const gap = algorithm === 'sliding-window' ? 2000 : 1000;

  test.each([
    ['an update', (limiter) => limiter.update({ limit: 5 }), 2 * gap],
    ['a block', (limiter) => limiter.block('k', 2 * gap + 500), 2 * gap + 500],
  ])('keeps a reservation through %s', async (_, change, dueMs) => {
    const { limiter, watch, run } = drained(optionsOf(algorithm, 5, 1000));
    limiter.reserve('k', 5);
    watch(limiter.wait('k', 5));
    change(limiter);
    expect(await run(3 * gap, 500)).toEqual([dueMs]);
  });

  test('lets a small waiter go at once when the large one before it leaves, or after a refund', async () => {
    const { limiter, watch, run } = drained(optionsOf(algorithm, 10, '1h'));
    const controller = new AbortController();
    limiter.refund('k', 9);
    watch(limiter.wait('k', 10, { signal: controller.signal }));
    times(2, () => watch(limiter.wait('k', 5)));
    controller.abort();
    expect(await run(0)).toEqual(['AbortError', 0, undefined]);
    limiter.refund('k', 1);
    expect(await run(0)).toEqual(['AbortError', 0, 0]);
  });
});

test("a refund on a sliding window spares a waiter's own tokens", async () => {
  const { limiter, watch, run } = drained(optionsOf('sliding-window', 10, 1000));
  await run(1000, 1000);
  watch(limiter.wait('k', 8));
  limiter.refund('k', 5);
  expect(await run(1000)).toEqual([1600]);
});

test('a timer that is late does not have every waiter looked at', async () => {
  const sweep = vi.spyOn(Line.prototype, 'turnAway');
  onTestFinished(() => sweep.mockRestore());
  const limiter = createLimiter({ rate: 5000, burst: 1 });
  await Promise.all(times(200, () => limiter.wait('k', 1, { timeout: '1m' })));
  expect(sweep).not.toHaveBeenCalled();
});

test('a leaky bucket spaces its waiters evenly, however long it was idle, and holds its burst', async () => {
  const { limiter, watch, run } = drained({ algorithm: 'leaky-bucket', rate: 10, burst: 5 });
  await run(1000);
  times(6, () => watch(limiter.wait('k')));
  expect(await run(1000)).toEqual([1000, 1100, 1200, 1300, 1400, 'QUEUE_FULL']);
});

test.each(WINDOWS)("a %s's queue reaches 1,000 periods ahead", (algorithm) => {
  const { limiter } = drained({ algorithm, ...limitOf(algorithm, 2, 1000) });
  const delays = times(2100, () => limiter.reserve('k', 2).delayMs).filter(Number.isFinite);
  expect(delays.length).toBe(1000);
});

test.each([
  [[5], /^key must be/],
  [['k', 1.5], /^cost must be/],
  [['k', 1, 500], /^options must be an object/],
  [['k', 1, new AbortController().signal], /^options is a signal/],
  [['k', 1, { timeOut: 5 }], /Unknown option 'timeOut'/],
  [['k', 1, { timeout: '5' }], /^timeout has no unit/],
  [['k', 1, { timeout: -1 }], /^timeout must be/],
  [['k', 1, { signal: new AbortController() }], /^signal must be an AbortSignal/],
  [['k', 1, { signal: AbortSignal.abort() }], /aborted/],
])('wait(%j) rejects, and takes nothing', async (args, message) => {
  const limiter = createLimiter({ rate: 0, burst: 1 });
  await expect(limiter.wait(...args)).rejects.toThrow(message);
  expect(limiter.allow('k')).toBe(true);
});

test('waitSync needs a timeout, and throws at once if it cannot keep it', () => {
  const { limiter } = drained({ rate: 1, burst: 1 });
  expect(() => limiter.waitSync('k', 1)).toThrow(/^timeout is required/);
  expect(() => limiter.waitSync('k', 1, { timeout: 1, signal: undefined })).toThrow(/Unknown option 'signal'/);
  expect(() => limiter.waitSync('k', 1, { timeout: 999 })).toThrow(/within its timeout/);
  expect(limiter.peek('k').retryAfterMs).toBe(1000);
});
