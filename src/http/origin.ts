// Where a request of node:http, Express or Fastify comes from, by the framework's own setting for proxies.

import type { IncomingMessage } from 'node:http';
import { type AddressOptions, addressReader, type Origin } from './client.js';

/** Express's request, or Fastify's. */
interface Framed extends Pick<IncomingMessage, 'headers' | 'socket'> {
  readonly ip?: string | undefined;
  readonly ips?: readonly string[] | undefined;
  readonly app?: unknown;
}

function expressTrust(request: Framed): unknown {
  const app = request.app as { get?(setting: string): unknown } | undefined;
  return typeof app?.get === 'function' ? app.get('trust proxy') : undefined;
}

/** No real chain of proxies is this long. */
const STRANGERS = Array.from({ length: 32 }, (_, i) => `198.51.100.${i}`);
const FROM_STRANGERS = {
  raw: { headers: { 'x-forwarded-for': STRANGERS.join() }, socket: { remoteAddress: '192.0.2.1' } },
};

export const ORIGIN: Origin<Framed> = {
  arrival: (request) => request,
  forwardedAddress(request) {
    // Fastify's list begins with the socket's peer, and ends there if that is not trusted.
    return (expressTrust(request) ?? (request.ips?.length ?? 0) > 1) ? request.ip : undefined;
  },
  trustsAnyone(request) {
    // Fastify does not show its setting, only what follows from it.
    if (!('raw' in request)) return expressTrust(request) === true;
    return Reflect.get(request, 'ips', FROM_STRANGERS)?.includes(STRANGERS[0]!) === true;
  },
};

/** The default key of a request of node:http, Express or Fastify: an IPv4 address, or an IPv6 network. */
export const clientAddress: (request: Framed, options?: AddressOptions) => string = addressReader(ORIGIN);
