import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { keysFrom } from '../support/limiters.js';
import { FaultyProxy } from '../support/proxy.js';
import { freePort, Server, startRedis, until } from '../support/servers.js';
import { HOT, inTurn, passed, rush, slow, stockUp } from './support/calls.js';
import { forTest, join, quotasOn, runScript, stall } from './support/fleets.js';

const isExact = async (quota) => !(await quota.peek('probe')).degraded;
/** Every node has had a heartbeat by then. */
const counted = () => sleep(900);

async function declare(options, fleetOptions) {
  const server = await forTest(startRedis());
  const fleet = await join({ redis: server.url, ...fleetOptions });
  return { server, fleet, quota: fleet.quota({ name: 'api', ...options }) };
}

test.each([false, true])('Redis starts 2 s after the application (thread: %s)', async (thread) => {
  const server = await forTest(new Server(await freePort()));
  const fleets = await Promise.all([1, 2].map(() => join({ redis: server.url, nodes: 2, thread })));
  expect(fleets[0].outage.message).toMatch(/ECONNREFUSED/);
  const quotas = fleets.map((fleet) => fleet.quota({ name: 'api', ...slow(10) }));
  const early = await rush(quotas[0], 20, 'k');
  expect([passed(early), early.every(({ degraded }) => degraded)]).toEqual([5, true]);
  await sleep(2000);
  const recovered = once(fleets[0], 'recovery');
  await server.start();
  for (const quota of quotas) await until(() => isExact(quota), 5000);
  expect(passed(await rush(quotas, 40, 'j'))).toBe(10);
  await recovered;
  expect(fleets[0].outage).toBeUndefined();
});

test('an outage from the start is announced to a listener added after connect', async () => {
  const fleet = await join({ redis: `redis://:secret@127.0.0.1:${await freePort()}` });
  const [error] = await once(fleet, 'outage');
  expect(error.message).toMatch(/ECONNREFUSED/);
  expect(error.stack).not.toMatch(/secret/);
});

test.each([
  ['share', { allowed: true, reason: 'ok', remaining: 4 }],
  ['allow', { allowed: true, reason: 'ok', remaining: 5 }],
  ['deny', { allowed: false, reason: 'outage', remaining: 0, retryAfterMs: 1000 }],
])("with Redis frozen, '%s' answers within 150 ms, and exact limiting returns", async (onOutage, expected) => {
  const { server, fleet, quota } = await declare({ ...slow(5), onOutage });
  const events = [];
  for (const name of ['outage', 'recovery']) fleet.on(name, () => events.push(name));
  server.freeze();
  const startMs = performance.now();
  expect(await quota.take('k')).toMatchObject({ ...expected, limit: 5, degraded: true });
  expect(performance.now() - startMs).toBeGreaterThanOrEqual(99);
  expect(performance.now() - startMs).toBeLessThan(150);
  expect(await quota.take('k', 6)).toMatchObject({ reason: 'cost', degraded: true });
  expect(passed(await inTurn(quota, 20, 'j'))).toBe({ share: 5, allow: 20, deny: 0 }[onOutage]);
  expect(quota.stats().degraded).toBe(22);
  await sleep(1000);
  server.thaw();
  await until(() => events.length === 2, 5000);
  expect(events).toEqual(['outage', 'recovery']);
  expect(passed(await inTurn(quota, 20, 'new'))).toBe(5);
});

test('the breaker opens after the failures given, and tries again after the time given', async () => {
  const { server, quota } = await declare(slow(10), { breaker: { failures: 2, retryAfter: '1.5s' } });
  await quota.take('warm');
  server.freeze();
  await inTurn(quota, 6, 'k');
  server.thaw();
  await sleep(1000);
  expect(await isExact(quota)).toBe(false);
  await until(() => isExact(quota), 2000);
  // Only the calls made before it opened reached Redis.
  expect(await quota.peek('k')).toMatchObject({ remaining: 8 });
});

