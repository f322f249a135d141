import { describe, expect, test, vi } from 'vitest';
import { attachLimiter, createLimiter, manualClock, takeAll, waitAll } from '../../src/index.js';
import { ALGORITHMS, modelOf, optionsOf } from '../support/algorithms.js';
import { times, watcher } from './support.js';

function limiters(...all) {
  const clock = manualClock();
  return { clock, made: all.map((options) => createLimiter({ ...options, clock })), ...watcher(clock) };
}

const SECOND = { name: 'second', rate: 10, burst: 10 };
const MINUTE = { name: 'minute', rate: 100, per: '1m', burst: 100 };

describe('takeAll', () => {
  test.each([
    [SECOND, MINUTE],
    [MINUTE, SECOND],
  ])('of 50 calls, 10 pass and the minute keeps 90', (...both) => {
    const { made } = limiters(...both);
    const decisions = times(50, () => takeAll(made.map((limiter) => [limiter, 'k'])));
    const [second, minute] = both[0] === SECOND ? made : made.toReversed();
    expect(decisions.filter(({ allowed }) => allowed)).toHaveLength(10);
    expect([decisions[0], decisions[49]]).toMatchObject([
      { name: 'second', remaining: 9 },
      { name: 'second', retryAfterMs: 100 },
    ]);
    expect(minute.peek('k').remaining).toBe(90);
    expect([second.stats(), minute.stats()]).toMatchObject([
      { allowed: 10, denied: 40 },
      { allowed: 10, denied: 0 },
    ]);
  });

  test('a refusal has the longest retry', () => {
    const { made } = limiters(SECOND, MINUTE);
    const entries = [
      [made[0], 'k', 10],
      [made[1], undefined, 100],
    ];
    takeAll(entries);
    expect(takeAll(entries)).toMatchObject({ name: 'minute', retryAfterMs: 60_000 });
  });

  test('two entries for one key are one cost', () => {
    const [limiter] = limiters(SECOND).made;
    expect(
      takeAll([
        [limiter, 'k', 6],
        [limiter, 'k', 6],
      ]),
    ).toMatchObject({ reason: 'cost', remaining: 10 });
    expect(
      takeAll([
        [limiter, 'k', 6],
        [limiter, 'j', 6],
        [limiter, 'k', 3],
      ]).remaining,
    ).toBe(1);
  });

  /** Runs `meanwhile` after the first limit has been charged and before the second is. */
  function raced(first, meanwhile) {
    const { made, clock } = limiters(first, { rate: 0, burst: 1 });
    const { gate } = made[1];
    const take = gate.take.bind(gate);
    vi.spyOn(gate, 'take').mockImplementationOnce((...args) => {
      made[1].charge('k', 1);
      meanwhile(made[0], clock);
      return take(...args);
    });
    expect(
      takeAll([
        [made[0], 'k', 4],
        [made[1], 'k'],
      ]).allowed,
    ).toBe(false);
    return made[0].peek('k', 0).remaining;
  }

  test.each(ALGORITHMS)('a %s gets its tokens back after a lost race, but none that are back already', (algorithm) => {
    const options = optionsOf(algorithm, 4, 1000);
    const drainAfter = (act) => (limiter, clock) => {
      act(limiter, clock);
      expect(limiter.allow('k', 4)).toBe(true);
    };
    expect(raced(options, () => {})).toBe(4);
    expect(
      raced(
        options,
        drainAfter((_, clock) => clock.advance(2000)),
      ),
    ).toBe(0);
    expect(
      raced(
        options,
        drainAfter((limiter) => limiter.reset('k')),
      ),
    ).toBe(0);
  });

  test('on the system clock too, a log gets back the very entry that it was charged', () => {
    const [log, other] = [optionsOf('sliding-log', 4, '1h'), { rate: 0, burst: 1 }].map(createLimiter);
    const take = other.gate.take.bind(other.gate);
    vi.spyOn(other.gate, 'take').mockImplementationOnce((...args) => other.allow('k') && take(...args));
    expect(takeAll([log, other].map((limiter) => [limiter, 'k'])).allowed).toBe(false);
    expect(log.peek('k').remaining).toBe(4);
  });

  test('of a bucket that has partly refilled, the rest goes back', () => {
    const meanwhile = (limiter, clock) => {
      clock.advance(250);
      limiter.allow('k');
    };
    expect(raced({ rate: 4, burst: 4 }, meanwhile)).toBe(3);
  });

  test('after a lost race for the last of three, both others get their tokens back', async () => {
    const { made } = limiters(SECOND, MINUTE, { name: 'last', rate: 0, burst: 2 });
    const entries = made.map((limiter) => [limiter, 'k', 2]);
    const last = made[2];
    const spend = last.gate.spend.bind(last.gate);
    const spy = vi.spyOn(last.gate, 'spend');
    const loseRace = () => {
      last.reset('k');
      spy.mockImplementationOnce((...args) => last.allow('k') && spend(...args));
    };
    loseRace();
    expect(takeAll(entries)).toMatchObject({ allowed: false, name: 'last' });
    loseRace();
    await expect(waitAll(entries)).rejects.toMatchObject({ code: 'TOKENWELL_IMPOSSIBLE' });
    expect(made.map((limiter) => limiter.peek('k').remaining)).toEqual([10, 100, 1]);
    expect(made.map((limiter) => limiter.stats().denied)).toEqual([0, 0, 2]);
  });

  test.each([
    ['has been drained', (other) => other.allow('k', 8)],
    ['is blocked', (other) => other.block('k', '1h')],
    ['has a lower burst', (other) => other.update({ burst: 2 })],
    ['is asked under a smaller plan', () => {}, { rate: 10, burst: 2 }],
  ])('the first limit is not touched if the second %s', async (_, change, plan) => {
    const [first, second] = limiters(MINUTE, SECOND).made;
    const entries = [[first], [plan ? second.withLimit(plan) : second, 'k', 2]];
    second.allow('k');
    change(attachLimiter(second.handle));
    const spend = vi.spyOn(first.gate, 'spend');
    const waited = waitAll(entries, { timeout: 0 });
    expect(takeAll(entries)).toMatchObject({ allowed: false, name: 'second' });
    await expect(waited).rejects.toMatchObject({ code: 'TOKENWELL_TIMEOUT' });
    expect(spend).not.toHaveBeenCalled();
  });

  test('tokens that have refilled since the last call on the second limit are found', () => {
    const { made, clock } = limiters(MINUTE, SECOND);
    const entries = made.map((limiter) => [limiter, 'k', 10]);
    const allowedAfter = (ms) => {
      clock.advance(ms);
      return takeAll(entries).allowed;
    };
    expect([0, 999, 1].map(allowedAfter)).toEqual([true, false, true]);
  });

  const [limiter] = limiters(SECOND).made;
  test.each([
    ['no array', limiter, /^entries must be an array/],
    ['no entries', [], /^entries must have 1 to 100/],
    ['a bare limiter', [[limiter, 'k'], limiter], /^entries\[1\] must be \[limiter, key, cost\]/],
    ['a handle', [[limiter, 'k'], [limiter.handle]], /^entries\[1\]\[0\] must be a limiter/],
    [
      'a bad key',
      [
        [limiter, 'k'],
        [limiter, 5],
      ],
      /^key must be/,
    ],
    [
      'a bad cost',
      [
        [limiter, 'k'],
        [limiter, 'j', -1],
      ],
      /^cost must be/,
    ],
    [
      'one key on two plans',
      [
        [limiter, 'k'],
        [limiter.withLimit({ rate: 1, burst: 1 }), 'k'],
      ],
      /one plan at a time/,
    ],
  ])('%s is refused, and nothing is taken', async (_, entries, message) => {
    expect(() => takeAll(entries)).toThrow(message);
    await expect(waitAll(entries)).rejects.toThrow(message);
    expect(limiter.peek('k').remaining).toBe(10);
  });
});

