// What is particular to each adapter.

import { EventEmitter, once } from 'node:events';
import { connect, createServer } from 'node:http2';
import { promiseHooks } from 'node:v8';
import express from 'express';
import Fastify from 'fastify';
import { Hono } from 'hono';
import { createLimiter, manualClock } from 'tokenwell';
import { rateLimit as forFastify } from 'tokenwell/fastify';
import { rateLimit as forHono, clientAddress as honoAddress } from 'tokenwell/hono';
import { rateLimit } from 'tokenwell/http';
import { describe, expect, onTestFinished, test } from 'vitest';
import { HOST, inTurn, send, statusesOf } from '../support/http.js';
import { catchWarnings, listen } from './frameworks.js';

const fixed = (burst, name) => createLimiter({ name, rate: 0, burst });

describe('a local limiter adds no promise', () => {
  const OPTIONS = [
    () => ({ limiter: fixed(9) }),
    () => ({ limits: [fixed(9), fixed(9)], key: () => 'k', cost: () => 2, skip: () => false, delay: '1s' }),
  ];
  function counter() {
    const made = { promises: 0 };
    onTestFinished(promiseHooks.onInit(() => void made.promises++));
    return made;
  }

  test.each(OPTIONS)('in node:http, with %s', async (options) => {
    const made = counter();
    const limit = rateLimit(options());
    const port = await listen((request, response) => {
      const before = made.promises;
      limit(request, response, () => response.end(`${made.promises - before}`));
    });
    expect((await send(port)).body).toBe('0');
  });

  test('nor does its refund', async () => {
    const [made, limiter, response] = [counter(), fixed(9), new EventEmitter()];
    Object.assign(response, { setHeader() {}, statusCode: 200 });
    rateLimit({ limiter, key: false, count: 'failures' })({}, response, () => {});
    Object.assign(response, { headersSent: true }).emit('close');
    expect([made.promises, limiter.stats().allowed, limiter.peek().remaining]).toEqual([0, 1, 9]);
  });

  test.each(OPTIONS)('in Fastify, with %s', async (options) => {
    const made = counter();
    let before;
    const app = Fastify().addHook('onRequest', (_request, _reply, done) => {
      before = made.promises;
      done();
    });
    await app.register(forFastify, options());
    await app.get('/', () => `${made.promises - before}`).ready();
    expect((await send(await listen(app.routing))).body).toBe('0');
  });

  test.each(OPTIONS)('in Hono, over a middleware that only goes on, with %s', async (options) => {
    const made = counter();
    const promisesWith = async (middleware) => {
      const app = new Hono().use(middleware).get('/', (c) => c.text('ok'));
      const env = { incoming: { headers: {}, socket: { remoteAddress: HOST } }, outgoing: { setHeader() {} } };
      const request = new Request(`http://${HOST}/`);
      const before = made.promises;
      await app.fetch(request, env);
      return made.promises - before;
    };
    const goOn = (_, next) => next();
    const [, ours, least] = await inTurn(3, (i) => promisesWith(i === 1 ? forHono(options()) : goOn));
    expect(ours).toBe(least);
  });
});

describe('node:http', () => {
  test('a next that takes no error is not called with one', async () => {
    const warnings = catchWarnings();
    const limit = rateLimit({ limiter: fixed(9), key: (request) => request.user.id });
    const port = await listen((request, response) => limit(request, response, () => response.end('handled')));
    expect(await send(port)).toMatchObject({ status: 500, body: '' });
    expect(warnings).toMatchObject([{ message: expect.stringContaining("reading 'id'") }]);
  });

  test('a request that was answered while its key was looked up does no harm', async () => {
    const app = express().use((_, response, next) => {
      next();
      response.status(504).end();
    });
    const limiter = fixed(1);
    const errors = [];
    app
      .use(rateLimit({ limiter, key: async () => 'k' }), () => {})
      .use((error, _request, _response, _next) => errors.push(error));
    const port = await listen(app);
    expect(statusesOf(await inTurn(2, () => send(port)))).toEqual([504, 504]);
    expect([errors, limiter.stats().denied]).toEqual([[], 1]);
  });
});

describe('node:http2', () => {
  /** Returns a function that sends a request. */
  async function serve(listener) {
    const server = createServer(listener).listen(0, HOST);
    await once(server, 'listening');
    const session = connect(`http://${HOST}:${server.address().port}`);
    onTestFinished(() => {
      session.destroy();
      server.close();
    });
    return (path = '/') => session.request({ ':path': path }).resume();
  }

  test('failures are counted by address, and then refused', async () => {
    const limiter = fixed(1);
    const limit = rateLimit({ limiter, count: 'failures' });
    const ask = await serve((request, response) =>
      limit(request, response, () => response.writeHead(Number(request.url.slice(1))).end()),
    );
    const answer = async (path) => (await once(ask(path), 'response'))[0];
    expect(await answer('/200')).toMatchObject({ ':status': 200, ratelimit: '"default";r=0' });
    await expect.poll(() => limiter.peek(HOST).remaining).toBe(1);
    expect([await answer('/401'), await answer('/200')]).toMatchObject([{ ':status': 401 }, { ':status': 429 }]);
  });

  test('a request that was cancelled before its delay books no tokens', async () => {
    const limiter = createLimiter({ rate: 1, burst: 1, initial: 0, clock: manualClock() });
    const limit = rateLimit({ limiter, key: false, delay: '1h' });
    const events = new EventEmitter();
    const ask = await serve((...pair) => events.emit('request', ...pair));
    const stream = ask();
    const [request, response] = await once(events, 'request');
    stream.destroy();
    await once(response, 'close');
    limit(request, response, () => {});
    expect(limiter.peek().retryAfterMs).toBe(1000);
  });
});

