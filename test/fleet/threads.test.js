import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Piscina } from 'piscina';
import { manualClock } from 'tokenwell';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { sum } from '../support/limiters.js';
import { FaultyProxy } from '../support/proxy.js';
import { freePort, startRedis, until } from '../support/servers.js';
import { HOT, passed, rush, slow } from './support/calls.js';
import { forTest, join, newPrefix, runNode, runScript, stall, supportFile } from './support/fleets.js';

const server = await startRedis();
afterAll(() => server.stop());

function startPool(threads) {
  const pool = new Piscina({ filename: supportFile('jobs.js'), minThreads: threads, maxThreads: threads });
  onTestFinished(() => pool.destroy());
  const run = (name, task) => pool.run(task, { name });
  return { run, onAll: (name, task) => Promise.all(Array.from({ length: threads }, () => run(name, task))) };
}

async function declare(options, fleetOptions = { redis: server.url }) {
  const fleet = await join({ prefix: newPrefix(), ...fleetOptions });
  const quota = fleet.quota({ name: 'api', ...options });
  return { fleet, quota, handle: quota.handle };
}

const sharedWords = (length) => new Int32Array(new SharedArrayBuffer(4 * length));

describe.each([false, true])('piscina workers (thread: %s)', (thread) => {
  const patient = (options) => declare({ ...options, redisTimeout: '5s' }, { redis: server.url, thread });

  test('share one burst exactly, with weighted costs', async () => {
    const { quota, handle } = await patient(slow(1000));
    expect(sum(await startPool(4).onAll('take', { handle, calls: 200, key: 'k', cost: 3 }))).toBe(333);
    expect(quota.stats()).toMatchObject({ allowed: 333, denied: 467, degraded: 0 });
  });

  test('have every verb', async () => {
    const { quota, handle } = await patient(slow(10));
    const { run } = startPool(1);
    const call = (verb, ...args) => run('call', { handle, verb, args });
    await call('charge', 'k', 7);
    await call('refund', 'k', 2);
    await call('override', { burst: 20 });
    expect(quota.policy).toMatchObject({ burst: 20, source: 'override' });
    expect(await call('peek', 'k')).toMatchObject({ remaining: 15 });
    await call('block', 'k', '1h');
    expect(await quota.take('k')).toMatchObject({ reason: 'blocked' });
    await call('reset', 'k');
    await call('clearOverride');
    expect(await quota.take('k')).toMatchObject({ remaining: 9 });
  });

  test('get through with changes that nobody awaits', async () => {
    const { quota, handle } = await patient(slow(100));
    const { run } = startPool(1);
    for (let task = 0; task < 50; task++) await run('chargeAndForget', { handle });
    await until(async () => (await quota.peek('k')).remaining === 50);
  });
});

test('threads that never yield race for stock, and spend each token once', async () => {
  const burst = 2_000_000;
  const { quota, handle } = await declare({ rate: 1e7, burst }, { memory: true, clock: manualClock() });
  const { onAll } = startPool(3);
  const admitted = await onAll('spin', { handle, total: sharedWords(1), wanted: burst, forMs: 30_000 });
  expect(sum(admitted)).toBe(burst);
  expect(admitted.filter((count) => count > 0).length).toBeGreaterThan(1);
  expect(sum(await onAll('spin', { handle, total: sharedWords(1), wanted: 1, forMs: 100 }))).toBe(0);
  expect(await quota.peek('k')).toMatchObject({ remaining: 0 });
});

describe('while the main thread is stalled', () => {
  async function takeInWorker(handle) {
    const gate = sharedWords(2);
    const decision = startPool(1).run('takeWhenStalled', { handle, gate });
    await until(() => Atomics.load(gate, 0) === 1);
    Atomics.store(gate, 0, 2);
    Atomics.notify(gate, 0);
    expect(Atomics.wait(gate, 1, 0, 10_000)).not.toBe('timed-out');
    return decision;
  }

  test.each(['allow', 'share'])("a worker is refused, not let in by '%s', and no token is burnt", async (onOutage) => {
    const { fleet, quota, handle } = await declare({ ...slow(5), onOutage });
    expect(await takeInWorker(handle)).toMatchObject({ allowed: false, reason: 'capacity', degraded: true });
    await sleep(50);
    expect(await quota.peek('k')).toMatchObject({ remaining: 5 });
    expect(fleet.outage).toBeUndefined();
  });

  test('tokens that were on their way to a worker go back', async () => {
    const slowLink = await forTest(FaultyProxy.start(server));
    const { quota, handle } = await declare(slow(5), { redis: slowLink.url });
    const pool = new Piscina({ filename: supportFile('jobs.js'), maxThreads: 1, atomics: 'disabled' });
    onTestFinished(() => pool.destroy());
    const take = (key) => pool.run({ handle, verb: 'take', args: [key, 2] }, { name: 'call' });
    await take('warm');
    slowLink.onCommand = (bytes) => {
      if (!bytes.includes(':tb:k')) return;
      slowLink.onCommand = undefined;
      stall(400);
    };
    expect(await take('k')).toMatchObject({ allowed: false, reason: 'capacity' });
    await sleep(100);
    expect(await quota.peek('k')).toMatchObject({ remaining: 5 });
  });

  test('a reconciler on its own thread goes on serving', async () => {
    const { handle } = await declare(slow(5), { redis: server.url, thread: true });
    expect(await takeInWorker(handle)).toMatchObject({ allowed: true, degraded: false });
  });
});

