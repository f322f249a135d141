import type { IncomingHttpHeaders } from 'node:http';
import type { Server, Socket } from 'node:net';
import { invalid } from '../errors.js';
import { checkNames, checkWhole } from '../limiter/arguments.js';
import { DEFAULT_IPV6_PREFIX, grouper, parseAddress } from './address.js';
import { forOf, lastSeparator } from './forwarded.js';
import { parseTrust, type Trust, type TrustProxy } from './trust.js';
import { Warnings } from './warning.js';

export interface AddressOptions {
  /** Whose forwarded header to believe. Default: as the framework is set, or else nobody's. */
  trustProxy?: TrustProxy | undefined;
  /** The header in which those proxies name the client. Default `'x-forwarded-for'`. */
  addressHeader?: string | undefined;
  /** How many leading bits of an IPv6 address name its client. Default 56. */
  ipv6Prefix?: number | undefined;
}

export const ADDRESS_OPTIONS = ['trustProxy', 'addressHeader', 'ipv6Prefix'];

/** What a request came with. */
export interface Arrival {
  readonly headers: IncomingHttpHeaders;
  readonly socket: Socket | undefined;
}

/** What a framework knows of where its requests come from. */
export interface Origin<Req> {
  arrival(request: Req): Arrival;
  /** By the framework's own setting for proxies. Undefined if that is not set. */
  forwardedAddress(request: Req): string | undefined;
  /** Whether that setting believes whatever a client writes. */
  trustsAnyone?(request: Req): boolean;
}

/** For a request with no socket, or one that has closed. */
const UNKNOWN = 'unknown';
const SET_TRUST =
  "Set rateLimit's own trustProxy to the number of proxies in front of this server, or to their addresses";

function peerOf(socket: (Socket & { server?: Server }) | undefined): string {
  const address = socket?.remoteAddress;
  if (address !== undefined) return parseAddress(address) ?? UNKNOWN;
  const isUnixSocket = typeof socket?.server?.address() === 'string';
  return isUnixSocket ? '127.0.0.1' : UNKNOWN;
}

/** Finds the client behind a request. */
export class Clients<Req> {
  private readonly trust: Trust | undefined;
  private readonly header: string;
  private hasCheckedFramework = false;
  private readonly group: (address: string) => string;

  constructor(
    { trustProxy, addressHeader, ipv6Prefix = DEFAULT_IPV6_PREFIX }: AddressOptions,
    private readonly origin: Origin<Req>,
    private readonly warnings: Warnings,
  ) {
    checkWhole('ipv6Prefix', ipv6Prefix, 1, 128);
    if (addressHeader !== undefined) {
      if (typeof addressHeader !== 'string' || !/^[\w-]+$/.test(addressHeader))
        throw invalid('addressHeader', "a header's name", addressHeader, 'string');
      if (trustProxy === undefined) throw new TypeError('addressHeader needs trustProxy: which proxies may set it');
    }
    this.trust = trustProxy === undefined ? undefined : parseTrust(trustProxy);
    this.header = addressHeader?.toLowerCase() ?? 'x-forwarded-for';
    this.group = grouper(ipv6Prefix);
  }

  addressOf(request: Req): string {
    const { headers, socket } = this.origin.arrival(request);
    const peer = peerOf(socket);
    const list = headers[this.header];
    if (this.trust !== undefined && list !== undefined) return this.group(this.follow(String(list), peer, this.trust));
    if (socket === undefined) this.warnOfNoSocket();
    const isForwarded = list !== undefined || headers.forwarded !== undefined || headers['x-real-ip'] !== undefined;
    return this.group(isForwarded && this.trust === undefined ? this.askFramework(request, peer) : peer);
  }

  /** Undefined for a client that has reset its connection, which would otherwise escape its own bucket and any block. */
  presentAddressOf(request: Req): string | undefined {
    const address = this.addressOf(request);
    if (address !== UNKNOWN) return address;
    const { socket } = this.origin.arrival(request);
    return socket?.destroyed || socket?.localPort !== undefined ? undefined : address;
  }

  /** From the right, since a client can write anything on the left. */
  private follow(list: string, peer: string, trust: Trust): string {
    const isStandard = this.header === 'forwarded';
    let address = peer;
    for (let end = list.length, hop = 0; end > 0 && trust(address, hop); hop++) {
      const comma = isStandard ? lastSeparator(list, ',', end) : list.lastIndexOf(',', end - 1);
      const item = list.slice(comma + 1, end).trim();
      const named = parseAddress(isStandard ? forOf(item) : item);
      // Text that is no address would be a new bucket each time. The proxy that passed it on answers for it.
      if (named === undefined) break;
      address = named;
      end = comma;
    }
    return address;
  }

  private askFramework(request: Req, peer: string): string {
    if (!this.hasCheckedFramework && this.origin.trustsAnyone?.(request)) {
      const message =
        'The framework trusts every proxy, so each client can choose its own address, and escape its limit';
      this.warnings.emit('TOKENWELL_TRUSTS_ANYONE', `${message}. ${SET_TRUST}`);
    }
    this.hasCheckedFramework = true;
    const address = this.origin.forwardedAddress(request);
    if (address !== undefined) return parseAddress(address) ?? peer;
    this.warnings.emit(
      'TOKENWELL_UNTRUSTED_PROXY',
      "A request has a forwarded header, but its sender is not trusted, so all of a proxy's clients share one limit. " +
        `${SET_TRUST}. If there is none, set it to false`,
    );
    return peer;
  }

  private warnOfNoSocket(): void {
    this.warnings.emit(
      'TOKENWELL_NO_SOCKET',
      'A request came with no Node socket, so all such requests share one limit. Set key, or trustProxy to a number of proxies',
    );
  }
}

const MOST_SETTINGS = 64;

/** `addressOf` for callers who pass their options with each request. */
export function addressReader<Req>(origin: Origin<Req>): (request: Req, options?: AddressOptions) => string {
  const known = new Map<string, Clients<Req>>();
  const warnings = new Warnings();
  return (request, options = {}) => {
    if (typeof request !== 'object' || request === null) throw invalid('request', "the framework's request", request);
    checkNames(options, ADDRESS_OPTIONS);
    const name = JSON.stringify(options);
    if (!known.has(name)) {
      if (known.size === MOST_SETTINGS) known.clear();
      known.set(name, new Clients(options, origin, warnings));
    }
    return known.get(name)!.addressOf(request);
  };
}
