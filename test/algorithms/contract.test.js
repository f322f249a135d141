// One suite for all five algorithms, in TypeScript and in Lua.

import fc from 'fast-check';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { ALGORITHMS, limitOf, modelOf, optionsOf, WINDOWS } from '../support/algorithms.js';
import { key, spread } from '../support/arbitraries.js';
import { DAY, YEAR } from '../support/limiters.js';
import { Ratio } from '../support/model.js';
import { startRedis } from '../support/servers.js';
import { LIMITERS, quotas } from './holders.js';

const server = await startRedis();
afterAll(() => server.stop());

const near = fc.integer({ min: -1, max: 1 });
const period = fc.oneof(fc.constantFrom(1, 1000, 13_000, 60_000, DAY), spread(1, DAY));
const tokens = fc.oneof(
  { weight: 3, arbitrary: fc.integer({ min: 0, max: 3 }).map((n) => () => n) },
  spread(1, 5000).map((n) => () => n),
  { weight: 2, arbitrary: near.map((off) => (model, key) => Math.max(0, model.peek(key).remaining + off)) },
  near.map((off) => (model) => Math.max(0, model.burst + off)),
);
const justAfter = (ms, off) => new Ratio(Math.max(0, Math.min(ms, 3 * DAY) + off));
const time = fc.oneof(
  spread(0, 1e7).map((us) => () => new Ratio(us, 1000)),
  spread(0, 250).map((percent) => (model) => new Ratio(Math.round((model.per * percent) / 100))),
  fc.tuple(near, tokens).map(
    ([off, cost]) =>
      (model, key) =>
        justAfter(model.peek(key, cost(model, key)).retryAfterMs, off),
  ),
  near.map((off) => (model, key) => justAfter(model.peek(key, 0).resetMs, off)),
);

/** Past 4,095 a sliding window leaves its word, and past 2²⁴ a fixed one. */
function sizes(algorithm, largest) {
  return fc.oneof(fc.integer({ min: 0, max: 12 }), spread(1, algorithm === 'sliding-log' ? 1000 : largest));
}

function steps(verbs, ...more) {
  const step = fc.oneof(
    {
      weight: 10,
      arbitrary: fc.tuple(fc.constantFrom(...verbs, 'take', 'take', 'peek', 'refund', 'charge'), key, tokens),
    },
    { weight: 5, arbitrary: fc.tuple(fc.constant('advance'), key, time) },
    fc.tuple(fc.constant('block'), key, time),
    fc.tuple(fc.constant('reset'), key),
    ...more,
  );
  return fc.array(step, { minLength: 30, maxLength: 70 });
}

