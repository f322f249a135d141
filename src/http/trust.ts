import proxyAddr from 'proxy-addr';
import { invalid } from '../errors.js';
import { checkWhole } from '../limiter/arguments.js';
import { remembered } from './address.js';

/**
 * How many proxies stand in front of the server, or their addresses and ranges. `'loopback'`, `'linklocal'` and
 * `'uniquelocal'` name the usual ones. `false` trusts none.
 */
export type TrustProxy = number | string | readonly string[] | false;

/** Whether to believe whom this proxy says it serves. Hop 0 is the socket's peer. */
export type Trust = (address: string, hop: number) => boolean;

const MOST_HOPS = 100;
const EXPECTED = "the number of proxies in front of the server, or their addresses, as in ['10.0.0.0/8']";

export function parseTrust(trustProxy: TrustProxy): Trust {
  if (trustProxy === false) return () => false;
  if ((trustProxy as unknown) === true)
    throw new TypeError(`trustProxy: true would let every client choose its own address. Give ${EXPECTED}`);
  // As it comes from the environment. The library would read '1' as 0.0.0.1.
  const given = typeof trustProxy === 'string' && /^\s*\d+\s*$/.test(trustProxy) ? Number(trustProxy) : trustProxy;
  if (typeof given === 'number') {
    checkWhole('trustProxy', given, 0, MOST_HOPS);
    return (_, hop) => hop < given;
  }
  const ranges = typeof given === 'string' ? given.split(',') : given;
  if (!Array.isArray(ranges) || ranges.some((range) => typeof range !== 'string'))
    throw invalid('trustProxy', EXPECTED, given);
  try {
    const covers = proxyAddr.compile(ranges.map((range) => range.trim()));
    return remembered((address) => covers(address, 0));
  } catch (error) {
    throw new RangeError(`trustProxy must be ${EXPECTED}, but has an ${(error as Error).message}`);
  }
}