test("one quota's short timeout does not open another's breaker", async () => {
  const proxy = await forTest(FaultyProxy.start(await forTest(startRedis())));
  const fleet = await join({ redis: proxy.url });
  const [hasty, patient] = [10, 1000].map((redisTimeout) =>
    fleet.quota({ name: `${redisTimeout}`, ...slow(9), redisTimeout }),
  );
  proxy.delayMs = 60;
  expect((await inTurn(hasty, 5, 'k')).every(({ degraded }) => degraded)).toBe(true);
  expect(await patient.take('k')).toMatchObject({ allowed: true, degraded: false });
});

test('shares follow the nodes that declare the quota, and hold at least one token', async () => {
  const server = await forTest(startRedis());
  const fleets = await Promise.all([1, 2, 3, 4].map(() => join({ redis: server.url, nodes: 50 })));
  const quotas = fleets.slice(1).map((fleet) => fleet.quota({ name: 'api', rate: 30, per: '1h', burst: 30 }));
  await counted();
  await server.kill();
  for (const quota of quotas) {
    const decisions = await inTurn(quota, 30, 'k');
    expect(passed(decisions)).toBe(10);
    expect(decisions.at(-1)).toMatchObject({ reason: 'limit', limit: 30, retryAfterMs: expect.closeTo(360_000, -4) });
    expect(passed(await rush(quota.withLimit(slow(2)), 5, 'j'))).toBe(1);
    expect(await quota.take('large', 11)).toMatchObject({ reason: 'outage', retryAfterMs: 1000 });
  }
});

test('nodes that lose Redis just after they start together believe the size that they were given', async () => {
  const server = await forTest(startRedis());
  const quotas = await quotasOn(4, { redis: server.url, nodes: 4 }, slow(100));
  await sleep(20);
  await server.kill();
  expect(passed(await rush(quotas, 400, 'k'))).toBe(100);
});

test('on a steadily busy loop, the rule answers a few turns after the timeout', async () => {
  const { server, quota } = await declare(slow(5));
  server.freeze();
  let turns = 0;
  const stalling = setInterval(() => {
    turns++;
    stall(50);
  }, 1);
  expect(await quota.take('k').finally(() => clearInterval(stalling))).toMatchObject({ degraded: true });
  // Two turns of timeout, a stall of up to two, as Node may run the interval twice between our ticks, and the ends.
  expect(turns).toBeLessThanOrEqual(7);
});

test("a fault of one quota's keys does not hold the breaker open for the others", async () => {
  const { server, fleet, quota } = await declare(slow(5));
  const denied = fleet.quota({ name: 'denied', ...slow(5) });
  await server.call('acl', 'setuser', 'default', 'resetkeys', '~tokenwell:v1:api:*', '~tokenwell:v1:fleet');
  expect((await inTurn(denied, 5, 'k')).every(({ degraded }) => degraded)).toBe(true);
  await until(() => isExact(quota), 5000);
});

test('a flapping connection refills no share, even when Redis comes back empty', async () => {
  const server = await forTest(startRedis());
  const quotas = await quotasOn(3, { redis: server.url }, slow(30));
  await counted();
  const admitted = [];
  for (let flap = 0; flap < 3; flap++) {
    await server.kill();
    admitted.push(passed(await rush(quotas, 90, 'k')));
    await server.start();
    await until(() => isExact(quotas[0]));
  }
  expect(admitted).toEqual([30, 0, 0]);
});

test.each(['share', 'allow'])("known blocks stay under '%s', and lifted ones do not", async (onOutage) => {
  const server = await forTest(startRedis());
  const [here, there] = await quotasOn(2, { redis: server.url }, { ...slow(10), onOutage });
  for (const key of ['k', 'lifted']) {
    await there.block(key, '1h');
    await here.take(key);
  }
  await here.reset('lifted');
  await server.kill();
  await sleep(1000);
  for (const quota of [here, there]) expect(await quota.take('k')).toMatchObject({ reason: 'blocked', degraded: true });
  expect(await here.take('lifted')).toMatchObject({ allowed: true, degraded: true });
});

