import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { Lanes } from '../../native-layout/control.js';
import { attachLimiter, cachedClock, createLimiter, monotonicClock } from '../../src/index.js';
import { ALGORITHMS, WINDOWS } from '../support/algorithms.js';
import { admitted, keysFrom, onManualClock, sum } from '../support/limiters.js';
import { run, runAll, start } from './workers.js';

/** Plays rounds on new limiters, checking each, until the threads have lost enough races to each other. */
async function race({ threads, rounds, options, keys, tries, prepare, passes = options.burst, plan }) {
  let lostRaces = 0;
  for (let match = 0; match < 50 && lostRaces < 20; match++) {
    const limiters = Array.from({ length: rounds }, () => onManualClock(options).limiter).map((limiter) =>
      plan ? limiter.withLimit(plan) : limiter,
    );
    if (prepare) limiters.forEach(prepare);
    const gate = new Int32Array(new SharedArrayBuffer(8));
    const results = await runAll(threads, 'race', {
      handles: limiters.map(({ handle }) => handle),
      keys,
      tries,
      gate,
      threads,
    });
    for (const [round, limiter] of limiters.entries()) {
      expect(keys.map((_, at) => sum(results.map(({ passed }) => passed[round][at])))).toEqual(keys.map(() => passes));
      const allowed = keys.length * passes;
      expect(limiter.stats()).toEqual({
        allowed,
        denied: threads * tries * keys.length - allowed,
        delayed: 0,
        evicted: 0,
        noRoom: 0,
      });
    }
    lostRaces += sum(results.map((result) => result.lostRaces));
  }
  expect(lostRaces).toBeGreaterThanOrEqual(20);
}

test.each([[undefined], ['k']])('8 workers try 1000 each on a burst of 1000, and exactly 1000 pass (key %s)', (key) =>
  race({ threads: 8, rounds: 30, options: { burst: 1000 }, keys: [key], tries: 1000 }),
);

test.each([2, 3])('%d threads racing first touches on a tiny table admit exactly the burst', (threads) =>
  // With a burst of 1 the only writes are those of first touches, so every lost race is one of theirs.
  race({
    threads,
    rounds: 500,
    options: { burst: 1, maxKeys: 12, whenFull: 'refuse' },
    keys: keysFrom('k', 12),
    tries: 1,
  }),
);

describe.each(ALGORITHMS)('a %s under racing threads', (algorithm) => {
  // Enough for a sliding window to leave its word in mid-race.
  const size = { 'sliding-window': 4200, 'sliding-log': 300 }[algorithm] ?? 1000;
  const limit = WINDOWS.includes(algorithm) ? { rate: undefined, limit: size } : { rate: 1, burst: size };
  const [keys, passes] = algorithm === 'leaky-bucket' ? [keysFrom('k', 300), 1] : [['k'], size];

  test.each([
    ['its own limit', undefined],
    ['a plan', limit],
  ])('admits exactly %s', (_, plan) =>
    race({ threads: 3, rounds: 30, options: { algorithm, ...limit }, keys, tries: passes, passes, plan }),
  );
});

test('racing on buckets too deep for a word admits exactly the burst', () =>
  race({
    threads: 2,
    rounds: 50,
    options: { rate: 1, per: 1009, burst: 200 },
    keys: ['k'],
    tries: 200,
    // A third of a millisecond falls between two steps, so every state is a record.
    prepare: ({ handle }) => Atomics.store(new BigInt64Array(handle.clock.buffer), 0, 333_333n),
  }));

