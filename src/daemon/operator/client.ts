// How an operator's command reaches what it works on: straight through Redis, or through a daemon.

import { once } from 'node:events';
import { type IncomingMessage, type RequestOptions, request } from 'node:http';
import { request as requestSecurely } from 'node:https';
import { json } from 'node:stream/consumers';
import { type AccessSettings, type RedisFleetSettings, readAccess, readAdminToken } from '../config/settings.js';
import type { Flags } from '../config/sources.js';
import { Failure, messageOf } from '../failure.js';
import { urlOf } from '../server/places.js';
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

type Target = { readonly url: string } | { readonly socket: string };

/** The daemon that the command names, if it does. */
function namedTarget({ url, socket, redis }: Flags): Target | undefined {
  if (socket !== undefined) return { socket };
  const given = url ?? (redis === undefined ? process.env.TOKENWELL_URL || undefined : undefined);
  return given === undefined ? undefined : { url: given };
}

function targetOf({ host, port, socket }: AccessSettings): Target {
  return socket === undefined ? { url: urlOf(ANY_ADDRESS.includes(host) ? '127.0.0.1' : host, port!) } : { socket };
}

function addressOf(place: Target): [URL, RequestOptions] {
  if ('socket' in place) return [new URL('http://localhost'), { socketPath: place.socket }];
  if (!/^https?:\/\//i.test(place.url) || !URL.canParse(place.url))
    throw new Failure("The daemon's URL must be one such as http://127.0.0.1:7380", 400);
  return [new URL(place.url), {}];
}

async function throughDaemon(
  at: Target,
  adminToken: string | undefined,
  name: Operation,
  body: object,
): Promise<unknown> {
  const [base, where] = addressOf(at);
  const place = where.socketPath ?? base.origin;
  const headers = {
    'content-type': 'application/json',
    ...(adminToken && { authorization: `Bearer ${adminToken}` }),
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
  const named = namedTarget(flags);
  const access = named === undefined ? await readAccess(flags) : undefined;
  if (access?.fleet !== undefined) return throughRedis(access.fleet, name, body);
  if (flags.prefix !== undefined) throw new Failure('--prefix needs --redis: a daemon has a prefix of its own', 400);
  return (await throughDaemon(named ?? targetOf(access!), await readAdminToken(flags), name, body)) as Results[Name];
}
