// What every adapter must do, over real sockets.

import { mkdtempSync, rmSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join as joinPath } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { parseList } from 'structured-headers';
import { createLimiter, manualClock } from 'tokenwell';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { join, newPrefix } from '../fleet/support/fleets.js';
import { ALGORITHMS, optionsOf, WINDOWS } from '../support/algorithms.js';
import { HOST, inTurn, statusesOf, together } from '../support/http.js';
import { freePort, startRedis, until } from '../support/servers.js';
import { catchWarnings, FRAMEWORKS, serve as serveIn } from './frameworks.js';

const redis = await startRedis();
afterAll(() => redis.stop());

const hourly = (burst, more) =>
  createLimiter({ name: 'api', rate: 1, per: '1h', burst, clock: manualClock(), ...more });
const quotaOf = async (options, fleetOptions = { redis: redis.url }) =>
  (await join({ prefix: newPrefix(), ...fleetOptions })).quota({ name: 'api', redisTimeout: '5s', ...options });
const unreachable = async () => ({ redis: `redis://${HOST}:${await freePort()}` });
const itemsOf = (field) => parseList(field).map(([name, parameters]) => ({ name, ...Object.fromEntries(parameters) }));
const count = (responses, status) => responses.filter((response) => response.status === status).length;
const forwarded = (list) => ({ 'x-forwarded-for': list });
const used = async (limit, key) => {
  const decision = await limit.peek(key);
  return decision.limit - decision.remaining;
};

/** A limiter and a quota on a manual clock. */
const KINDS = {
  limiter: (options, clock) => createLimiter({ name: 'api', ...options, clock }),
  quota: async (options, clock) =>
    (await join({ memory: true, clock })).quota({ name: 'api', redisTimeout: '5s', ...options }),
};

/** Holds requests that have `x-hold` in the handler until it is opened. */
function gate() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  const handle = async (headers) => {
    if (headers['x-hold']) await opened;
    return Number(headers['x-status'] ?? 200);
  };
  return { open, handle };
}

