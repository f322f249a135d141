// Each contender is made from a limit of `burst` tokens that refills at `rate` per `perMs`. It has `call(key)`, which
// says whether the call was admitted; or `call` gives a promise and `judge` reads its value; or `batch(keys)` counts.

import { setTimeout as sleep } from 'node:timers/promises';
import { attachLimiter, cachedClock, createLimiter, manualClock, takeAll, waitAll } from 'tokenwell';

export const ALGORITHMS = ['token-bucket', 'leaky-bucket', 'fixed-window', 'sliding-window', 'sliding-log'];

export function limiterFor({ rate, perMs, burst, maxKeys, algorithm }, clock) {
  return createLimiter({ algorithm, rate, per: perMs, burst, maxKeys, clock });
}

async function tickingClock() {
  const clock = cachedClock();
  await sleep(200);
  return clock;
}

/** A thousand limiters on all three clocks, each put through every verb, so that the library's code has seen it all. */
async function crowd() {
  const clocks = [undefined, manualClock(), await tickingClock()];
  return Array.from({ length: 1000 }, (_, i) => {
    const limiter = createLimiter({
      rate: 1.7 ** (i % 40),
      per: 1 + 997 * i,
      burst: 3 ** (i % 22),
      maxKeys: 1 + i * i,
      clock: clocks[i % 3],
    });
    for (let n = 0; n < 60; n++) {
      const key = [undefined, `k${n}`, `用户${n}`.repeat(n)][n % 3];
      for (const verb of ['allow', 'take', 'peek', 'takeUpTo', 'charge', 'refund'])
        limiter[verb](key, n % 7 === 0 ? 2 ** 33 : n % 4);
      if (n % 20 === 0) limiter.block(key, 1);
      limiter.reset(key);
    }
    limiter.update({ rate: i });
    limiter.allowMany(['a', undefined]);
    return limiter;
  });
}

const allowOn = (limiter) => ({ limiter, call: (key) => limiter.allow(key) });

/** A call counts as admitted unless `use` returns false, as the verbs that decide nothing never do. */
const verb = (use) => (limit) => {
  const limiter = limiterFor(limit);
  return { call: (key) => use(limiter, key) !== false };
};

const awaited = (call) => ({ call, judge: () => true });

/** The job gives each algorithm its own limit. */
const algorithm = (name) => (limits) => {
  const limiter = createLimiter({ algorithm: name, ...limits[name] });
  return { call: limits.verb === 'take' ? (key) => limiter.take(key).allowed : (key) => limiter.allow(key) };
};

/** With a new array of entries for each call, as callers write it. */
const onTwo = (use) => (limit) => {
  const [first, second] = [limiterFor(limit), limiterFor({ ...limit, algorithm: undefined })];
  return use((key) => [
    [first, key],
    [second, key],
  ]);
};

const reporting = (isAttached) => async (limit) => {
  const { attachReporter, createLatencyController } = await import('tokenwell/adaptive');
  const controller = createLatencyController(limiterFor(limit), { latency: '50ms', min: 1, max: 5000 });
  const reporter = isAttached ? attachReporter(controller.handle) : controller;
  return { call: () => reporter.report(true, 20) !== false };
};

const flexible =
  (use) =>
  async ({ perMs, burst }) => {
    const { RateLimiterMemory, RateLimiterUnion } = await import('rate-limiter-flexible');
    const make = (keyPrefix) => new RateLimiterMemory({ keyPrefix, points: burst, duration: perMs / 1000 });
    const [limiter, union] = [make(), new RateLimiterUnion(make('a'), make('b'))];
    return awaited((key) => use(limiter, key, union));
  };

