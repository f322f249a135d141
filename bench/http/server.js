// One contender's server. Usage: node bench/http/server.js JOB CONTENDER PORT REDIS_URL
// Ours and the baseline send the fields that the peer does. Nothing else runs in the process.

import { createServer } from 'node:http';
import { createLimiter } from 'tokenwell';
import { connect } from 'tokenwell/fleet';
import { BASELINE, HTTP_JOBS } from './jobs.js';

const [name, contender, port, redis] = process.argv.slice(2);
const { framework, clients, refuses } = HTTP_JOBS[name];
const HOST = '127.0.0.1';
const BODY = 'hello';
const size = refuses ? 1 : 1e9;
const HOUR = 3_600_000;
const isPeer = /rate-limit/.test(contender);
const isOurs = !isPeer && contender !== 'bare' && contender !== BASELINE;
const trustProxy = clients ? 'loopback' : undefined;

async function ours(headers) {
  const limit = refuses ? { rate: 1, per: HOUR, burst: 1 } : { rate: 1e6, burst: size };
  const make = async (name) =>
    contender === 'quota' ? (await connect({ redis })).quota({ name, ...limit }) : createLimiter({ name, ...limit });
  const options = { headers, trustProxy };
  if (contender === 'two limiters') return { ...options, limits: [await make('api'), await make('all')] };
  if (contender.endsWith('async key')) options.key = async () => 'user';
  if (contender.endsWith('failures')) options.count = 'failures';
  return { ...options, limiter: await make('api') };
}

async function redisClient() {
  return contender.endsWith('Redis')
    ? new (await import('ioredis')).Redis(redis, { enableAutoPipelining: true })
    : undefined;
}

const trio = (prefix, reset) => [
  [`${prefix}-limit`, `${size}`],
  [`${prefix}-remaining`, `${size - 1}`],
  [`${prefix}-reset`, reset],
];

function setAll(response, fields) {
  for (const [field, value] of fields) response.setHeader(field, value);
}

const LISTENERS = {
  async Fastify() {
    const app = (await import('fastify')).default({ trustProxy: isPeer && trustProxy });
    const fields = trio('x-ratelimit', '3600');
    if (contender === BASELINE)
      app.addHook('onRequest', (_, reply, done) => {
        for (const [field, value] of fields) reply.header(field, value);
        done();
      });
    if (isOurs) await app.register((await import('tokenwell/fastify')).rateLimit, await ours('x-ratelimit-seconds'));
    if (isPeer) {
      const options = { max: size, timeWindow: HOUR, cache: 1e6, redis: await redisClient() };
      await app.register(import('@fastify/rate-limit'), options);
    }
    await app.get('/', (_, reply) => void reply.send(BODY)).ready();
    return app.routing;
  },

  async Express() {
    const app = (await import('express')).default();
    const fields = trio('x-ratelimit', `${Math.ceil(Date.now() / 1000)}`);
    if (contender === BASELINE)
      app.use((_, response, next) => {
        setAll(response, fields);
        next();
      });
    if (isOurs) app.use((await import('tokenwell/http')).rateLimit(await ours('x-ratelimit')));
    if (isPeer) {
      const client = await redisClient();
      const store =
        client && new (await import('rate-limit-redis')).RedisStore({ sendCommand: (...args) => client.call(...args) });
      app.use((await import('express-rate-limit')).rateLimit({ limit: size, windowMs: HOUR, store }));
    }
    return app.get('/', (_, response) => response.send(BODY));
  },

  async Hono() {
    const app = new (await import('hono')).Hono();
    const fields = trio('ratelimit', '3600');
    if (contender === BASELINE)
      app.use((c, next) => {
        setAll(c.env.outgoing, fields);
        return next();
      });
    if (isOurs) app.use((await import('tokenwell/hono')).rateLimit(await ours('ietf-draft-6')));
    if (isPeer) {
      const keyGenerator = (c) => c.env.incoming.socket.remoteAddress;
      app.use((await import('hono-rate-limiter')).rateLimiter({ limit: size, windowMs: HOUR, keyGenerator }));
    }
    return (await import('@hono/node-server')).getRequestListener(app.get('/', (c) => c.text(BODY)).fetch);
  },

  async 'node:http'() {
    const fields = [
      ['ratelimit', `"api";r=${size - 1};t=1`],
      ['ratelimit-policy', `"api";q=${size};w=1000`],
    ];
    const limit = isOurs && (await import('tokenwell/http')).rateLimit(await ours('ietf'));
    if (isOurs) return (request, response) => limit(request, response, () => response.end(BODY));
    return (_, response) => {
      if (contender === BASELINE) setAll(response, fields);
      response.end(BODY);
    };
  },
};

createServer(await LISTENERS[framework]()).listen(Number(port), HOST);
