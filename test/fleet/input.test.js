import { attachLimiter, createLimiter, manualClock } from 'tokenwell';
import { attachQuota, connect } from 'tokenwell/fleet';
import { describe, expect, test } from 'vitest';
import { keysFrom } from '../support/limiters.js';
import { freePort } from '../support/servers.js';
import { HOT, passed, slow } from './support/calls.js';
import { join } from './support/fleets.js';

const inMemory = async (options, clock) => (await join({ memory: true, clock })).quota({ name: 'api', ...options });
// Nothing listens there, should a check ever let one of these through.
const port = await freePort();
const address = `127.0.0.1:${port}`;

test.each([
  [undefined, /options must be an object/],
  [{}, /exactly one of/],
  [{ redis: undefined }, /redis is undefined/],
  [{ memory: true, cluster: true }, /exactly one of/],
  [{ memory: 'true' }, /memory must be true or false/],
  [{ memory: true, prefx: 'a' }, /Unknown option 'prefx'/],
  [{ memory: true, prefix: '' }, /prefix must be/],
  [{ memory: true, nodes: 0 }, /nodes must be/],
  [{ memory: true, nodes: '3' }, /nodes must be/],
  [{ memory: true, clock: Date }, /clock must be/],
  [{ memory: true, breaker: { failures: 0 } }, /breaker.failures must be/],
  [{ memory: true, breaker: { retryAfter: '5' } }, /breaker.retryAfter has no unit/],
  [{ cluster: true, clock: manualClock() }, /clock goes only with memory/],
  [{ cluster: true, thread: true }, /thread does not go with cluster/],
  [{ redis: null }, /redis must be/],
  [{ redis: port }, /redis must be/],
  [{ redis: '' }, /it is empty/],
  [{ redis: address }, /does not begin with redis/],
  [{ redis: `http://${address}` }, /does not begin with redis/],
  [{ redis: 'redis://' }, /no host/],
  [{ redis: 'redis://:secret@127.0.0.1:port' }, /malformed/],
  [{ redis: `redis://:sec%ret@${address}` }, /Percent-encode/],
  [{ redis: `redis://:sec/ret@${address}` }, /Percent-encode/],
  [{ redis: `redis://${address}/cache` }, /number of a database/],
  [{ redis: { port, url: `redis://${address}` } }, /Pass the URL itself/],
  [{ redis: { port, connect() {} } }, /an ioredis client/],
  [{ redis: { port, reconnectOnError: () => true }, thread: true }, /cannot change threads/],
])('connect(%j) rejects', async (options, message) => {
  const error = await connect(options).catch((thrown) => thrown);
  expect(error.message).toMatch(message);
  expect(error.message).not.toMatch(/sec.?ret/);
});

test.each([
  [{ name: undefined }, /name is required/],
  [{ burst: undefined }, /burst is required/],
  [{ rate: -1 }, /rate must be/],
  [{ onOutage: 'open' }, /onOutage must be/],
  [{ redisTimeout: 0 }, /redisTimeout must be/],
  [{ lease: '250' }, /lease has no unit/],
  [{ clock: manualClock() }, /Pass it to connect/],
  [{ initial: 0 }, /initial is not an option of a quota/],
  [{ warmUp: '1m' }, /warmUp is not an option of a quota/],
  [{ algorithm: 'leaky-bucket', lease: 100 }, /lease is not an option of a leaky-bucket/],
  [{ algorithm: 'fixed-window', limit: 5 }, /rate is not an option of a fixed-window/],
  [{ timeout: 5 }, /Unknown option 'timeout'/],
])('a quota with %j is refused', async (options, message) => {
  await expect(inMemory({ ...HOT, ...options })).rejects.toThrow(message);
});

test('a name is declared once, and a primary serves a prefix once', async () => {
  const fleet = await join({ cluster: true });
  fleet.quota({ name: 'api', ...HOT });
  expect(() => fleet.quota({ name: 'api', ...HOT })).toThrow(/already declared/);
  await expect(connect({ cluster: true })).rejects.toMatchObject({ code: 'TOKENWELL_DUPLICATE' });
});

test.each([
  ['take', [5], /key must be/],
  ['take', ['k', 1.5], /cost must be/],
  ['take', ['k'.repeat(4097)], /at most 4096/],
  ['peek', ['k', -1], /cost must be/],
  ['refund', ['k'], /n must be/],
  ['charge', [null, 1], /key must be/],
  ['block', ['k', '30'], /duration has no unit/],
  ['reset', [{}], /key must be/],
  ['override', [{ rate: Number.NaN }], /rate must be/],
  ['override', [{ limit: 1 }], /limit is not an option of a token-bucket/],
])('%s(%j) rejects, and changes nothing', async (verb, args, message) => {
  const quota = await inMemory(slow(5));
  await expect(quota[verb](...args)).rejects.toThrow(message);
  expect([await quota.peek('k'), quota.policy]).toMatchObject([{ remaining: 5 }, { source: 'code' }]);
});

test('a view needs a rate and a burst, and takes no override', async () => {
  const quota = await inMemory(slow(5));
  expect(() => quota.withLimit({ rate: 1 })).toThrow(/burst is required/);
  expect(() => quota.withLimit({ rate: '1', burst: 1 })).toThrow(/rate must be/);
  expect([1, 2].map((rate) => quota.withLimit({ rate, burst: 1 }).policy.rate)).toEqual([1, 2]);
  await expect(quota.withLimit(HOT).override(HOT)).rejects.toThrow(/keeps its own limit/);
});

test.each([{ rate: 1000, burst: 49 }, slow(1000), { ...HOT, lease: 0 }])('allowLocal throws on %j', async (options) => {
  const quota = await inMemory(options);
  expect(() => quota.allowLocal('k')).toThrow(/never leases/);
  expect(quota.allow).toBeUndefined();
});

test("a handle must be a quota's, with its memory", async () => {
  const { handle } = await inMemory(HOT);
  const limiter = createLimiter(HOT);
  for (const bad of [
    undefined,
    limiter.handle,
    JSON.parse(JSON.stringify(handle)),
    { ...handle, memory: limiter.handle.control },
  ])
    expect(() => attachQuota(bad)).toThrow(expect.objectContaining({ code: 'TOKENWELL_BAD_HANDLE' }));
  expect(() => attachLimiter(handle)).toThrow(/of a limiter/);
});

describe('past maxKeys, in memory', () => {
  const flood = async (quota, cost) =>
    passed(await Promise.all(keysFrom('new', 500).map((key) => quota.take(key, cost))));

  test("'refuse' refuses new keys until buckets are full again", async () => {
    const clock = manualClock();
    const quota = await inMemory({ rate: 1, burst: 10, maxKeys: 100, whenFull: 'refuse' }, clock);
    expect(await flood(quota, 1)).toBe(100);
    expect(await quota.take('one more')).toMatchObject({ reason: 'capacity', degraded: false });
    await expect(quota.block('one more', '1s')).rejects.toMatchObject({ code: 'TOKENWELL_TABLE_FULL' });
    clock.advance(1000);
    expect(passed(await Promise.all(keysFrom('later', 500).map((key) => quota.take(key))))).toBe(100);
  });

  test("'evict' never frees a key that is blocked or less than half full", async () => {
    const quota = await inMemory({ ...slow(10), maxKeys: 100 });
    await quota.block('blocked', '1h');
    await quota.take('low', 6);
    expect(await flood(quota, 5)).toBe(500);
    expect([await quota.peek('blocked'), await quota.peek('low')]).toMatchObject([
      { reason: 'blocked' },
      { remaining: 4 },
    ]);
  });
});