describe.each(Object.entries(FRAMEWORKS))('%s', (_, framework) => {
  const serve = (...rest) => serveIn(framework, ...rest);
  const header = (name) => (request) => framework.header(request, name);

  describe('answers', () => {
    test.each(Object.keys(KINDS))('a %s admits its burst, then refuses with a problem', async (kind) => {
      const limiter = await KINDS[kind]({ rate: 2, per: '1m', burst: 2 }, manualClock());
      const { get, seen } = await serve({ limiter });
      const responses = await inTurn(3, () => get());
      expect(statusesOf(responses)).toEqual([200, 200, 429]);
      expect(responses.map(({ headers }) => [headers.ratelimit, headers['retry-after']])).toEqual([
        ['"api";r=1;t=30', undefined],
        ['"api";r=0;t=60', undefined],
        ['"api";r=0;t=30', '30'],
      ]);
      for (const { headers } of responses)
        expect(itemsOf(headers['ratelimit-policy'])).toEqual([{ name: 'api', q: 2, w: 60 }]);
      expect(responses[2].headers['content-type']).toBe('application/problem+json');
      expect(JSON.parse(responses[2].body)).toEqual({
        type: 'https://iana.org/assignments/http-problem-types#quota-exceeded',
        title: 'Too Many Requests',
        status: 429,
        detail: 'The rate limit is used up.',
        'violated-policies': ['api'],
        retryAfter: 30,
      });
      expect(seen).toMatchObject([{ allowed: true, remaining: 1 }, { remaining: 0 }]);
      expect(limiter.stats()).toMatchObject({ allowed: 2, denied: 1 });
    });

    test.each([
      [1, '1'],
      [900, '1'],
      [1000, '1'],
      [1900, '2'],
    ])('a wait of %d ms is Retry-After %s, and a retry then passes', async (per, seconds) => {
      const clock = manualClock();
      const { get } = await serve({ limiter: createLimiter({ rate: 1, per, burst: 1, clock }) });
      const [, refusal] = await inTurn(2, () => get());
      expect(refusal.headers['retry-after']).toBe(seconds);
      clock.advance(1000 * seconds);
      expect((await get()).status).toBe(200);
    });

    test.each([
      ['a rate and burst of 0', { rate: 0, burst: 0 }, 1, { q: 0 }],
      ['a spent bucket that never refills', { rate: 0, burst: 1, initial: 0 }, 1, { q: 1 }],
      ['a cost above the burst', { rate: 1, burst: 3 }, 4, { q: 3, w: 3 }],
    ])('%s gives no time to come back', async (_, options, cost, policy) => {
      const { get } = await serve({ limiter: createLimiter(options), cost, headers: ['ietf', 'x-ratelimit'] });
      const { status, headers, body } = await get();
      expect([status, headers['retry-after'], headers['x-ratelimit-reset']]).toEqual([429, undefined, undefined]);
      expect(Object.keys(itemsOf(headers.ratelimit)[0])).toEqual(['name', 'r']);
      expect(itemsOf(headers['ratelimit-policy'])).toEqual([{ name: 'default', ...policy }]);
      expect(JSON.stringify(headers) + body).not.toMatch(/NaN|Infinity|null|undefined/);
    });

    test('a new client with no room in the table is not told that it has used up its limit', async () => {
      const limiter = createLimiter({ rate: 1, per: '1h', burst: 1, maxKeys: 1, whenFull: 'refuse' });
      for (let i = 0; i < 1000; i++) limiter.allow(`k${i}`);
      const { status, body } = await (await serve({ limiter })).get();
      expect([status, JSON.parse(body).detail]).toEqual([
        429,
        'The rate limit has no room for this request at present.',
      ]);
    });

    test('times too long for a structured field are capped', async () => {
      const { get } = await serve({ limiter: createLimiter({ rate: 1, per: '1y', burst: 1e10 }), cost: 1e10 });
      const { headers } = await get();
      expect([itemsOf(headers.ratelimit)[0].t, itemsOf(headers['ratelimit-policy'])[0].w]).toEqual([
        1e15 - 1,
        1e15 - 1,
      ]);
    });

    test('the policy follows an update', async () => {
      const limiter = createLimiter({ algorithm: 'fixed-window', limit: 5, per: '1m' });
      const { get } = await serve({ limiter });
      expect((await get()).headers['ratelimit-policy']).toBe('"default";q=5;w=60');
      limiter.update({ limit: 9, per: 1500 });
      expect((await get()).headers['ratelimit-policy']).toBe('"default";q=9;w=2');
    });

    test.each([
      ['a"b\\c", "d";r=9', (text) => text],
      ['x\r\nset-cookie: a=b', decodeURIComponent],
      ['限制 <script>', decodeURIComponent],
    ])('the name %j stays text', async (name, decode) => {
      const { get } = await serve({ limiter: hourly(0, { name }), key: () => 'secret' });
      const { headers, body } = await get();
      for (const field of ['ratelimit', 'ratelimit-policy'])
        expect(itemsOf(headers[field]).map((item) => decode(item.name))).toEqual([name]);
      expect(headers['set-cookie']).toBeUndefined();
      expect(JSON.parse(body)['violated-policies']).toEqual([name]);
      expect(JSON.stringify(headers) + body).not.toContain('secret');
    });

    test.each([
      [false, {}],
      ['x-ratelimit-seconds', { 'x-ratelimit-limit': '1', 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': '3600' }],
      ['ietf-draft-6', { 'ratelimit-limit': '1', 'ratelimit-remaining': '0', 'ratelimit-reset': '3600' }],
    ])('headers: %j', async (headers, fields) => {
      const { get } = await serve({ limiter: hourly(1), headers });
      const responses = await inTurn(2, () => get());
      for (const response of responses)
        expect(Object.fromEntries(Object.entries(response.headers).filter(([name]) => /ratelimit/.test(name)))).toEqual(
          fields,
        );
      expect(responses[1].headers['retry-after']).toBe('3600');
    });

    test('X-RateLimit-Reset is a Unix time', async () => {
      const { get } = await serve({ limiter: hourly(1), headers: 'x-ratelimit' });
      const before = Date.now() / 1000;
      const reset = Number((await get()).headers['x-ratelimit-reset']) - 3600;
      expect(reset).toBeGreaterThanOrEqual(before);
      expect(reset).toBeLessThanOrEqual(Date.now() / 1000 + 1);
    });

    test.each([
      ['deny', [503, 503]],
      ['share', [200, 429]],
      ['allow', [200, 200]],
    ])("in an outage, '%s' gives %j", async (onOutage, statuses) => {
      const { get } = await serve({ limiter: await quotaOf({ rate: 0, burst: 1, onOutage }, await unreachable()) });
      const responses = await inTurn(2, () => get());
      expect(statusesOf(responses)).toEqual(statuses);
      for (const { headers, body } of responses.filter(({ status }) => status === 503)) {
        expect(headers).toMatchObject({ 'retry-after': '1', 'content-type': 'application/problem+json' });
        expect(JSON.parse(body)).toMatchObject({ status: 503, type: expect.stringMatching(/reduced-capacity$/) });
      }
    });

    test('two servers share a quota', async () => {
      const prefix = newPrefix();
      const servers = await together(2, async () =>
        serve({ limiter: await quotaOf({ rate: 0, burst: 7 }, { redis: redis.url, prefix }) }),
      );
      const responses = await together(30, (i) => servers[i % 2].get());
      expect([count(responses, 200), count(responses, 429)]).toEqual([7, 23]);
    });

    test.each([
      ['at once', (text) => text],
      [
        'from an async function',
        (refuse) =>
          async (...args) =>
            refuse(...args),
      ],
    ])('a custom refusal, %s, keeps the status and headers', async (_, wrap) => {
      const refuse = wrap(framework.refuseWith(({ name }) => `slow down on ${name}`));
      const { get, seen } = await serve({ limiter: hourly(1), refuse });
      const [, refusal] = await inTurn(2, () => get());
      expect(refusal).toMatchObject({ status: 429, body: 'slow down on api', headers: { 'retry-after': '3600' } });
      expect(seen).toHaveLength(1);
    });
  });

  describe('clients', () => {
    /** The keys that were charged, among those given. */
    async function charged(options, headers, candidates, settings) {
      const limiter = hourly(9);
      await (await serve({ limiter, ...options }, settings)).get(headers);
      return candidates.filter((key) => limiter.peek(key).remaining === 8);
    }
    const CHAIN = ['198.51.100.9', '203.0.113.7', '10.0.0.2', HOST];
    const through = forwarded(CHAIN.slice(0, 3).join(', '));

    test.each([
      [1, '10.0.0.2'],
      ['2', '203.0.113.7'],
      [9, '198.51.100.9'],
      [0, HOST],
      [false, HOST],
      ['loopback', '10.0.0.2'],
      ['loopback, 10.0.0.0/8', '203.0.113.7'],
      [['10.0.0.0/8'], HOST],
    ])('with trustProxy %j the client is %s, and there is no warning', async (trustProxy, client) => {
      const warnings = catchWarnings();
      expect(await charged({ trustProxy }, through, CHAIN)).toEqual([client]);
      expect(warnings).toEqual([]);
    });

    test.each([forwarded('203.0.113.7'), { forwarded: 'for=203.0.113.7' }, { 'x-real-ip': '203.0.113.7' }])(
      'with no trust set, %j is ignored, with one warning',
      async (headers) => {
        const warnings = catchWarnings();
        const limiter = hourly(9);
        const { get } = await serve({ limiter });
        await get();
        expect(warnings).toEqual([]);
        await inTurn(3, () => get(headers));
        expect(await used(limiter, HOST)).toBe(4);
        expect(warnings).toMatchObject([
          { code: 'TOKENWELL_UNTRUSTED_PROXY', message: expect.stringContaining('trustProxy') },
        ]);
      },
    );

    if (framework.hasTrust) {
      test("the framework's own setting counts, unless trustProxy is given", async () => {
        const warnings = catchWarnings();
        const trust = 'loopback, 10.0.0.0/8';
        expect(await charged({}, through, CHAIN, { trust })).toEqual(['203.0.113.7']);
        expect(await charged({}, forwarded('203.0.113.7:5000'), CHAIN, { trust })).toEqual(['203.0.113.7']);
        expect(await charged({}, forwarded('nonsense'), CHAIN, { trust })).toEqual([HOST]);
        expect(await charged({ trustProxy: false }, through, CHAIN, { trust })).toEqual([HOST]);
        expect(warnings).toEqual([]);
      });

      test('a framework that trusts everyone brings one warning', async () => {
        const warnings = catchWarnings();
        const { get } = await serve({ limiter: hourly(9) }, { trust: true });
        await inTurn(2, () => get(through));
        expect(warnings).toMatchObject([{ code: 'TOKENWELL_TRUSTS_ANYONE' }]);
      });
    }

    test('a blocked client that resets its connection does not reach the handler', async () => {
      const limiter = hourly(99);
      limiter.block(HOST, '1h');
      const { get, seen, port } = await serve({ limiter });
      await inTurn(5, async () => {
        const socket = connect(port, HOST);
        await new Promise((resolve) => socket.write('POST / HTTP/1.1\r\nHost: a\r\n\r\n', resolve));
        socket.resetAndDestroy();
      });
      expect([(await get()).status, seen.length]).toEqual([429, 0]);
    });

    test.each([
      ['203.0.113.7:5000', '203.0.113.7:5001', '203.0.113.8:5000'],
      ['[2001:db8::1]:5000', '[2001:db8::1]:5001', '[2001:db9::1]:5000'],
      ['::ffff:192.0.2.1', '192.0.2.1', '::ffff:192.0.2.2'],
      ['2001:db8:0:1200::1', '2001:DB8:0:12ff:1::9', '2001:db8:0:1300::1'],
      ['junk', 'other junk', '192.0.2.1'],
    ])('%s and %s are one client, and %s is another', async (...addresses) => {
      const { get } = await serve({ limiter: hourly(1), trustProxy: 1 });
      expect(statusesOf(await inTurn(3, (i) => get(forwarded(addresses[i]))))).toEqual([200, 429, 200]);
    });

    test('a proxy on a Unix socket is on loopback', async () => {
      const folder = mkdtempSync(joinPath(tmpdir(), 'tokenwell-'));
      onTestFinished(() => rmSync(folder, { recursive: true }));
      const path = joinPath(folder, 'http.sock');
      expect(await charged({ trustProxy: 'loopback' }, through, CHAIN, { path })).toEqual(['10.0.0.2']);
    });

    test("a missing key is the address's, which no key can spend", async () => {
      const limiter = hourly(2);
      const { get } = await serve({ limiter, key: header('x-key') });
      for (const key of [HOST, `tokenwell:address:${HOST}`])
        expect(statusesOf(await inTurn(3, () => get({ 'x-key': key })))).toEqual([200, 200, 429]);
      expect(statusesOf([await get(), await get({ 'x-key': '' }), await get()])).toEqual([200, 200, 429]);
      limiter.reset(`tokenwell:address:${HOST}`);
      expect((await get()).status).toBe(200);
    });

    test.each(Object.keys(KINDS))('on a %s, an over-long key has a bucket of its own', async (kind) => {
      const { get } = await serve({ limiter: await KINDS[kind]({ rate: 0, burst: 1 }), key: header('x-key') });
      const responses = await inTurn(3, (i) => get({ 'x-key': 'k'.repeat(10_000) + 'aab'[i] }));
      expect(statusesOf(responses)).toEqual([200, 429, 200]);
    });

    test.each([
      [() => 0, '0'],
      [() => 42n, '42'],
      [false, undefined],
    ])('key %s charges %j', async (key, bucket) => {
      expect(await charged({ key }, {}, [HOST, bucket])).toEqual([bucket]);
    });
  });

  describe('options', () => {
    test.each([
      ['synchronous', (read) => read],
      ['async', (read) => async (request) => read(request)],
    ])('limiter, key, cost and skip may be %s', async (_, wrap) => {
      const free = hourly(5);
      const plans = { free, paid: free.withLimit({ rate: 50, burst: 50 }) };
      const { get, seen } = await serve({
        limiter: wrap((request) => plans[header('x-plan')(request)]),
        key: wrap(header('x-plan')),
        cost: wrap((request) => Number(header('x-cost')(request))),
        skip: wrap(header('x-skip')),
      });
      const ask = (plan, more) => get({ 'x-plan': plan, 'x-cost': 3, ...more });
      expect(statusesOf(await inTurn(2, () => ask('free')))).toEqual([200, 429]);
      expect((await ask('paid')).headers).toMatchObject({
        ratelimit: '"api";r=47;t=216',
        'ratelimit-policy': '"api";q=50;w=3600',
      });
      const skipped = await ask('free', { 'x-skip': 'yes' });
      expect([skipped.status, skipped.headers.ratelimit, seen[2]]).toEqual([200, undefined, undefined]);
      expect(await used(free, 'free')).toBe(3);
    });

    const fail = () => {
      throw new Error('no session');
    };
    test.each([
      [{ key: fail }, 'no session'],
      [{ skip: async () => fail() }, 'no session'],
      [{ limiter: async () => fail(), key: fail }, 'no session'],
      [{ cost: 9, refuse: async () => fail() }, 'no session'],
      [{ key: () => ['alice'] }, "key's result must be text, a number or nothing, but got an array"],
      [{ cost: () => Number.NaN }, "cost's result must be a whole number"],
      [{ cost: () => -1 }, "cost's result must be a whole number"],
      [{ limiter: () => undefined }, "limiter's result must be a limiter or a quota"],
    ])('%o is an error for the framework, and the handler does not run', async (options, message) => {
      const limiter = hourly(5);
      const { get, seen } = await serve({ limiter, ...options });
      expect(await get()).toMatchObject({ status: 500, body: expect.stringContaining(message) });
      expect([seen.length, limiter.stats().allowed]).toEqual([0, 0]);
    });

    test.each([undefined, 'route'])('a rejection with %j is an error too', async (reason) => {
      const { get, seen } = await serve({ limiter: hourly(5), key: () => Promise.reject(reason) });
      expect([(await get()).status, seen.length]).toEqual([500, 0]);
    });

    test.each(Object.keys(KINDS))('a limiter and a %s, each with its key: a refusal charges neither', async (kind) => {
      const users = hourly(2, { name: 'user' });
      const everyone = await KINDS[kind]({ name: 'all', rate: 1, per: '1m', burst: 3 }, manualClock());
      const { get } = await serve({ key: header('x-user'), limits: [users, { limiter: everyone, key: false }] });
      const responses = await inTurn(5, (i) => get({ 'x-user': 'aaabb'[i] }));
      expect(responses.map(({ status, headers }) => `${status} ${headers.ratelimit}`)).toEqual([
        '200 "user";r=1;t=3600',
        '200 "user";r=0;t=7200',
        '429 "user";r=0;t=3600',
        '200 "all";r=0;t=180',
        '429 "all";r=0;t=60',
      ]);
      expect(responses[0].headers['ratelimit-policy']).toBe('"user";q=2;w=7200, "all";q=3;w=180');
      expect(await used(users, 'b')).toBe(1);
      for (const limit of [users, everyone]) expect(limit.stats()).toMatchObject({ allowed: 3, denied: 1 });
    });

    test('one of several limits can be skipped, and have its own cost', async () => {
      const [first, second] = [hourly(9), hourly(9, { name: 'second' })];
      const { get } = await serve({ limits: [first, { limiter: second, cost: 4, skip: header('x-skip') }] });
      await get();
      expect((await get({ 'x-skip': 'yes' })).headers['ratelimit-policy']).toBe('"api";q=9;w=32400');
      expect([await used(first, HOST), await used(second, HOST)]).toEqual([2, 4]);
    });

    test.each(Object.keys(KINDS))(
      'of a limiter and a %s with one name, the one that decided is shown',
      async (kind) => {
        const everyone = await KINDS[kind]({ rate: 1, per: '1m', burst: 2 }, manualClock());
        const limits = [hourly(2), hourly(9, { name: 'other' }), { limiter: everyone, key: false }];
        const { get } = await serve({ key: header('x-user'), limits });
        const responses = await inTurn(3, (i) => get({ 'x-user': 'abc'[i] }));
        expect(responses.map(({ headers }) => [headers.ratelimit, headers['ratelimit-policy']])).toEqual([
          ['"api";r=1;t=3600', '"api";q=2;w=7200, "other";q=9;w=32400'],
          ['"api";r=0;t=120', '"api";q=2;w=120, "other";q=9;w=32400'],
          ['"api";r=0;t=60', '"api";q=2;w=120, "other";q=9;w=32400'],
        ]);
      },
    );

    test.each(Object.keys(KINDS))('after a delay, the %s that decided is shown for its name', async (kind) => {
      const clock = manualClock();
      const limiter = await KINDS[kind]({ rate: 1, per: '1s', burst: 1 }, clock);
      const { get } = await serve({ limits: [hourly(9, { clock }), limiter], delay: 1500 });
      const all = together(3, () => get());
      await until(() => limiter.stats().denied === 1);
      clock.advance(1000);
      expect((await all).map(({ status, headers }) => `${status} ${headers['ratelimit-policy']}`).sort()).toEqual(
        [200, 200, 429].map((status) => `${status} "api";q=1;w=1`),
      );
    });

    test('stacked middleware adds to the lists, and leaves the stricter in single fields', async () => {
      const headers = ['ietf', 'x-ratelimit'];
      const { get, seen } = await serve(
        [3, 2, 5].map((burst) => ({ limiter: hourly(burst, { name: `of ${burst}` }), headers })),
      );
      const response = await get();
      expect(itemsOf(response.headers.ratelimit).map(({ name, r }) => [name, r])).toEqual([
        ['of 3', 2],
        ['of 2', 1],
        ['of 5', 4],
      ]);
      expect(itemsOf(response.headers['ratelimit-policy']).map(({ q }) => q)).toEqual([3, 2, 5]);
      expect([response.headers['x-ratelimit-limit'], seen[0].name]).toEqual(['2', 'of 2']);
    });

    test('a refusal that no wait helps has no reset, whatever an earlier layer said', async () => {
      const { get } = await serve([1, 0].map((burst) => ({ limiter: hourly(burst), headers: 'x-ratelimit' })));
      const { status, headers } = await get();
      expect([status, headers['x-ratelimit-limit'], headers['x-ratelimit-reset']]).toEqual([429, '0', undefined]);
    });

    test.each([0, 1])('the handler sees the limit in force, not a shadow in place %d', async (place) => {
      const layers = [{ limiter: hourly(5) }].toSpliced(place, 0, {
        limiter: hourly(0, { name: 'trial' }),
        shadow: true,
      });
      const { get, seen } = await serve(layers);
      await get();
      expect(seen).toMatchObject([{ name: 'api', allowed: true }]);
    });

    test('shadow mode only counts', async () => {
      const limiter = hourly(1);
      const { get, seen } = await serve({ limiter, shadow: true, delay: '2h' });
      const responses = await inTurn(3, () => get());
      expect(statusesOf(responses)).toEqual([200, 200, 200]);
      expect(Object.keys(responses[2].headers).join()).not.toMatch(/ratelimit|retry/);
      expect(seen.map(({ allowed }) => allowed)).toEqual([true, false, false]);
      expect(limiter.stats()).toMatchObject({ allowed: 1, denied: 2 });
    });

    test.each([fail, async () => fail()])('shadow mode survives a key of %s, with one warning', async (key) => {
      const warnings = catchWarnings();
      const { get } = await serve({ limiter: hourly(1), shadow: true, key });
      expect(statusesOf(await inTurn(2, () => get()))).toEqual([200, 200]);
      expect(warnings).toMatchObject([{ message: expect.stringContaining('no session') }]);
    });
  });

  describe.each(Object.keys(KINDS))('counting on a %s', (kind) => {
    const make = KINDS[kind];

    test('of 100 wrong passwords at once, 5 reach the handler', async () => {
      const { open, handle } = gate();
      const limiter = await make({ algorithm: 'sliding-log', limit: 5, per: '15m' });
      const { get, seen } = await serve({ limiter, count: 'failures' }, { handle });
      const attempts = together(100, () => get({ 'x-hold': 1, 'x-status': 401 }));
      await until(() => limiter.stats().allowed + limiter.stats().denied === 100);
      open();
      const responses = await attempts;
      expect([seen.length, count(responses, 401), count(responses, 429)]).toEqual([5, 5, 95]);
      expect((await get()).status).toBe(429);
    });

    test.each(ALGORITHMS.filter((name) => name !== 'leaky-bucket'))('%s: only failures count', async (algorithm) => {
      const { get } = await serve({
        limiter: await make(optionsOf(algorithm, 2, '1d'), manualClock()),
        count: 'failures',
      });
      const statuses = [200, 200, 200, 401, 302, 200, 500];
      expect(statusesOf(await inTurn(8, (i) => get({ 'x-status': statuses[i] ?? 200 })))).toEqual([...statuses, 429]);
    });

    test("only successes count, and the limiter's own 429 is not refunded", async () => {
      const { get } = await serve({ limiter: await make({ rate: 0, burst: 1 }), count: 'successes' });
      const responses = await inTurn(6, (i) => get({ 'x-status': i < 2 ? 500 : 200 }));
      expect(statusesOf(responses)).toEqual([500, 500, 200, 429, 429, 429]);
    });

    test('isFailure decides, for all the limits', async () => {
      const limits = [hourly(2), await make({ name: 'other', rate: 0, burst: 2 })];
      const { get } = await serve({
        limits,
        count: 'failures',
        isFailure: async (request) => header('x-wrong')(request),
      });
      const responses = await inTurn(6, (i) => get(i < 3 ? { 'x-status': 404 } : { 'x-wrong': 1 }));
      expect(statusesOf(responses)).toEqual([404, 404, 404, 200, 200, 429]);
    });

    test.each(WINDOWS)('%s: a slow success frees its own token, not that of a later failure', async (algorithm) => {
      const clock = manualClock();
      const { open, handle } = gate();
      const limiter = await make(optionsOf(algorithm, 2, '1m'), clock);
      const { get, seen } = await serve({ limiter, count: 'failures' }, { handle });
      const slow = get({ 'x-hold': 1 });
      await until(() => seen.length === 1);
      clock.advance(120_000);
      await inTurn(2, () => get({ 'x-status': 401 }));
      open();
      expect(statusesOf([await slow, await get()])).toEqual([200, 429]);
    });

    test.each(['token-bucket', ...WINDOWS])(
      '%s: a slow success is refunded whole, whoever is reset',
      async (algorithm) => {
        const clock = manualClock();
        const { open, handle } = gate();
        const limiter = await make(optionsOf(algorithm, 4, '4m'), clock);
        const { get, seen } = await serve({ limiter, count: 'failures' }, { handle });
        await get({ 'x-status': 401 });
        const slow = get({ 'x-hold': 1 });
        await until(() => seen.length === 2);
        clock.advance(60_000);
        await limiter.take('another');
        await limiter.reset('another');
        open();
        await slow;
        await expect.poll(() => used(limiter, HOST)).toBe(algorithm === 'token-bucket' ? 0 : 1);
      },
    );

    test.each([
      ['failures', 401],
      ['successes', 200],
    ])('counting %s, a client that hangs up keeps its charge', async (counted, status) => {
      const { open, handle } = gate();
      const { get, seen } = await serve({ limiter: await make({ rate: 0, burst: 1 }), count: counted }, { handle });
      const controller = new AbortController();
      const gone = get({ 'x-hold': 1, 'x-status': status }, { signal: controller.signal }).catch(({ name }) => name);
      await until(() => seen.length === 1);
      controller.abort();
      expect([await gone, (await get()).status]).toEqual(['AbortError', 429]);
      open();
      expect((await get()).status).toBe(429);
    });

    test('an isFailure that throws keeps the charge, with a warning', async () => {
      const warnings = catchWarnings();
      const isFailure = () => Promise.reject(new Error('no verdict'));
      const { get } = await serve({ limiter: await make({ rate: 0, burst: 1 }), count: 'failures', isFailure });
      expect(statusesOf(await inTurn(2, () => get()))).toEqual([200, 429]);
      expect(warnings).toMatchObject([{ message: expect.stringContaining('no verdict') }]);
    });
  });

  test.each(['token-bucket', 'sliding-log'])('%s: in an outage, successes go back to the share', async (algorithm) => {
    const limiter = await quotaOf(optionsOf(algorithm, 2, '1d'), await unreachable());
    const { get } = await serve({ limiter, count: 'failures' });
    const responses = await inTurn(7, (i) => get({ 'x-status': i < 4 ? 200 : 401 }));
    expect(statusesOf(responses)).toEqual([200, 200, 200, 200, 401, 401, 429]);
  });

  test('in an outage, a delayed success goes back to the share too', async () => {
    const warnings = catchWarnings();
    const limiter = await quotaOf({ rate: 1, per: '1s', burst: 1 }, await unreachable());
    const { get, seen } = await serve({ limiter, count: 'failures', delay: '5s' });
    expect(statusesOf([await get({ 'x-status': 401 }), await get()])).toEqual([401, 200]);
    expect([seen[1].degraded, (await get()).status, limiter.stats().delayed, warnings]).toEqual([true, 200, 1, []]);
  });

  describe('delay', () => {
    const perSecond = { rate: 1, burst: 1 };
    const SETUPS = {
      'a limiter': async (clock) => [KINDS.limiter(perSecond, clock)],
      'a quota': async (clock) => [await KINDS.quota(perSecond, clock)],
      'two limiters': async (clock) => [KINDS.limiter(perSecond, clock), hourly(9, { name: 'other', clock })],
      'a limiter and a quota': async (clock) => [
        KINDS.limiter(perSecond, clock),
        await KINDS.quota({ name: 'other', rate: 0, burst: 9 }, clock),
      ],
    };

    test.each(Object.keys(SETUPS))(
      'on %s, requests pass at their times, and those too far off are refused',
      async (setup) => {
        const clock = manualClock();
        const limits = await SETUPS[setup](clock);
        const { get, seen } = await serve({ limits, delay: 2500 });
        const all = together(5, () => get());
        await until(() => limits[0].stats().denied === 2);
        for (const passed of [1, 2]) {
          clock.advance(999);
          await sleep(20);
          expect(seen).toHaveLength(passed);
          clock.advance(1);
          await until(() => seen.length > passed);
        }
        const responses = await all;
        expect(responses.map(({ status, headers }) => [status, headers['retry-after']]).sort()).toEqual([
          ...Array(3).fill([200, undefined]),
          ...Array(2).fill([429, '3']),
        ]);
        for (const { headers } of responses) expect(itemsOf(headers.ratelimit)).toMatchObject([{ name: 'api', r: 0 }]);
        expect(limits[0].stats()).toMatchObject({ allowed: 3, denied: 2, delayed: 2 });
        for (const other of limits.slice(1)) expect(await used(other, HOST)).toBe(3);
      },
    );

    test('a refusal by a quota after the wait for a limiter leaves nothing charged', async () => {
      const clock = manualClock();
      const limits = await SETUPS['a limiter and a quota'](clock);
      const { get } = await serve({ limits, delay: 1500 });
      await get();
      const held = get();
      await until(() => limits[0].peek(HOST).retryAfterMs === 2000);
      await limits[1].block(HOST, '1h');
      clock.advance(1000);
      expect(await held).toMatchObject({ status: 429, headers: { 'retry-after': '3599' } });
      expect(await used(limits[0], HOST)).toBe(0);
    });

    test('a client that leaves gives up its place, and never reaches the handler', async () => {
      const clock = manualClock();
      const limiter = KINDS.limiter(perSecond, clock);
      const { get, seen } = await serve({ limiter, delay: '1m' });
      await get();
      const controller = new AbortController();
      const gone = get({}, { signal: controller.signal }).catch(() => {});
      await until(() => limiter.peek(HOST).retryAfterMs === 2000);
      controller.abort();
      await gone;
      await until(() => limiter.peek(HOST).retryAfterMs === 1000);
      clock.advance(1000);
      expect([(await get()).status, seen.length]).toEqual([200, 2]);
    });

    test('a delayed success is refunded too', async () => {
      const clock = manualClock();
      const limiter = KINDS.limiter(perSecond, clock);
      const { get } = await serve({ limiter, delay: '1m', count: 'failures' });
      await get({ 'x-status': 401 });
      const held = get();
      await until(() => limiter.peek(HOST).retryAfterMs === 2000);
      clock.advance(1000);
      expect((await held).status).toBe(200);
      await expect.poll(() => used(limiter, HOST)).toBe(0);
    });
  });

  test.each(ALGORITHMS)(
    '%s: a sole client that obeys Retry-After is never refused twice running',
    async (algorithm) => {
      const steps = fc.array(fc.record({ cost: fc.integer({ min: 1, max: 3 }), pauseMs: fc.nat(700) }), {
        minLength: 12,
      });
      const setup = fc.record({
        size: fc.integer({ min: 3, max: 6 }),
        perMs: fc.integer({ min: 1500, max: 20_000 }),
        steps,
      });
      let limits;
      const picks = [0, 1].map((index) => ({ limiter: () => limits[index] }));
      const { get } = await serve({ limits: picks, cost: (request) => Number(header('x-cost')(request)) });
      let refusals = 0;
      for (const { size, perMs, steps } of fc.sample(setup, { seed: 5, numRuns: 4 })) {
        const clock = manualClock();
        limits = [optionsOf(algorithm, size, perMs), { rate: 3, per: 3333, burst: 4 }].map((each) =>
          KINDS.limiter(each, clock),
        );
        for (const { cost, pauseMs } of steps) {
          clock.advance(pauseMs);
          const { status, headers } = await get({ 'x-cost': cost });
          if (status === 200) continue;
          refusals++;
          clock.advance(1000 * headers['retry-after']);
          expect((await get({ 'x-cost': cost })).status).toBe(200);
        }
      }
      expect(refusals).toBeGreaterThan(10);
    },
  );
});