test('a worker gets the outage rule when Redis is frozen', async () => {
  const frozen = await forTest(startRedis());
  const { handle } = await declare(slow(5), { redis: frozen.url });
  const { run } = startPool(1);
  await run('take', { handle, calls: 1, key: 'warm' });
  frozen.freeze();
  expect(await run('take', { handle, calls: 9, key: 'k' })).toBe(5);
});

test('a worker is heard again after its idle channel was closed', async () => {
  const { handle } = await declare(slow(5));
  const { run } = startPool(1);
  expect(await run('take', { handle, calls: 2, key: 'k' })).toBe(2);
  await sleep(3500);
  expect(await run('take', { handle, calls: 9, key: 'k' })).toBe(3);
});

test("a reconciler's thread that dies is replaced", async () => {
  const spawned = once(process, 'worker');
  const { fleet, quota } = await declare({ ...slow(5), onOutage: 'allow' }, { redis: server.url, thread: true });
  await quota.charge('k', 2);
  const [worker] = await spawned;
  const [outage, recovery] = [once(fleet, 'outage'), once(fleet, 'recovery')];
  await worker.terminate();
  expect(await quota.take('k')).toMatchObject({ allowed: false, reason: 'capacity' });
  expect((await outage)[0].message).toMatch(/thread ended/);
  await recovery;
  // The new thread's first change must not pass for a resend of the old one's.
  await quota.charge('k', 1);
  expect(passed(await rush(quota, 9, 'k'))).toBe(2);
});

describe.each([false, true])('the end of a process (thread: %s)', (thread) => {
  const script = (redis, rest) =>
    runScript(`const fleet = await connect({ redis: '${redis}', thread: ${thread}, prefix: '${newPrefix()}' });
      const quota = fleet.quota({ name: 'api', rate: 1000, burst: 1000 });
      ${rest}`);
  const TAKE = 'quota.allowLocal(); quota.take().then(({ degraded }) => console.log(degraded));';

  test('a pending take keeps it alive, and a fleet that was never closed does not', async () => {
    expect(await script(server.url, TAKE)).toBe('false');
  });

  test('nor does one whose Redis is down, or frozen', async () => {
    expect(await script(`redis://127.0.0.1:${await freePort()}`, TAKE)).toBe('true');
    const frozen = await forTest(startRedis());
    const freeze = `process.kill(${frozen.child.pid}, 'SIGSTOP');`;
    expect(await script(frozen.url, freeze + TAKE)).toBe('true');
    expect(await script(frozen.url, `${TAKE} await fleet.close();`)).toBe('true');
  });

  test('close answers the calls made before it, and refuses those after', async () => {
    const { fleet, quota } = await declare(HOT, { redis: server.url, thread });
    await until(() => quota.allowLocal('stocked'));
    const before = rush(quota, 3, 'k');
    await Promise.all([fleet.close(), fleet.close()]);
    expect(passed(await before)).toBe(3);
    for (const call of [quota.take('stocked'), quota.reset('k')])
      await expect(call).rejects.toMatchObject({ code: 'TOKENWELL_CLOSED' });
    expect(quota.allowLocal('stocked')).toBe(false);
    expect(() => fleet.quota({ name: 'late', ...HOT })).toThrow(/closed/);
  });
});

test('cluster workers refuse until the primary serves, and then share its burst', async () => {
  expect(JSON.parse(await runNode([supportFile('cluster-late.js')]))).toEqual({
    before: { outage: 40 },
    after: { ok: 10, limit: 30 },
  });
});
