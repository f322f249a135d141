// Each contender is `call(key)`, and `judge(result)` if that is a promise.

import { workerData } from 'node:worker_threads';
import { Redis } from 'ioredis';
import { RateLimiterRedis } from 'rate-limiter-flexible';
import { attachQuota, connect, takeAll } from 'tokenwell/fleet';
import { limiterFor } from '../contenders.js';

export async function ours(url, { rate, perMs, burst }, options, shape = { rate, burst }) {
  if (workerData?.handle) return attachQuota(workerData.handle);
  const fleet = await connect({ redis: url, ...options });
  // A degraded decision would not be an exact one, and fails the row.
  return fleet.quota({ name: 'bench', ...shape, per: perMs, onOutage: 'deny', redisTimeout: '1s' });
}

function judge({ allowed, degraded }) {
  if (degraded) throw new Error('A decision was made without Redis');
  return allowed;
}

function callers(quota) {
  return {
    allowLocal: { call: (key) => quota.allowLocal(key) },
    take: { call: (key) => quota.take(key), judge },
  };
}

async function peer(url, { perMs, burst }, clientOptions, options) {
  const storeClient = new Redis(url, { lazyConnect: true, enableOfflineQueue: false, ...clientOptions });
  await storeClient.connect();
  const limiter = new RateLimiterRedis({ storeClient, points: burst, duration: perMs / 1000, ...options });
  const refusal = (result) => {
    if (result instanceof Error) throw result;
    return false;
  };
  return { isWindow: true, call: (key) => limiter.consume(key).catch(refusal), judge: Boolean };
}

const verb = (call) => async (url, limit) => {
  const quota = await ours(url, limit);
  return { call: (key) => call(quota, key, limit), judge: (result) => result === undefined || judge(result) };
};

const PIPELINED = { enableAutoPipelining: true };

export const CONTENDERS = {
  'no limiter': () => ({ call: () => Promise.resolve(true), judge: Boolean }),
  allowLocal: async (url, limit) => callers(await ours(url, limit)).allowLocal,
  take: async (url, limit) => callers(await ours(url, limit)).take,
  'take, own thread': async (url, limit) => callers(await ours(url, limit, { thread: true })).take,
  'take, memory': async (_, limit) => callers(await ours(undefined, limit, { memory: true })).take,
  'withLimit, then take': verb((quota, key, { rate, burst }) => quota.withLimit({ rate, burst }).take(key)),
  ...Object.fromEntries(
    ['fixed-window', 'sliding-window', 'sliding-log'].map((algorithm) => [
      `take, ${algorithm}`,
      async (url, limit) => callers(await ours(url, limit, {}, { algorithm, limit: limit.burst })).take,
    ]),
  ),
  wait: verb((quota, key) => quota.wait(key)),
  async 'takeAll with a limiter'(url, limit) {
    const [quota, limiter] = [await ours(url, limit), limiterFor(limit)];
    return { call: (key) => takeAll([quota, limiter].map((each) => [each, key])), judge };
  },
  peek: verb((quota, key) => quota.peek(key)),
  charge: verb((quota, key) => quota.charge(key, 1)),
  refund: verb((quota, key) => quota.refund(key, 1)),
  block: verb((quota, key) => quota.block(key, 60_000)),
  reset: verb((quota, key) => quota.reset(key)),
  RateLimiterRedis: (url, limit) => peer(url, limit),
  'RateLimiterRedis, pipelined': (url, limit) => peer(url, limit, PIPELINED),
  'RateLimiterRedis, pipelined, blocking in memory': (url, limit) =>
    peer(url, limit, PIPELINED, { inMemoryBlockOnConsumed: limit.burst }),
};
