import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { attachLimiter, cachedClock, createLimiter, manualClock, monotonicClock } from '../../src/index.js';
import { admitted } from '../support/limiters.js';

const system = vi.hoisted(() => ({ reads: 0, skipNs: 0n }));
vi.mock('../../src/clock/monotonic.js', async (original) => ({
  ...(await original()),
  systemNs: () => {
    system.reads++;
    return process.hrtime.bigint() + system.skipNs;
  },
}));

test('a manual clock moves only forward, by any duration', () => {
  const clock = manualClock();
  clock.advance(0.25);
  clock.advance('1s');
  expect(() => clock.advance(-1)).toThrow(RangeError);
  expect(() => clock.advance('300 years')).toThrow(/292 years/);
  expect(clock.now()).toBe(1000.25);
});

test.each([
  ['monotonic', monotonicClock],
  ['cached', cachedClock],
])('a busy loop on the %s clock gets the burst plus the rate', async (_, clock) => {
  const outerStart = performance.now();
  // The bucket takes a minute to fill, so no pause of this thread wastes tokens.
  const limiter = createLimiter({ rate: 1000, burst: 60_000, clock: clock() });
  limiter.allow('k', 60_000);
  const innerStart = performance.now();
  await sleep(100);
  let passed = 0;
  let innerEnd;
  for (let refused = false; !refused || innerEnd - innerStart < 300; ) {
    innerEnd = performance.now();
    refused = !limiter.allow('k');
    if (!refused) passed++;
  }
  expect(passed).toBeGreaterThanOrEqual(Math.floor(innerEnd - innerStart));
  expect(passed).toBeLessThanOrEqual(performance.now() - outerStart);
});

test('the ticker ticks while its creator is in a busy loop', async () => {
  const ticks = new Int32Array(cachedClock().buffer);
  await vi.waitUntil(() => Atomics.load(ticks, 0) > 0, { timeout: 30_000 });
  const seen = new Set();
  for (const giveUp = Date.now() + 30_000; seen.size < 20 && Date.now() < giveUp; ) seen.add(Atomics.load(ticks, 0));
  expect(seen.size).toBe(20);
});

describe('with the ticks driven by hand', () => {
  function setUp(options) {
    const ticks = new Int32Array(new SharedArrayBuffer(4)).fill(1);
    const limiter = createLimiter({ ...options, clock: { kind: 'cached', buffer: ticks.buffer, threadId: 0 } });
    return { ticks, limiter };
  }
  const readsDuring = (action) => {
    const before = system.reads;
    action();
    return system.reads - before;
  };

  test('admissions read the system clock once a tick, and every time with no ticker', () => {
    const { ticks, limiter } = setUp({ rate: 1, burst: 1000 });
    limiter.allow('k');
    for (const [tick, reads] of [
      [2, 1],
      [3, 1],
      [0, 100],
    ]) {
      ticks[0] = tick;
      expect(readsDuring(() => expect(admitted(limiter, 'k', 100)).toBe(100))).toBe(reads);
    }
  });

  test.each([
    ["a view's allow", (view) => view.allow('paid')],
    ['a late cancel', (_, reservation) => reservation.cancel()],
  ])("%s does not make the limiter's old reading pass for a recent one", (_, readClock) => {
    const { ticks, limiter } = setUp({ rate: 5, per: '1h', burst: 5 });
    const view = limiter.withLimit({ rate: 1, burst: 10 });
    view.allow('paid');
    limiter.allow('other', 5);
    const reservation = limiter.reserve('other');
    limiter.allow('k');
    system.skipNs += 3_600_000_000_000n;
    ticks[0]++;
    readClock(view, reservation);
    expect(admitted(limiter, 'k', 20)).toBe(5);
  });

  test('a stale reading refuses nobody', () => {
    const { limiter } = setUp({ rate: 1, per: '1h', burst: 5 });
    expect(admitted(limiter, 'k', 6)).toBe(5);
    system.skipNs += 3_600_000_000_000n;
    expect(admitted(limiter, 'k', 2)).toBe(1);
  });

  test("another thread's update is seen within the tick", () => {
    const { limiter } = setUp({ rate: 1, per: '1h', burst: 5 });
    expect(admitted(limiter, 'k', 2)).toBe(2);
    attachLimiter(limiter.handle).update({ burst: 3 });
    expect(admitted(limiter, 'k', 3)).toBe(1);
  });

  test('a new key starts at the real time', () => {
    const { limiter } = setUp({ rate: 1, per: '1h', burst: 1 });
    limiter.allow('old');
    system.skipNs += 3_600_000_000_000n;
    expect(admitted(limiter, 'new', 3)).toBe(1);
  });
});
