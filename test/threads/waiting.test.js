import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { createLimiter, manualClock } from 'tokenwell';
import { describe, expect, onTestFinished, test } from 'vitest';
import { runNode } from '../fleet/support/fleets.js';
import { ALGORITHMS, optionsOf } from '../support/algorithms.js';
import { sum } from '../support/limiters.js';
import { until } from '../support/servers.js';
import { times } from '../waiting/support.js';
import { runAll, start } from './workers.js';

/** A drained limiter, and workers that wait on it. `ended` has what they have reported, in order. */
async function waitingRoom(options, threads) {
  const clock = manualClock();
  const limiter = createLimiter({ ...options, clock });
  limiter.takeUpTo('k', options.algorithm === 'leaky-bucket' ? 1 : 1000);
  const workers = times(threads, () => start('waiter', { handle: limiter.handle }));
  onTestFinished(() => Promise.all(workers.map((worker) => worker.terminate())));
  await Promise.all(workers.map((worker) => once(worker, 'message')));
  const ended = [];
  for (const worker of workers) worker.on('message', (id) => ended.push(id));
  const join = async (thread, message) => {
    const { resetMs } = limiter.peek('k');
    workers[thread].postMessage({ verb: 'wait', cost: 1, timeout: '1y', ...message });
    await until(() => limiter.peek('k').resetMs > resetMs);
  };
  /** These end, and then no others. */
  const expectEnded = async (...ids) => {
    await until(() => ended.length >= ids.length);
    await sleep(20);
    expect(ended.splice(0).sort()).toEqual(ids);
  };
  return { clock, limiter, workers, join, expectEnded };
}

test('waiters of all threads are served in the order that they came, and a terminated one only burns its tokens', async () => {
  const { clock, join, expectEnded, workers } = await waitingRoom({ rate: 1, burst: 10 }, 4);
  await join(0, { id: 'large', cost: 10 });
  await join(1, { id: 'small' });
  await join(2, { id: 'dead' });
  await join(3, { id: 'blocking', verb: 'waitSync' });
  await join(0, { id: 'last' });
  await workers[2].terminate();
  for (const [ms, ...ids] of [[9999], [1, 'large'], [1000, 'small'], [1000], [1000, 'blocking'], [1000, 'last']]) {
    clock.advance(ms);
    await expectEnded(...ids);
  }
});

describe.each(['wait', 'waitSync'])('%s in another thread', (verb) => {
  test('follows an update, a refund and a block, in order', async () => {
    const { clock, limiter, join, expectEnded } = await waitingRoom({ rate: 1, per: '1h', burst: 1 }, 4);
    for (const id of [0, 1, 2, 3]) await join(id, { id, verb, timeout: id === 3 ? '4h' : '1y' });
    limiter.refund('k', 1);
    await expectEnded(0);
    limiter.block('k', '4h');
    await expectEnded('TOKENWELL_TIMEOUT');
    limiter.update({ per: '1s' });
    for (const [ms, ...ids] of [[4 * 3_600_000 - 1], [1, 1], [999], [1, 2]]) {
      clock.advance(ms);
      await expectEnded(...ids);
    }
  });

  test.each(ALGORITHMS)('starts again on a %s that is reset', async (algorithm) => {
    const options = { ...optionsOf(algorithm, 1, '1h'), ...(algorithm === 'leaky-bucket' && { burst: 3 }) };
    const { clock, limiter, join, expectEnded } = await waitingRoom(options, 2);
    for (const thread of [0, 1]) await join(thread, { id: 'one', verb });
    limiter.reset('k');
    await expectEnded('one');
    await until(() => limiter.peek('k').retryAfterMs > (algorithm === 'sliding-window' ? 7.2e6 : 3.6e6));
    clock.advance('2h');
    await expectEnded('one');
  });
});

test("an update charges no thread's waiter in a sliding window twice", async () => {
  const { clock, limiter, join, expectEnded, workers } = await waitingRoom(optionsOf('sliding-window', 100, 1000), 2);
  clock.advance(1000);
  await join(0, { id: 'first', cost: 10 });
  workers[1].postMessage({ verb: 'wait', id: 'second', cost: 40 });
  await until(() => limiter.peek('k').retryAfterMs === 510);
  limiter.update({ limit: 100 });
  await sleep(100);
  clock.advance(500);
  await expectEnded('first', 'second');
  expect(limiter.peek('k').retryAfterMs).toBe(10);
});