describe('Fastify', () => {
  const ok = async () => 'ok';
  async function serve(options, declare) {
    const app = Fastify();
    await app.register(forFastify, options);
    declare(app);
    await app.ready();
    const port = await listen(app.routing);
    return (count, path, more) => inTurn(count, () => send(port, { path, ...more })).then(statusesOf);
  }

  test.each(['onRequest', 'preValidation', 'preHandler'])(
    "a route's limit runs after its %s authentication",
    async (hook) => {
      const authenticate = async (request, reply) => {
        request.user = request.headers.authorization;
        if (request.user === undefined) await reply.code(401).send();
      };
      const rateLimit = { limiter: fixed(1), key: ({ user }) => user };
      const ask = await serve({ limiter: fixed(6) }, (app) =>
        app.get('/', { [hook]: authenticate, config: { rateLimit } }, ok),
      );
      expect(await ask(2, '/', { headers: { authorization: 'alice' } })).toEqual([200, 429]);
      expect(await ask(2, '/', { headers: { authorization: 'bob' } })).toEqual([200, 429]);
      // The plugin's limit still covers those who fail to log in.
      expect(await ask(3, '/')).toEqual([401, 401, 429]);
    },
  );

  test('routes can leave, replace or change the limit, which also covers unknown paths', async () => {
    const ask = await serve({ limiter: fixed(7), key: () => 'k' }, (app) => {
      app.get('/health', { config: { rateLimit: false } }, ok);
      app.get('/own', { config: { rateLimit: { limiter: fixed(2), replace: true } } }, ok);
      app.get('/dear', { config: { rateLimit: { cost: 3 } } }, ok);
    });
    expect(await ask(3, '/own')).toEqual([200, 200, 429]);
    expect(await ask(3, '/dear')).toEqual([200, 200, 429]);
    expect(await ask(2, '/missing')).toEqual([404, 429]);
    expect(await ask(1, '/health')).toEqual([200]);
  });

  test.each([
    [{}, [401, 401, 401, 401, 429]],
    [{ cost: 2 }, [401, 401, 429, 429, 429]],
    [{ key: ({ user }) => user }, [401, 401, 401, 401, 429]],
  ])('a route with %o still limits requests that fail to authenticate', async (rateLimit, statuses) => {
    const onRequest = (_, reply) => reply.code(401).send();
    const ask = await serve({ limiter: fixed(4) }, (app) => app.get('/', { onRequest, config: { rateLimit } }, ok));
    expect(await ask(5, '/')).toEqual(statuses);
  });

  test.each([{ shadow: true }, { skip: () => true }, { count: 'failures' }, { cost: 0 }])(
    "the plugin's %o does not weaken a route's own limiter",
    async (options) => {
      const config = { rateLimit: { limiter: fixed(1) } };
      const ask = await serve({ limiter: fixed(9), ...options }, (app) => app.get('/', { config }, ok));
      expect(await ask(2, '/')).toEqual([200, 429]);
    },
  );

  test('a shadow leaves the routes of a limit in force, and of @fastify/rate-limit, as they are', async () => {
    const [trial, app, other] = [fixed(9), Fastify(), Fastify()];
    await app.register(forFastify, { limiter: fixed(2) });
    await other.register(import('@fastify/rate-limit'));
    for (const [each, rateLimit] of [
      [app, { cost: 2 }],
      [other, { max: 1, timeWindow: 60_000 }],
    ]) {
      await each.register(forFastify, { limiter: trial, shadow: true });
      each.get('/', { config: { rateLimit } }, ok);
      expect((await inTurn(2, () => each.inject('/'))).map(({ statusCode }) => statusCode)).toEqual([200, 429]);
    }
    expect(trial.stats().allowed).toBe(3);
  });

  test('an async refuse that gives nothing sends an empty refusal', async () => {
    const ask = await serve({ limiter: fixed(0), refuse: async () => {} }, (app) => app.get('/', ok));
    expect(await ask(1, '/')).toEqual([429]);
  });

  test('a count of proxies, which Fastify ignores, brings the warning', async () => {
    const warnings = catchWarnings();
    const app = await Fastify({ trustProxy: 1 }).register(forFastify, { limiter: fixed(9) });
    await app.inject({ url: '/', headers: { 'x-forwarded-for': '203.0.113.7' } });
    expect(warnings).toMatchObject([{ code: 'TOKENWELL_UNTRUSTED_PROXY' }]);
  });

  test('with no limit of its own it serves only routes, once each, for HEAD and shared hooks too', async () => {
    const limiter = fixed(4);
    const shared = { preHandler: [async () => {}], config: { rateLimit: { limiter } } };
    const ask = await serve({ trustProxy: 1 }, (app) => {
      app.get('/a', shared, ok).get('/free', ok);
      app.register(async (child) => void child.get('/', shared, ok), { prefix: '/b' });
    });
    const headers = { 'x-forwarded-for': '203.0.113.7' };
    for (const [method, path] of [
      ['GET', '/a'],
      ['HEAD', '/a'],
      ['GET', '/b'],
      ['GET', '/b/'],
    ])
      expect(await ask(1, path, { method, headers })).toEqual([200]);
    expect(await ask(1, '/free', { headers })).toEqual([200]);
    expect([limiter.peek('203.0.113.7').remaining, limiter.stats().allowed]).toEqual([0, 4]);
  });

  test('a nested registration covers its own routes, and alone serves their limits', async () => {
    const [outer, inner] = [fixed(9), fixed(4)];
    const ask = await serve({ limiter: outer }, (app) => {
      app.get('/outer', ok).register(async (child) => {
        await child.register(forFastify, { limiter: inner });
        child.get('/inner', { config: { rateLimit: { cost: 2 } } }, ok);
      });
    });
    expect(await ask(3, '/inner')).toEqual([200, 200, 429]);
    expect(await ask(1, '/outer')).toEqual([200]);
    expect(outer.peek(HOST).remaining).toBe(5);
  });

  test('without an await, plain routes are limited, and one with its own limit fails rather than go without', async () => {
    const app = Fastify().register(forFastify, { limiter: fixed(1) });
    app.get('/', ok).get('/own', { config: { rateLimit: { limiter: fixed(1) } } }, ok);
    expect((await inTurn(2, () => app.inject('/'))).map(({ statusCode }) => statusCode)).toEqual([200, 429]);
    expect((await app.inject('/own')).json()).toMatchObject({
      statusCode: 500,
      message: expect.stringContaining('await app.register'),
    });
  });

  test('a later hook can key on the body, and inject sees refunds', async () => {
    const app = Fastify();
    await app.register(forFastify, {
      limiter: fixed(1),
      hook: 'preHandler',
      key: ({ body }) => body.user,
      count: 'failures',
    });
    app.post('/', async ({ body }, reply) => reply.code(body.status).send());
    const bodies = [
      ['a', 200],
      ['a', 401],
      ['a', 200],
      ['b', 200],
    ].map(([user, status]) => ({ user, status }));
    const responses = await inTurn(4, (i) => app.inject({ method: 'POST', url: '/', body: bodies[i] }));
    expect(responses.map(({ statusCode }) => statusCode)).toEqual([200, 401, 429, 200]);
  });

  test('bad options are refused at the start', async () => {
    const register = async (options) => void (await Fastify().register(forFastify, options));
    await expect(register({ limiter: undefined })).rejects.toThrow('limiter must be');
    await expect(register({ trustProxy: true })).rejects.toThrow('trustProxy');
    await expect(register({ limiter: fixed(1), hook: 'onSend' })).rejects.toThrow('hook must be one of');
    const route = (rateLimit) => serve({}, (app) => app.get('/', { config: { rateLimit } }, ok));
    await expect(route({ max: 3 })).rejects.toThrow("Unknown option 'max'");
    await expect(route({ cost: 3 })).rejects.toThrow('limiter must be');
  });
});

