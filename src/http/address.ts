// From an address as sockets and proxies spell it, to the one spelling that names its client.

import { isIPv4, isIPv6 } from 'node:net';
import ipaddr from 'ipaddr.js';

export const DEFAULT_IPV6_PREFIX = 56;

const MOST_REMEMBERED = 1024;
const MAPPED = '::ffff:';
const WITH_PORT = /^(?:\[([^\]]*)\]|([\d.]+)|::ffff:(\d+\.[\d.]+))(?::\w+)?$/i;
/** These carry an IPv4 client in their last 32 bits. A prefix would make one client of them all. */
const IPV4_CARRIERS = ['::ffff:0:0/96', '::ffff:0:0:0/96', '64:ff9b::/96'].map((range) => ipaddr.parseCIDR(range));
const MAY_CARRY_IPV4 = /^0*(?:64)?:/;

/** Parsing takes microseconds, and a connection brings the same addresses again and again. */
export function remembered<Value>(compute: (text: string) => Value): (text: string) => Value {
  let known = new Map<string, Value>();
  return (text) => {
    let value = known.get(text);
    if (value === undefined) {
      if (known.size === MOST_REMEMBERED) known = new Map();
      value = compute(text);
      known.set(text, value);
    }
    return value;
  };
}

const parseOther = remembered((text): string => {
  const match = WITH_PORT.exec(text);
  const bare = match?.[1] ?? match?.[2] ?? match?.[3] ?? text;
  if (isIPv4(bare)) return bare;
  if (!isIPv6(bare)) return '';
  const zoneless = bare.replace(/%.*/, '');
  if (!MAY_CARRY_IPV4.test(zoneless) && !zoneless.includes('.')) return zoneless;
  const address = ipaddr.IPv6.parse(zoneless);
  const isCarrier = IPV4_CARRIERS.some((range) => address.match(range));
  return (isCarrier ? ipaddr.fromByteArray(address.toByteArray().slice(12)) : address).toString();
});

/** Without port, brackets or zone. Undefined for text that is no address. */
export function parseAddress(text: string): string | undefined {
  const plain = text.startsWith(MAPPED) ? text.slice(MAPPED.length) : text;
  return isIPv4(plain) ? plain : parseOther(text) || undefined;
}

/** For parsed addresses. One subscriber holds a whole IPv6 network, so that is the client. */
export function grouper(ipv6Prefix: number): (address: string) => string {
  const mask = ipaddr.IPv6.subnetMaskFromPrefixLength(ipv6Prefix).parts;
  const suffix = ipv6Prefix < 128 ? `/${ipv6Prefix}` : '';
  const network = remembered(
    (address) =>
      new ipaddr.IPv6(ipaddr.IPv6.parse(address).parts.map((part, i) => part & mask[i]!)).toString() + suffix,
  );
  return (address) => (address.includes(':') ? network(address) : address);
}
