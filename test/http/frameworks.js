// The same application in each framework: some limits, then a handler that gives a status.

import { once } from 'node:events';
import { createServer } from 'node:http';
import { getRequestListener } from '@hono/node-server';
import connect from 'connect';
import express from 'express';
import Fastify from 'fastify';
import { Hono } from 'hono';
import { rateLimit as forFastify } from 'tokenwell/fastify';
import { rateLimit as forHono } from 'tokenwell/hono';
import { rateLimit } from 'tokenwell/http';
import { onTestFinished } from 'vitest';
import { HOST, send } from '../support/http.js';

const nodeHandler = (handle) => async (request, response) => {
  response.statusCode = await handle(request.headers, request.rateLimit);
  response.end('handled');
};

function connectLike(app, stack, handle) {
  for (const options of stack) app.use(rateLimit(options));
  app.use(nodeHandler(handle));
  return app.use((error, _request, response, _next) => response.writeHead(500).end(error.message));
}

const nodeLike = {
  header: (request, name) => request.headers[name],
  refuseWith: (make) => (_, response, decision) => void response.end(make(decision)),
};

export const FRAMEWORKS = {
  'node:http': {
    ...nodeLike,
    listener: (stack, handle) =>
      stack
        .map((options) => rateLimit(options))
        .reduceRight(
          (rest, limit) => (request, response) =>
            limit(request, response, (error) =>
              error ? response.writeHead(500).end(error.message) : rest(request, response),
            ),
          nodeHandler(handle),
        ),
  },
  Connect: { ...nodeLike, listener: (stack, handle) => connectLike(connect(), stack, handle) },
  Express: {
    ...nodeLike,
    hasTrust: true,
    listener: (stack, handle, trust = false) => connectLike(express().set('trust proxy', trust), stack, handle),
  },
  Fastify: {
    ...nodeLike,
    hasTrust: true,
    refuseWith: (make) => (_request, _reply, decision) => make(decision),
    async listener(stack, handle, trustProxy = false) {
      const app = Fastify({ trustProxy });
      for (const options of stack) await app.register(forFastify, options);
      app.setErrorHandler((error, _, reply) => reply.code(500).send(error.message));
      app.all('/*', async (request, reply) =>
        reply.code(await handle(request.headers, request.rateLimit)).send('handled'),
      );
      await app.ready();
      return app.routing;
    },
  },
  Hono: {
    header: (c, name) => c.req.header(name),
    refuseWith: (make) => (c, decision) => c.text(make(decision)),
    listener(stack, handle) {
      const app = new Hono().onError((error, c) => c.text(error.message, 500));
      for (const options of stack) app.use(forHono(options));
      app.all('*', async (c) => new Response('handled', { status: await handle(c.req.header(), c.get('rateLimit')) }));
      return getRequestListener(app.fetch);
    },
  },
};

/** Listens until the test ends, on loopback or on a Unix socket. Returns what `send` needs. */
export async function listen(listener, path) {
  const server = createServer(listener).listen(path ? { path } : { port: 0, host: HOST });
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, 'listening');
  return path ?? server.address().port;
}

/** By default the handler answers with the status in `x-status`. `seen` has the decision of each request that reached it. */
export async function serve(
  framework,
  options,
  { handle = (headers) => Number(headers['x-status'] ?? 200), trust, path } = {},
) {
  const seen = [];
  const record = (headers, decision) => {
    seen.push(decision);
    return handle(headers);
  };
  const where = await listen(await framework.listener([options].flat(), record, trust), path);
  return { seen, port: where, get: (headers, more) => send(where, { headers, ...more }) };
}

/** The library's warnings during this test. They are not printed. */
export function catchWarnings() {
  const { emitWarning } = process;
  const warnings = [];
  process.emitWarning = (message, options) => warnings.push({ message, ...options });
  onTestFinished(() => {
    process.emitWarning = emitWarning;
  });
  return warnings;
}