describe('Hono, with no Node socket', () => {
  test('requests share one limit, with a warning, and any response has the headers', async () => {
    const warnings = catchWarnings();
    const app = new Hono()
      .use(forHono({ limiter: fixed(1, 'api') }))
      .get('/', () => Response.redirect(`http://${HOST}/`));
    const responses = await inTurn(2, () => app.request('/'));
    expect(responses.map(({ status, headers }) => `${status} ${headers.get('ratelimit')}`)).toEqual([
      '302 "api";r=0',
      '429 "api";r=0',
    ]);
    expect(warnings).toMatchObject([{ code: 'TOKENWELL_NO_SOCKET' }]);
  });

  test("a refusal in a Response of the user's own is no 200", async () => {
    const refuse = () => Response.json({ slow: 'down' });
    const response = await new Hono().use(forHono({ limiter: fixed(0), key: false, refuse })).request('/');
    expect([response.status, await response.json()]).toEqual([429, { slow: 'down' }]);
  });

  test('a count of proxies still finds the client', async () => {
    const app = new Hono().get('/', (c) => c.text(honoAddress(c, { trustProxy: 1 })));
    const response = await app.request('/', { headers: { 'x-forwarded-for': '198.51.100.9, 203.0.113.7' } });
    expect(await response.text()).toBe('203.0.113.7');
  });
});