test('hundreds of workers terminated in mid-flight lose nothing', async () => {
  const WORKERS = Lanes.OWN + 44;
  // The clock is frozen, so rates change no count, but each of these limits needs a new frame.
  const limits = [
    { rate: 1e-3, burst: 1e9 },
    { rate: 1e9, burst: 1e14 },
  ];
  const { limiter } = onManualClock({ ...limits[0], maxKeys: 64 });
  const keys = [undefined, 'a', 'b'];
  const used = (key) => limiter.limit.burst - limiter.peek(key).remaining;
  const reported = keys.map(() => 0);
  const killedIn = [0, 0, 0];
  limiter.block('blocked', '1h');

  for (let started = 0; started < WORKERS; started += 2) {
    const before = keys.map(used);
    const countedBefore = limiter.stats().allowed;
    const ledgers = await Promise.all(
      [0, 1].map(async (which) => {
        const ledger = new Int32Array(new SharedArrayBuffer(16));
        const worker = start('toil', { handle: limiter.handle, keys, ledger, limits });
        await once(worker, 'message');
        await sleep(2 + ((started + which) % 7));
        await worker.terminate();
        return ledger;
      }),
    );

    // Each thread may have died between taking a token and reporting it.
    const midCall = ledgers.filter((ledger) => ledger[0] === 1).length;
    const admissions = keys.map((_, at) => sum(ledgers.map((ledger) => ledger[1 + at])));
    const unreported = keys.map((key, at) => used(key) - before[at] - admissions[at]);
    expect(Math.min(...unreported)).toBeGreaterThanOrEqual(0);
    expect(sum(unreported)).toBeLessThanOrEqual(midCall);
    const counted = limiter.stats().allowed - countedBefore;
    expect(counted).toBeGreaterThanOrEqual(sum(admissions));
    expect(counted).toBeLessThanOrEqual(sum(admissions) + sum(unreported));
    expect(limits).toContainEqual({ rate: limiter.limit.rate, burst: limiter.limit.burst });
    for (const ledger of ledgers) killedIn[ledger[0]]++;
    for (const at of keys.keys()) reported[at] += admissions[at];
  }

  expect(killedIn[1]).toBeGreaterThan(10);
  expect(killedIn[2]).toBeGreaterThan(10);
  expect(Math.min(...reported)).toBeGreaterThan(WORKERS);
  expect(limiter.peek('blocked')).toMatchObject({ reason: 'blocked', retryAfterMs: 3_600_000 });
  limiter.update({ burst: 3 });
  expect(keysFrom('new', 40).map((key) => admitted(limiter, key, 4))).toEqual(Array(40).fill(3));
  expect(limiter.stats()).toMatchObject({ evicted: 0, noRoom: 0 });
});

test.each([
  ['monotonic', monotonicClock],
  ['cached', cachedClock],
])('threads on the %s clock get exactly the rate between them', async (_, clock) => {
  const outerStartNs = process.hrtime.bigint();
  const limiter = createLimiter({ rate: 100_000, burst: 1e7, clock: clock() });
  limiter.allow('hot', 1e7);
  const innerStartNs = process.hrtime.bigint();
  const results = await runAll(3, 'drain', { handle: limiter.handle, durationMs: 300 });
  const passed = sum(results.map((result) => result.passed));
  const tokensIn = (ns) => Number(ns) / 10_000;
  expect(passed).toBeLessThanOrEqual(tokensIn(process.hrtime.bigint() - outerStartNs));
  for (const { lastCallNs } of results)
    expect(passed).toBeGreaterThanOrEqual(Math.floor(tokensIn(lastCallNs - innerStartNs)));
});

test('the clock, the name, updates and blocks cross threads both ways', async () => {
  const { clock, limiter } = onManualClock({ name: 'api', rate: 1, burst: 5 });
  limiter.allow('k', 5);
  clock.advance(2000);
  const calls = [
    ['take', 'k'],
    ['update', { burst: 9 }],
    ['block', 'other', 100],
  ];
  const [decision] = await run('call', { handle: limiter.handle, calls });
  expect(decision).toMatchObject({ allowed: true, name: 'api', remaining: 1 });
  expect(admitted(limiter, 'k', 9)).toBe(5);
  expect(limiter.take('other')).toMatchObject({ reason: 'blocked', retryAfterMs: 100 });
});

test('a cached clock whose thread has ended admits one burst after an idle spell, not two', async () => {
  const limiter = attachLimiter(await run('createOnCachedClock', { options: { rate: 100, per: 200, burst: 100 } }));
  limiter.allow();
  await sleep(250);
  const start = performance.now();
  const passed = admitted(limiter, undefined, 300);
  expect(passed).toBeGreaterThanOrEqual(100);
  expect(passed).toBeLessThanOrEqual(100 + (performance.now() - start) / 2);
});