describe.each(ALGORITHMS)('%s', (algorithm) => {
  describe.each(Object.entries({ ...LIMITERS, ...quotas(server) }))('as %s', (holder, open) => {
    const isOwn = holder === 'a limiter';
    const opened = async (size, per) => {
      const made = await open(optionsOf(algorithm, size, per));
      onTestFinished(made.close);
      return made;
    };

    test('every verb agrees with the exact model', async () => {
      const size = sizes(algorithm, WINDOWS.includes(algorithm) ? 1e15 : isOwn ? 1e12 : 20_000);
      const update = fc
        .tuple(size, fc.option(period, { nil: undefined }))
        .filter(([n, per]) => WINDOWS.includes(algorithm) || (n < 1e9 && per !== undefined))
        .map(([n, per]) => ['update', limitOf(algorithm, n, per)]);
      const verbs = holder in LIMITERS ? ['allow', 'allow', 'takeUpTo'] : [];
      const limit = fc.tuple(size, period).filter(([n, per]) => WINDOWS.includes(algorithm) || n / per <= 1e6);
      const reasons = { ok: 0, limit: 0, blocked: 0, cost: 0 };
      const uptime = fc.constantFrom(0, 10 * YEAR);
      const agrees = fc.asyncProperty(
        limit,
        uptime,
        steps(verbs, ...(isOwn ? [update] : [])),
        async ([n, per], ms, steps) => {
          const options = optionsOf(algorithm, n, per);
          const { subject, advance, close } = await open(options);
          const model = modelOf(options);
          for (const [verb, which, amountOf] of [['advance', '', () => ms], ...steps]) {
            const amount = amountOf?.(model, which);
            const expected = verb === 'advance' ? model.advance(amount) : model[verb](which, amount);
            if (verb === 'advance') advance(+amount);
            else expect(await subject[verb](which, amount === undefined ? undefined : +amount)).toEqual(expected);
            if (expected?.reason) reasons[expected.reason]++;
          }
          expect(subject.stats()).toMatchObject({ allowed: model.allowed, denied: model.denied });
          await close();
        },
      );
      await fc.assert(agrees, { seed: 20270102, numRuns: holder.includes('Redis') ? 100 : 300 });
      for (const count of Object.values(reasons)) expect(count).toBeGreaterThan(25);
    });

    test('a caller who tries every 10 ms gets what the manual says', async () => {
      const { subject, advance } = await opened(10, 1000);
      const times = [];
      advance(900);
      for (let ms = 900; ms < 2100; ms += 10, advance(10)) {
        while ((await subject.take('k')).allowed) times.push(ms);
      }
      const each = (from, count, gap) => Array.from({ length: count }, (_, i) => from + i * gap);
      expect(times).toEqual(
        {
          'token-bucket': [...each(900, 10, 0), ...each(1000, 11, 100)],
          'leaky-bucket': each(900, 12, 100),
          'fixed-window': [...each(900, 10, 0), ...each(1000, 10, 0), ...each(2000, 10, 0)],
          'sliding-window': [...each(900, 10, 0), ...each(1100, 10, 100)],
          'sliding-log': [...each(900, 10, 0), ...each(1900, 10, 0)],
        }[algorithm],
      );
    });

    test('a block outlasts a refund, and a reset lifts it', async () => {
      const { subject, advance } = await opened(3, 1000);
      await subject.block('k', '1h');
      await subject.refund('k', 3);
      advance(59 * 60_000);
      expect(await subject.take('k')).toMatchObject({ reason: 'blocked', retryAfterMs: 60_000, remaining: 0 });
      await subject.reset('k');
      expect((await subject.take('k', 3)).allowed).toBe(true);
    });

    test('a cost above the limit is never admitted, and its wait rejects at once', async () => {
      const { subject } = await opened(3, 1000);
      expect(await subject.take('k', 4)).toMatchObject({ reason: 'cost', retryAfterMs: Infinity, remaining: 3 });
      await expect(subject.wait('k', 4)).rejects.toMatchObject({ code: 'TOKENWELL_IMPOSSIBLE' });
      await subject.wait('k', 3);
      await expect(subject.wait('k', 3, { timeout: 100 })).rejects.toMatchObject({ code: 'TOKENWELL_TIMEOUT' });
      expect(subject.stats()).toMatchObject({ allowed: 1, denied: 3 });
    });

    if (WINDOWS.includes(algorithm))
      test('a call that is refused under another limit leaves a key on its plan', async () => {
        const { subject, advance } = await opened(5, 1000);
        const daily = subject.withLimit({ limit: 5, per: DAY });
        await daily.take('k', 5);
        expect((await subject.take('k')).allowed).toBe(false);
        advance(5000);
        expect((await daily.take('k')).allowed).toBe(false);
      });

    test('a key keeps what it has used when its plan changes, and a charge leaves it on its plan', async () => {
      const { subject, advance } = await opened(10, 10_000);
      const larger = subject.withLimit(limitOf(algorithm, 100, 100_000));
      await subject.take('k', 4);
      await larger.charge('k', 1);
      await (holder.includes('view') ? larger : subject).charge('k', 1);
      const isLeaky = algorithm === 'leaky-bucket';
      expect(await larger.peek('k', 0)).toMatchObject({ limit: 100, remaining: isLeaky ? 0 : 94 });
      advance(50_000);
      expect((await larger.peek('k', 0)).remaining).toBe(WINDOWS.includes(algorithm) ? 94 : 100);
    });
  });
});
