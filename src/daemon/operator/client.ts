// How an operator's command reaches what it works on: straight through Redis, or through a daemon.

import { once } from 'node:events';
import { type IncomingMessage, type RequestOptions, request } from 'node:http';
import { request as requestSecurely } from 'node:https';
import { json } from 'node:stream/consumers';
import { type AccessSettings, type RedisFleetSettings, readAccess } from '../config/settings.js';
import type { Flags } from '../config/sources.js';
import { Failure, messageOf } from '../failure.js';
import { urlOf } from '../server/serve.js';
import type { Operation } from './names.js';
import { operate, parseRequest, type Results } from './operations.js';

const TIMEOUT_MS = 30_000;
const ANY_ADDRESS = ['0.0.0.0', '::'];

async function throughRedis<Name extends Operation>(
  fleet: RedisFleetSettings,
  name: Name,
  body: object,
): Promise<Results[Name]> {
  const { FleetHash } = await import('../redis/fleet-hash.js');
  const { RedisEstate, unreachable } = await import('../redis/redis-estate.js');
  const hash = new FleetHash(fleet);
  const estate = new RedisEstate(fleet, hash);
  try {
    await hash.open().catch(unreachable);
    return await operate(estate, name, body);
  } finally {
    await estate.close();
  }
}

function addressOf(url: string | undefined, { host, port, socket }: AccessSettings): [URL, RequestOptions] {
  if (url === undefined && socket !== undefined) return [new URL('http://localhost'), { socketPath: socket }];
  const given = url ?? urlOf(ANY_ADDRESS.includes(host) ? '127.0.0.1' : host, port!);
  if (!/^https?:\/\//i.test(given) || !URL.canParse(given))
    throw new Failure("The daemon's URL must be one such as http://127.0.0.1:7380", 400);
  return [new URL(given), {}];
}

async function throughDaemon(
  url: string | undefined,
  access: AccessSettings,
  name: Operation,
  body: object,
): Promise<unknown> {
  const [base, where] = addressOf(url, access);
  const place = where.socketPath ?? base.origin;
  const headers = {
    'content-type': 'application/json',
    ...(access.adminToken && { authorization: `Bearer ${access.adminToken}` }),
  };
  const path = `${base.pathname.replace(/\/$/, '')}/v1/admin/${name}`;
  const options = { ...where, path, method: 'POST', headers, agent: false, signal: AbortSignal.timeout(TIMEOUT_MS) };
  const sent = (base.protocol === 'https:' ? requestSecurely : request)(base, options).end(JSON.stringify(body));
  const [response] = (await once(sent, 'response').catch((error) => {
    throw new Failure(
      `No daemon answers at ${place}: ${messageOf(error)}. Name one with --url, or a Redis with --redis`,
    );
  })) as [IncomingMessage];
  const reply = Object(await json(response).catch(() => undefined));
  if (response.statusCode === 200 && (reply.limits || reply.after)) return reply;
  if (typeof reply.detail === 'string') throw new Failure(reply.detail, response.statusCode);
  throw new Failure(`What answers at ${place} is no tokenwell daemon: its status was ${response.statusCode}`);
}

export async function ask<Name extends Operation>(flags: Flags, name: Name, body: object): Promise<Results[Name]> {
  // Before any connection, so that a slip is reported as one even while nothing answers.
  parseRequest(name, body);
  const access = await readAccess(flags);
  const url =
    flags.url ??
    (flags.redis === undefined && flags.socket === undefined ? process.env.TOKENWELL_URL || undefined : undefined);
  if (url === undefined && flags.socket === undefined && access.fleet !== undefined)
    return throughRedis(access.fleet, name, body);
  return (await throughDaemon(url, access, name, body)) as Results[Name];
}