/** Plays matches until the threads have lost enough races to each other. */
async function raceTo(verb, makeLimiters, tries, check) {
  let lostRaces = 0;
  for (let match = 0; match < 50 && lostRaces < 20; match++) {
    const rounds = times(20, makeLimiters);
    const handles = rounds.map((limiters) => limiters.map(({ handle }) => handle));
    const gate = new Int32Array(new SharedArrayBuffer(8));
    const all = await runAll(3, 'raceTo', { handles, verb, tries, gate, threads: 3 });
    for (const [round, limiters] of rounds.entries())
      check(
        all.flatMap(({ results }) => results[round]),
        limiters,
      );
    lostRaces += sum(all.map((each) => each.lostRaces));
  }
  expect(lostRaces).toBeGreaterThanOrEqual(20);
}

test.each(ALGORITHMS)('racing reservations on a %s get the times that one thread would', (algorithm) => {
  const options = { ...optionsOf(algorithm, 5, 1000), ...(algorithm === 'leaky-bucket' && { burst: 1000 }) };
  const make = () => [createLimiter({ ...options, clock: manualClock() })];
  const [alone] = make();
  const expected = times(600, () => alone.reserve('k').delayMs);
  return raceTo('reserve', make, 200, (delays) => expect(delays.sort((a, b) => a - b)).toEqual(expected));
});

test('racing calls of takeAll pass exactly the tighter limit, and charge the other no more', () => {
  const limits = [{ rate: 1, burst: 1000 }, optionsOf('fixed-window', 300, 1000), { rate: 1, burst: 2000 }];
  const make = () => limits.map((options) => createLimiter({ ...options, clock: manualClock() }));
  return raceTo('takeAll', make, 200, (passed, limiters) => {
    expect(sum(passed)).toBe(300);
    expect(limiters.map((limiter) => limiter.peek('k').remaining)).toEqual([700, 0, 1700]);
  });
});

const script = (text) =>
  runNode(['--input-type=module', '-e', `import { createLimiter, waitAll } from 'tokenwell';\n${text}`]);

test.each([
  ['await limiter.wait()'],
  ['await waitAll([[limiter]])'],
  ["limiter.waitSync(undefined, 1, { timeout: '5s' })"],
])('a script whose last act is `%s`, for a token due in 200 ms, goes on and then exits', async (line) => {
  const printed = await script(`
    const limiter = createLimiter({ rate: 5, burst: 1 });
    const start = performance.now();
    limiter.allow();
    ${line};
    console.log(performance.now() - start >= 200);`);
  expect(printed).toBe('true');
});

test('a wait of 73 days sets off no timer warning, and once it is aborted the process exits', async () => {
  const printed = await script(`
    const limiter = createLimiter({ rate: 5, per: '365d', burst: 1 });
    limiter.allow();
    await limiter.wait(undefined, 1, { signal: AbortSignal.timeout(50) }).catch(({ name }) => console.log(name));`);
  expect(printed).toBe('TimeoutError');
});

test('limiters that have been waited on are collected', async () => {
  const printed = await runNode([
    '--expose-gc',
    '--input-type=module',
    '-e',
    `import { createLimiter, manualClock } from 'tokenwell';
    import { setTimeout as sleep } from 'node:timers/promises';
    async function use(clock) {
      const limiter = createLimiter({ rate: 200, burst: 1, initial: 0, clock });
      const waiting = limiter.wait('k');
      await sleep(1);
      clock?.advance(5);
      await waiting;
      return [limiter.handle.control, clock?.buffer ?? {}].map((buffer) => new WeakRef(buffer));
    }
    const references = [...(await use()), ...(await use(manualClock()))];
    for (let i = 0; i < 100 && references.some((each) => each.deref()); i++) await sleep(10).then(() => gc());
    console.log(references.filter((each) => each.deref()).length);`,
  ]);
  expect(printed).toBe('0');
});