export const CONTENDERS = {
  ...Object.fromEntries(ALGORITHMS.map((name) => [name, algorithm(name)])),
  allow: (limit, handle) => allowOn(handle ? attachLimiter(handle) : limiterFor(limit)),
  'allow, cachedClock': async (limit) => allowOn(limiterFor(limit, await tickingClock())),
  'allow, manualClock': (limit) => allowOn(limiterFor(limit, manualClock())),
  'allow, among 1,000 limiters': async (limit) => ({ others: await crowd(), ...allowOn(limiterFor(limit)) }),
  allowMany(limit) {
    const limiter = limiterFor(limit);
    const out = new Uint8Array(1000);
    return {
      limiter,
      batch(keys) {
        limiter.allowMany(keys, out);
        let admitted = 0;
        for (let i = 0; i < keys.length; i++) admitted += out[i];
        return admitted;
      },
    };
  },
  take: verb((limiter, key) => limiter.take(key).allowed),
  peek: verb((limiter, key) => limiter.peek(key).allowed),
  takeUpTo: verb((limiter, key) => limiter.takeUpTo(key, 2) === 2),
  charge: verb((limiter, key) => limiter.charge(key, 1)),
  'allow, then refund': verb((limiter, key) => limiter.allow(key) && limiter.refund(key, 1)),
  'allow, then reset': verb((limiter, key) => limiter.allow(key) && limiter.reset(key)),
  block: verb((limiter, key) => limiter.block(key, 3_600_000)),
  update: verb((limiter) => limiter.update({ rate: 1 + Math.random() })),
  stats: verb((limiter) => limiter.stats().denied === 0),
  attachLimiter: verb((limiter) => attachLimiter(limiter.handle).name === limiter.name),
  report: reporting(false),
  'report, on a reporter': reporting(true),
  'allow, blocked': verb((limiter, key) => limiter.allow(key) && limiter.block(key, 3_600_000)),
  'take, blocked': verb((limiter, key) => limiter.take(key).allowed && limiter.block(key, 3_600_000)),
  reserve: verb((limiter, key) => limiter.reserve(key).delayMs === 0),
  'withLimit, then allow': verb((limiter, key) => limiter.withLimit({ rate: 2, burst: 1e6 }).allow(key)),
  'the same, a plan for each call': verb((limiter, key) =>
    limiter.withLimit({ rate: 2, burst: 1e6 + Math.floor(Math.random() * 1e6) }).allow(key),
  ),
  'takeAll of two': onTwo((entries) => ({ call: (key) => takeAll(entries(key)).allowed })),
  'waitAll of two': onTwo((entries) => awaited((key) => waitAll(entries(key)))),
  wait(limit) {
    const limiter = limiterFor(limit);
    return awaited((key) => limiter.wait(key));
  },
  async 'wait on a quota'({ perMs, ...limit }) {
    const fleet = await (await import('tokenwell/fleet')).connect({ memory: true });
    const quota = fleet.quota({ name: 'bench', ...limit, per: perMs, redisTimeout: '5s' });
    return awaited((key) => quota.wait(key));
  },
  async 'wait, cachedClock'(limit) {
    const limiter = limiterFor(limit, await tickingClock());
    return awaited((key) => limiter.wait(key));
  },
  'await of a clock read and CAS'() {
    const { call } = CONTENDERS['clock read and CAS']();
    const done = Promise.resolve();
    return awaited(() => call() && done);
  },
  'wait, with a signal and a timeout'(limit) {
    const limiter = limiterFor(limit);
    const { signal } = new AbortController();
    return awaited((key) => limiter.wait(key, 1, { signal, timeout: '1m' }));
  },

  'clock read and CAS'() {
    const word = new BigInt64Array(new SharedArrayBuffer(8));
    const now = process.hrtime.bigint;
    return {
      call() {
        for (;;) {
          const fullAt = Atomics.load(word, 0);
          const time = now();
          // biome-ignore lint/complexity/useMathMinMax: Math.max does not take BigInts
          const next = BigInt.asIntN(64, (fullAt > time ? fullAt : time) + 1n);
          if (Atomics.compareExchange(word, 0, fullAt, next) === fullAt) return true;
        }
      },
    };
  },

  async hitlimit(limit) {
    // A job of algorithms has a limit for each.
    const { perMs, burst } = limit.peer ?? limit;
    const store = (await import('@joint-ops/hitlimit')).memoryStore();
    return { call: (key) => store.hit(key, perMs, burst).count <= burst };
  },
  async limiter({ rate, perMs, burst }) {
    const { TokenBucket } = await import('limiter');
    const fullBucket = () =>
      Object.assign(new TokenBucket({ bucketSize: burst, tokensPerInterval: rate, interval: perMs }), {
        content: burst,
      });
    const common = fullBucket();
    const buckets = new Map();
    return {
      call(key) {
        let bucket = key === undefined ? common : buckets.get(key);
        if (bucket === undefined) {
          bucket = fullBucket();
          buckets.set(key, bucket);
        }
        return bucket.tryRemoveTokens(1);
      },
    };
  },
  async removeTokens({ rate, perMs, burst }) {
    const { TokenBucket } = await import('limiter');
    const bucket = new TokenBucket({ bucketSize: burst, tokensPerInterval: rate, interval: perMs });
    bucket.content = burst;
    return awaited(() => bucket.removeTokens(1));
  },
  async 'p-throttle'({ rate, perMs }) {
    const throttle = (await import('p-throttle')).default({ limit: rate, interval: perMs });
    return awaited(throttle(() => {}));
  },
  async 'express-rate-limit'({ perMs, burst }) {
    const store = new (await import('express-rate-limit')).MemoryStore();
    store.init({ windowMs: perMs });
    return { call: (key) => store.increment(key), judge: ({ totalHits }) => totalHits <= burst };
  },
  RateLimiterMemory: flexible((limiter, key) => limiter.consume(key)),
  'RateLimiterMemory, get': flexible((limiter, key) => limiter.get(key)),
  'RateLimiterMemory, penalty': flexible((limiter, key) => limiter.penalty(key)),
  'RateLimiterMemory, consume and reward': flexible((limiter, key) => limiter.consume(key) && limiter.reward(key)),
  'RateLimiterMemory, consume and delete': flexible((limiter, key) => limiter.consume(key) && limiter.delete(key)),
  'RateLimiterMemory, block': flexible((limiter, key) => limiter.block(key, 3600)),
  RateLimiterUnion: flexible((_, key, union) => union.consume(key)),
};
