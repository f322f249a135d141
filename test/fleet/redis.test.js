// One Redis, and what can happen to its keys, scripts and replies.

import { once } from 'node:events';
import { connect as connectSocket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { DAY, keysFrom, sum } from '../support/limiters.js';
import { FaultyProxy } from '../support/proxy.js';
import { startRedis, until } from '../support/servers.js';
import { inTurn, passed, rush, slow, stockUp } from './support/calls.js';
import { forTest, join, newPrefix, quotasOn, runScript, stall } from './support/fleets.js';

const server = await startRedis();
afterAll(() => server.stop());

async function declare(options, redis = server.url) {
  const prefix = newPrefix();
  const fleet = await join({ redis, prefix });
  return { fleet, prefix, quota: fleet.quota({ name: 'api', ...options }), bucket: `${prefix}:v1:api:tb:k` };
}

function ownClient(url, options) {
  const client = new Redis(url, options).on('error', () => {});
  onTestFinished(() => client.disconnect());
  return client;
}

const doubles = (...numbers) => Buffer.from(Float64Array.from(numbers).buffer);

async function redisNowUs() {
  const [seconds, micros] = await server.call('time');
  return seconds * 1e6 + Number(micros);
}

test('SCRIPT FLUSH loses nothing', async () => {
  const { quota } = await declare(slow(10));
  await quota.take('k', 3);
  await server.call('script', 'flush');
  expect(await quota.take('k')).toMatchObject({ allowed: true, remaining: 6, degraded: false });
});

test('calls for many keys travel together', async () => {
  const { quota } = await declare(slow(1));
  const before = await server.scriptCalls();
  expect(passed(await Promise.all(keysFrom('k', 640).map((key) => quota.take(key))))).toBe(640);
  // Ten scripts of 64 keys, and any heartbeats.
  expect((await server.scriptCalls()) - before).toBeLessThan(20);
});

test('a refusal is cached', async () => {
  const { quota } = await declare(slow(1));
  expect(passed(await inTurn(quota, 1000, 'k'))).toBe(1);
  expect(quota.stats().waited).toBeLessThan(5);
});

test('ten nodes that leased and then idled admit one burst in a rush', async () => {
  const quotas = await quotasOn(10, { redis: server.url }, { rate: 100, burst: 100 });
  for (const quota of quotas) await stockUp(quota, 'k');
  await sleep(5000);
  const startMs = performance.now();
  const admitted = passed((await Promise.all(quotas.map((quota) => inTurn(quota, 50, 'k')))).flat());
  expect(admitted).toBeGreaterThanOrEqual(100);
  expect(admitted).toBeLessThanOrEqual(100 + (performance.now() - startMs) / 10);
});

test('a node whose clocks are 10 s behind adds no tokens, and its changes are confirmed', async () => {
  const limit = { name: 'api', rate: 1, per: '10s', burst: 4 };
  const behind = `const [wall, monotonic] = [Date.now, process.hrtime.bigint];
    Date.now = () => wall() - 10_000; process.hrtime.bigint = () => monotonic() - 10_000_000_000n;`;
  const { quota, prefix } = await declare(limit);
  const here = passed(await inTurn(quota, 2, 'k'));
  const there = await runScript(
    `const quota = (await connect(${JSON.stringify({ redis: server.url, prefix })})).quota(${JSON.stringify(limit)});
    await quota.charge('other', 1);
    console.log((await Promise.all([1, 2, 3, 4].map(() => quota.take('k')))).filter(({ allowed }) => allowed).length);`,
    ['--import', `data:text/javascript,${encodeURIComponent(behind)}`],
  );
  expect([here, Number(there), passed(await inTurn(quota, 4, 'k'))]).toEqual([2, 2, 0]);
  expect((await quota.peek('other')).remaining).toBe(3);
});

describe('expiry', () => {
  test('a key lives until its bucket is full, and no longer', async () => {
    const { quota, bucket, prefix } = await declare({ rate: 10, burst: 5 });
    await quota.peek('unused');
    await quota.take('k', 3);
    expect(await server.call('keys', `${prefix}:v1:api:*`)).toEqual([bucket]);
    await sleep(150);
    expect(await server.call('exists', bucket)).toBe(1);
    await sleep(160);
    expect(await server.call('exists', bucket)).toBe(0);
  });

  test('at a rate of 0 it never expires; a block, and a lowered rate, lengthen its life', async () => {
    const { quota, bucket } = await declare({ rate: 1, burst: 5 });
    const lifeInDays = async () => Math.round((await server.call('pttl', bucket)) / DAY);
    await quota.block('k', '3d');
    expect(await lifeInDays()).toBe(3);
    await quota.charge('k', 5);
    await quota.override({ per: '1d' });
    await quota.take('k');
    expect(await lifeInDays()).toBe(5);
    await quota.withLimit({ rate: 0, burst: 5 }).take('k');
    expect(await server.call('pttl', bucket)).toBe(-1);
  });

  test.each([
    ['an admission', 300, true],
    ['a refusal', 0, false],
  ])('a key that lost its TTL still refills, and %s gives it one again', async (_, waitMs, allowed) => {
    const { quota, bucket } = await declare({ rate: 4, burst: 2 });
    await quota.take('k', 2);
    expect(await server.call('persist', bucket)).toBe(1);
    await sleep(waitMs);
    expect(await quota.take('k')).toMatchObject({ allowed });
    expect(await server.call('pttl', bucket)).toBeGreaterThan(0);
  });

  test.each([
    ['fixed-window', 'fw'],
    ['sliding-window', 'sw'],
    ['sliding-log', 'sl'],
  ])(
    "when Redis's clock has stepped back, a %s runs on from the new time, and then expires",
    async (algorithm, segment) => {
      const { quota, prefix } = await declare({ algorithm, limit: 1, per: '1h' });
      const laterUs = (Math.floor((await redisNowUs()) / 3600e6) + 48) * 3600e6;
      const name = `${prefix}:v1:api:${segment}:k`;
      await server.call('set', name, doubles(laterUs, 0, 3600e6, 1, 0, 0, 1, laterUs, 1));
      const { allowed, resetMs } = await quota.take('k');
      expect([allowed, resetMs <= 7_200_000]).toEqual([false, true]);
      expect(Math.abs((await server.call('pttl', name)) - resetMs)).toBeLessThan(1000);
    },
  );

  test("when Redis's clock has stepped back, refill and blocks run on from the new time", async () => {
    const { quota, bucket } = await declare({ rate: 10, burst: 1, lease: 0 });
    await server.call('set', bucket, doubles((await redisNowUs()) + 3600e6, 150_000, 1, 0, 1, 100_000, 1, 0, 0));
    expect(await quota.take('k')).toMatchObject({ reason: 'blocked', retryAfterMs: 150 });
    await sleep(151);
    expect(await quota.take('k')).toMatchObject({ allowed: true });
  });
});

// These are what released versions have stored. They may gain cases, but never change.
describe('format v1', () => {
  // A period of 100 years, so that now is in the first window. Each holds 3 tokens and then 1.
  const CENTURY_US = 3_155_760_000e6;
  test.each([
    ['fixed-window', 'fw', () => [0, 4]],
    ['sliding-window', 'sw', () => [0, 4]],
    ['sliding-log', 'sl', (nowUs) => [nowUs - 2e6, 3, nowUs - 1e6, 1]],
  ])('a %s', async (algorithm, segment, entriesAt) => {
    const { quota, prefix } = await declare({ algorithm, limit: 10, per: '100y' });
    const nowUs = await redisNowUs();
    const entries = entriesAt(nowUs);
    const name = `${prefix}:v1:api:${segment}:k`;
    await server.call('set', name, doubles(nowUs, 0, CENTURY_US, 10, 0, 0, entries.length / 2, ...entries));
    await quota.refund('k', 1);
    expect(await quota.take('k')).toMatchObject({ allowed: true, remaining: 6 });
    expect(await server.call('pttl', name)).toBeGreaterThan(1e12);
    await quota.override({ limit: 7 });
    const stored = await server.call('hget', `${prefix}:v1:fleet`, 'override:api');
    expect(JSON.parse(stored)).toEqual({ algorithm, limit: 7, perMs: CENTURY_US / 1000 });
  });

  test('a leaky bucket', async () => {
    const { quota, prefix } = await declare({ algorithm: 'leaky-bucket', rate: 1, per: '1d', burst: 5 });
    await server.call('set', `${prefix}:v1:api:lb:k`, doubles(await redisNowUs(), 0, 2, 0, 1, 86_400e6, 5, 0, 0));
    expect(Math.round((await quota.take('k')).retryAfterMs / DAY)).toBe(2);
  });

  test('the names of buckets', async () => {
    const { quota, prefix } = await declare({ ...slow(1), name: 'sign in:*' });
    for (const key of [undefined, '', '203.0.113.7', '2001:db8::/56', '{é} #1%', 'x'.repeat(129)])
      await quota.take(key);
    const names = (await server.call('keys', `${prefix}:v1:sign*`)).map((name) => name.slice(prefix.length));
    const stem = ':v1:sign%0020in%003a%002a:tb';
    expect(names.sort()).toEqual([
      stem,
      `${stem}:`,
      `${stem}:#3c9a81b9d19211ce844677eaa73b44a0de1d55de0eb23a86400481c5fc06a772`,
      `${stem}:%007b%00e9%007d%0020%00231%0025`,
      `${stem}:2001:db8::/56`,
      `${stem}:203.0.113.7`,
    ]);
  });

  test('a bucket is read, and written', async () => {
    const { quota, bucket } = await declare({ rate: 2, per: '1d', burst: 10 });
    const halfADayUs = (DAY / 2) * 1000;
    const startUs = await redisNowUs();
    const expiredMarks = doubles(startUs - 1, 77, 5, startUs - 1);
    await server.call(
      'set',
      bucket,
      Buffer.concat([doubles(startUs - halfADayUs, 0, 7, 9, 1, halfADayUs, 10, 0, 123), expiredMarks]),
    );
    expect(await quota.take('k')).toMatchObject({ allowed: true, remaining: 3 });
    const stored = await server.with((client) => client.getBuffer(bucket));
    const [atUs, ...rest] = new Float64Array(new Uint8Array(stored).buffer);
    expect(rest).toEqual([0, 7, 9 + (atUs - startUs), 1, halfADayUs, 10, 0, 123]);
  });

  test.each(['0', 'x'.repeat(100)])('a value that is no bucket is replaced, and harms no other key', async (value) => {
    const { quota, bucket } = await declare(slow(2));
    await server.call('set', bucket, value);
    const decisions = await Promise.all(['k', 'k', 'k', 'j'].map((key) => quota.take(key)));
    expect(decisions).toMatchObject([true, true, false, true].map((allowed) => ({ allowed, degraded: false })));
  });

  test("fields that a later release adds to the fleet's hash are left alone", async () => {
    const { fleet, quota, prefix } = await declare(slow(1));
    const fields = ['daemon:a', '{}', 'node:b', '{"expiresMs":9e15}', 'node:c', 'garbled'];
    await server.call('hset', `${prefix}:v1:fleet`, ...fields);
    await quota.clearOverride();
    expect(await server.call('hmget', `${prefix}:v1:fleet`, 'daemon:a', 'node:b')).toEqual([fields[1], fields[3]]);
    expect(await server.call('pttl', `${prefix}:v1:fleet`)).toBeGreaterThan(0);
    expect(fleet.outage).toBeUndefined();
  });

  test('an override beats a published limit, which beats the code; one that cannot be enforced is passed over', async () => {
    const { fleet, quota, prefix } = await declare(slow(1));
    const publish = async (field, value) => {
      const changed = once(fleet, 'policy');
      await server.call('hset', `${prefix}:v1:fleet`, field, value, 'countedAt', 0);
      return changed;
    };
    const file = { rate: 2, perMs: 1000, burst: 3, source: 'file' };
    const stored = '{"algorithm":"token-bucket","rate":2,"perMs":1000,"burst":3,"later":true}';
    expect(await publish('file:api', stored)).toEqual(['api', file]);
    for (const unusable of ['{"algorithm":"sliding-log","limit":5,"perMs":1000}', stored.replace('3', '-3'), '{']) {
      await quota.override({ burst: 9 });
      expect(await server.call('hget', `${prefix}:v1:fleet`, 'override:api')).toBe(
        `{"algorithm":"token-bucket","rate":1,"perMs":${DAY},"burst":9}`,
      );
      await until(async () => (await quota.peek('k')).limit === 9);
      await sleep(5);
      expect(await publish('override:api', unusable)).toEqual(['api', file]);
    }
    expect(await server.call('pttl', `${prefix}:v1:fleet`)).toBe(-1);
  });

  test('a node publishes its limits and use, and withdraws them when it closes', async () => {
    const { fleet, quota, prefix } = await declare(slow(2));
    const nodes = async () =>
      Object.entries(await server.with((client) => client.hgetall(`${prefix}:v1:fleet`)))
        .filter(([field]) => field.startsWith('node:'))
        .map(([, text]) => JSON.parse(text));
    await rush(quota, 3, 'k');
    await until(async () => (await nodes())[0].quotas[0].allowed > 0);
    const declared = { name: 'api', algorithm: 'token-bucket', rate: 1, perMs: DAY, burst: 2, allowed: 2, denied: 1 };
    expect(await nodes()).toEqual([
      { expiresMs: expect.any(Number), host: expect.any(String), pid: process.pid, quotas: [declared] },
    ]);
    await fleet.close();
    expect(await nodes()).toEqual([]);
    expect(await server.call('pttl', `${prefix}:v1:fleet`)).toBeGreaterThan(0);
  });
});

describe('a client that resends', () => {
  async function behindProxy(options) {
    const proxy = await forTest(FaultyProxy.start(server));
    const declared = await declare({ redisTimeout: '2s', ...options }, ownClient(proxy.url));
    await declared.quota.take('k', 6);
    proxy.cutsAfter = declared.bucket;
    return { proxy, ...declared };
  }

  test.each([
    ['refund', 6],
    ['charge', 2],
  ])('applies a %s once', async (verb, remaining) => {
    const { proxy, quota } = await behindProxy(slow(10));
    await quota[verb]('k', 2);
    expect(proxy.lastCut).toBeDefined();
    expect(await quota.peek('k')).toMatchObject({ remaining });
  });

  test('can only burn tokens with a take', async () => {
    const { quota } = await behindProxy(slow(10));
    expect(await quota.take('k')).toMatchObject({ allowed: true, remaining: 2 });
  });

  test('cannot repeat a reset, however late it comes', async () => {
    const { proxy, quota, bucket } = await behindProxy({ ...slow(10), redisTimeout: 500 });
    await quota.reset('k');
    await quota.take('k', 10);
    const sizes = [];
    for (const waitMs of [0, 2600]) {
      await sleep(waitMs);
      await quota.take('k', 0);
      sizes.push(await server.call('strlen', bucket));
      const socket = connectSocket(server.options).end(proxy.lastCut);
      expect(String(await once(socket, 'data'))).toMatch(/^\$56\r\n/);
      expect(await quota.peek('k')).toMatchObject({ remaining: 0 });
    }
    // The first time its mark stopped it. The second time the mark had gone, and its deadline did.
    expect(sizes).toEqual([104, 72]);
  });
});

describe('a busy event loop', () => {
  async function stallInCall(quota, calls, stallMs) {
    const decisions = rush(quota, calls, 'k');
    await new Promise(process.nextTick);
    stall(stallMs);
    return decisions;
  }

  test.each(['allow', 'share', 'deny'])("is no outage under '%s', and burns no token", async (onOutage) => {
    const { fleet, quota } = await declare({ rate: 1, per: '1m', burst: 5, onOutage });
    const outages = [];
    fleet.on('outage', (error) => outages.push(error));
    // The answer then takes two trips.
    await server.call('script', 'flush');
    const decisions = await stallInCall(quota, 8, 1200);
    expect([passed(decisions), sum(decisions.map(({ degraded }) => +degraded))]).toEqual([5, 0]);
    await sleep(300);
    expect(outages).toEqual([]);
  });

  test('that stalls on every turn still admits a small quota exactly', async () => {
    const { quota } = await declare({ rate: 3, per: '15m', burst: 3, onOutage: 'allow' });
    await quota.take('warm');
    const stalling = setInterval(stall, 1, 270);
    // Calls pay for their delays a little ahead, so the last token may be a moment late, though never by a token's time.
    const take = async () => {
      const decision = await quota.take('k');
      if (decision.reason !== 'limit' || decision.retryAfterMs > 2000) return decision;
      await sleep(decision.retryAfterMs + 1);
      return take();
    };
    const decisions = await inTurn({ take }, 4, 'k').finally(() => clearInterval(stalling));
    expect(decisions).toMatchObject([true, true, true, false].map((allowed) => ({ allowed, degraded: false })));
  });

  test('does not lose a call to close', async () => {
    const { fleet, quota } = await declare(slow(5));
    const decision = quota.take('k', 5);
    const closed = fleet.close();
    stall(300);
    expect(await decision).toMatchObject({ allowed: true });
    await closed;
  });

  test('does not void the next change', async () => {
    const { fleet, quota } = await declare(slow(5));
    await stallInCall(quota, 1, 4300);
    await quota.override({ burst: 6 });
    expect(fleet.outage).toBeUndefined();
  });

  test('never admits on tokens that are older than the bound allows', async () => {
    const { quota } = await declare({ rate: 20, burst: 5 });
    await quota.take('warm');
    // The bucket is full again by the time that the first five could be used.
    const late = await stallInCall(quota, 5, 400);
    const startMs = performance.now();
    const admitted = passed([...late, ...(await rush(quota, 5, 'k'))]);
    expect(admitted).toBeGreaterThanOrEqual(5);
    expect(admitted).toBeLessThanOrEqual(6 + (performance.now() - startMs) / 50);
  });

  test('finds that stock has expired, counted from when it was asked for', async () => {
    const { quota } = await declare({ rate: 1000, burst: 1000, lease: 100 });
    await quota.take('warm');
    quota.allowLocal('k');
    await new Promise(process.nextTick);
    stall(150);
    await quota.peek('k');
    expect([quota.allowLocal('k'), await until(() => quota.allowLocal('k'))]).toEqual([false, true]);
  });
});

describe("the application's client", () => {
  test('is neither changed nor closed', async () => {
    const client = ownClient(server.url);
    await once(client, 'ready');
    const snapshot = () => [
      { ...client.options },
      Object.keys(client),
      client.eventNames().map((name) => [name, client.listenerCount(name)]),
    ];
    await sleep(5);
    const before = snapshot();
    const { fleet, quota } = await declare(slow(1), client);
    expect(passed(await rush(quota, 2, 'k'))).toBe(1);
    await fleet.close();
    expect(snapshot()).toEqual(before);
    expect(await client.ping()).toBe('PONG');
  });

  test('is connected if it is lazy, and may give numbers as text', async () => {
    const { quota } = await declare(slow(1), ownClient(server.url, { lazyConnect: true, stringNumbers: true }));
    expect(await quota.take('k')).toMatchObject({ allowed: true, remaining: 0, degraded: false });
  });

  test('queues no take while it is disconnected', async () => {
    const client = ownClient(server.url);
    const { quota } = await declare({ ...slow(5), onOutage: 'deny' }, client);
    client.disconnect();
    await once(client, 'end');
    expect(await quota.take('k')).toMatchObject({ reason: 'outage' });
    await client.connect();
    await until(async () => !(await quota.peek('k')).degraded);
    expect(await quota.peek('k')).toMatchObject({ remaining: 5 });
  });
});