test('changes reject, the override in force stays, and allowLocal has only its stock', async () => {
  const { server, quota } = await declare({ ...HOT, onOutage: 'allow' });
  await quota.override({ burst: 1000 });
  await stockUp(quota, 'k');
  await server.kill();
  const changes = [
    quota.refund('k', 1),
    quota.charge('k', 1),
    quota.block('k', 1),
    quota.reset('k'),
    quota.clearOverride(),
  ];
  const results = await Promise.allSettled(changes);
  expect(results.map(({ reason }) => reason.code)).toEqual(Array(5).fill('TOKENWELL_UNCONFIRMED'));
  await sleep(300);
  expect(quota.policy).toMatchObject({ burst: 1000, source: 'override' });
  expect(quota.allowLocal('k')).toBe(false);
});

test('a reply that was lost is never taken for the next call', async () => {
  const proxy = await forTest(FaultyProxy.start(await forTest(startRedis())));
  const quota = (await join({ redis: proxy.url })).quota({ name: 'api', ...slow(1), onOutage: 'deny', lease: 0 });
  await quota.take('drained');
  proxy.swallows = true;
  await quota.take('lost');
  proxy.swallows = false;
  const [drained] = await Promise.all([quota.take('drained'), sleep(5).then(() => quota.take('full'))]);
  expect(drained.allowed).toBe(false);
  await until(() => isExact(quota), 5000);
  expect(await quota.take('drained')).toMatchObject({ reason: 'limit', degraded: false });
});

test('a caller that never yields still sees Redis return', async () => {
  const { server, quota } = await declare(HOT);
  await server.kill();
  const started = sleep(300).then(() => server.start());
  let degraded = 0;
  while ((await quota.take('k')).degraded) degraded++;
  await started;
  expect(degraded).toBeGreaterThan(3);
});

test("a node's own flood of keys is no outage, and what it cannot ask in time is refused", async () => {
  const { server, fleet, quota } = await declare({ ...slow(1), onOutage: 'allow', redisTimeout: 150 });
  const decisions = await Promise.all(keysFrom('k', 300_000).map((key) => quota.take(key)));
  expect(fleet.outage).toBeUndefined();
  expect(new Set(decisions.filter(({ degraded }) => degraded).map(({ reason }) => reason))).toEqual(
    new Set(['capacity']),
  );
  // A token that came too late is burnt only if giving it back was crowded out too.
  expect(decisions.filter(({ reason }) => reason === 'limit').length).toBeLessThan(100);
  expect(passed(decisions)).toBeGreaterThan(4000);
  expect(passed(decisions)).toBeLessThanOrEqual(await server.call('dbsize'));
});

test.each(['with Redis frozen', 'with Redis up'])('memory stays bounded in a flood of keys %s', async (state) => {
  const server = await forTest(startRedis());
  if (state.endsWith('frozen')) server.freeze();
  const printed = await runScript(
    `const fleet = await connect({ redis: '${server.url}' });
    const quota = fleet.quota({ name: 'api', rate: 1000, burst: 1000, maxKeys: 10_000, onOutage: 'share' });
    let next = 0;
    async function flood() {
      for (let round = 0; round < 100; round++) {
        await Promise.all(Array.from({ length: 1000 }, () => (quota.allowLocal('l' + next), quota.take('k' + next++, 400))));
      }
      gc();
      return process.memoryUsage().heapUsed;
    }
    const first = await flood();
    await flood();
    console.log(((await flood()) - first) / 1e6, quota.stats().allowed);`,
    ['--expose-gc'],
  );
  const [grownMb, allowed] = printed.split(' ').map(Number);
  expect(grownMb).toBeLessThan(4);
  expect(allowed).toBeGreaterThan(250_000);
});