describe('waitAll', () => {
  const REQUESTS = { rate: 2, burst: 2 };
  const TOKENS = { rate: 100, burst: 100 };

  test('calls go in order, each when both limits allow it', async () => {
    const {
      made: [requests, tokens],
      watch,
      run,
    } = limiters(REQUESTS, TOKENS);
    for (const cost of [10, 10, 10, 100, 90, 1, 1]) watch(waitAll([[requests], [tokens, undefined, cost]]));
    expect(await run(3000, 10)).toEqual([0, 0, 500, 1000, 1900, 2000, 2500]);
    expect([requests.stats().allowed, tokens.stats().allowed]).toEqual([7, 7]);
  });

  test('one step of the clock serves all that fall due within it', async () => {
    const { made, watch, run } = limiters({ rate: 10, burst: 1 }, TOKENS);
    times(12, () => watch(waitAll(made.map((limiter) => [limiter]))));
    expect((await run(1000, 1000)).filter((ms) => ms !== undefined)).toHaveLength(11);
    await run(100);
  });

  test("one user's long wait does not hold up the limit that all share", async () => {
    const {
      made: [users, global],
      watch,
      run,
    } = limiters({ rate: 1, per: '10s', burst: 1 }, { rate: 1, burst: 1 });
    for (const user of ['a', 'a', 'b', 'c']) watch(waitAll([[users, user], [global]]));
    expect(await run(10_000, 500)).toEqual([0, 10_000, 1000, 2000]);
  });

  test('it is not starved by a stream of plain waiters', async () => {
    const {
      made: [requests, tokens],
      watch,
      run,
    } = limiters(REQUESTS, TOKENS);
    tokens.allow(undefined, 100);
    watch(tokens.wait(undefined, 50));
    watch(waitAll([[requests], [tokens, undefined, 100]]));
    watch(tokens.wait(undefined, 50));
    expect(await run(2000)).toEqual([500, 1500, 2000]);
  });

  test.each(ALGORITHMS)(
    'with a queue on each of its limits, one of them a %s, it passes and burns little',
    async (algorithm) => {
      const other = { ...optionsOf(algorithm, 5, 500), ...(algorithm === 'leaky-bucket' && { burst: 50 }) };
      const { made, clock, run } = limiters({ rate: 10, burst: 1 }, other);
      const passed = [[], [], []];
      const controller = new AbortController();
      const { signal } = controller;
      const repeat = async (call, list) => {
        while (
          await call().then(
            () => true,
            () => false,
          )
        )
          list.push(clock.now());
      };
      for (const thread of [0, 0, 0, 1, 1, 1]) repeat(() => made[thread].wait('k', 1, { signal }), passed[thread]);
      repeat(
        () =>
          waitAll(
            made.map((limiter) => [limiter, 'k']),
            { signal },
          ),
        passed[2],
      );
      await run(30_000, 25);
      controller.abort();
      expect(passed[2].length).toBeGreaterThan(20);
      for (const [i, options] of [{ rate: 10, burst: 1 }, other].entries()) {
        const all = [...passed[i], ...passed[2]].sort((a, b) => a - b);
        const model = modelOf(options);
        for (const ms of all) {
          model.advance(ms - model.now);
          expect(model.allow('k'), `limit ${i} at ${ms} ms`).toBe(true);
        }
        expect(all.length).toBeGreaterThan(200);
      }
    },
  );

  test("a user's own wait, or a block that lengthens it, does not hold up those who share its other limit", async () => {
    const {
      made: [global, users, routes],
      watch,
      run,
    } = limiters({ rate: 100, burst: 1 }, { rate: 2, burst: 1 }, TOKENS);
    const call = (user, route) => watch(waitAll([[global], [users, user], [routes, route]]));
    global.allow();
    for (const route of ['a', 'b', 'c']) call('m', route);
    for (const user of ['bob', 'carol']) call(user, 'a');
    await run(20, 10);
    users.block('m', 5000);
    expect(await run(6000, 10)).toEqual([10, 5020, 5520, 20, 30]);
  });

  test('calls that booked ahead keep their order when another limit stops them', async () => {
    const [tight, other] = [
      { rate: 1000, burst: 1 },
      { rate: 1, burst: 1e6 },
    ].map(createLimiter);
    const order = [];
    const note = (i) => order.push(i) === 50 && other.block(undefined, 30);
    await Promise.all(times(200, (i) => waitAll([[tight], [other]]).then(() => note(i))));
    expect(order).toEqual(times(200, (i) => i));
  });

  test('two calls that other limits refuse do not hand a sliding window back and forth for ever', async () => {
    const shapes = [
      optionsOf('sliding-window', 10, 1000),
      { rate: 1, per: 310, burst: 1 },
      { rate: 1, per: 200, burst: 1 },
    ];
    const {
      made: [window, x, y],
      watch,
      run,
    } = limiters(...shapes);
    window.allow('k', 10);
    await run(1003, 1003);
    x.allow();
    watch(waitAll([[window, 'k', 3], [x]]));
    watch(waitAll([[window, 'k', 4], [y]]));
    await run(327, 327);
    x.allow();
    await run(55, 55);
    y.allow();
    expect(await run(1000, 1000)).toEqual([2385, 2385]);
  });

  test('a newcomer is judged by the limit as it is now, and in one line however it lists its limits', async () => {
    const { made, watch, run } = limiters({ rate: 1, per: '1h', burst: 1 }, MINUTE);
    const entries = made.map((limiter) => [limiter]);
    times(2, () => watch(waitAll(entries)));
    made[0].update({ rate: 10, per: '1s' });
    watch(waitAll(entries, { timeout: 5000 }));
    watch(waitAll(entries.toReversed()));
    expect(await run(300)).toEqual([0, 100, 200, 300]);
  });

  test('tokens that came while another limit refused go back', async () => {
    const {
      made: [first, second],
      watch,
      run,
      ends,
    } = limiters({ rate: 1, burst: 2 }, { rate: 1, burst: 1 });
    first.allow('k', 2);
    watch(
      waitAll([
        [first, 'k'],
        [second, 'k'],
      ]),
    );
    second.block('k', 5000);
    await run(1000);
    expect([ends, first.peek('k').remaining]).toEqual([[undefined], 1]);
    expect(await run(4000)).toEqual([5000]);
  });

  test('a timeout rejects at once, an abort lets the next move up, and neither costs anything', async () => {
    const { made, watch, run } = limiters({ rate: 1, burst: 1 }, MINUTE);
    const entries = made.map((limiter) => [limiter, 'k']);
    const controller = new AbortController();
    for (const options of [{}, { timeout: 999 }, { signal: controller.signal }, { timeout: 1500 }, { timeout: 2000 }])
      watch(waitAll(entries, options));
    watch(waitAll([[made[0], 'k', 2], entries[1]]));
    expect(await run(0)).toEqual([0, 'TIMEOUT', undefined, 'TIMEOUT', undefined, 'IMPOSSIBLE']);
    controller.abort();
    expect(made[1].peek('k').remaining).toBe(99);
    expect(await run(1000)).toEqual([0, 'TIMEOUT', 'AbortError', 'TIMEOUT', 1000, 'IMPOSSIBLE']);
  });

  test('a call behind one that is held up rejects at its deadline, and the queue is bounded', async () => {
    const { made, watch, run } = limiters({ rate: 1, burst: 1, maxWaiters: 2 });
    for (const options of [{}, {}, { timeout: 2000 }, {}]) watch(waitAll([[made[0]]], options));
    made[0].block(undefined, 5000);
    expect(await run(2050)).toEqual([0, undefined, 'TIMEOUT', 'QUEUE_FULL']);
    expect((await run(3000))[1]).toBe(5000);
  });

  test('20,000 calls that can all go at once do not overflow the stack', async () => {
    const { made, clock } = limiters({ rate: 1, burst: 1e6 });
    made[0].block(undefined, 10);
    const all = Promise.all(times(20_000, () => waitAll([[made[0]]])));
    clock.advance(10);
    expect(await all).toHaveLength(20_000);
  });
});

test('a call that is turned away from behind others counts against the limit that is short', async () => {
  for (let round = 0; round < 10; round++) {
    const clock = manualClock();
    const [short, ample] = [1, 9].map((burst) => createLimiter({ name: `of ${burst}`, rate: 1, burst, clock }));
    const calls = Promise.allSettled([0, 1, 2].map(() => waitAll([[short], [ample]], { timeout: 1500 })));
    clock.advance(1000);
    await calls;
    expect([short.stats().denied, ample.stats().denied]).toEqual([1, 0]);
  }
});
