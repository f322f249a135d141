import { clientAddress } from 'tokenwell/http';
import { expect, test } from 'vitest';

const PROXY = '10.0.0.1';
const from = (remoteAddress, headers = {}) => ({ socket: { remoteAddress }, headers });
const behind = (list, options) =>
  clientAddress(from(PROXY, { 'x-forwarded-for': list }), { trustProxy: 1, ...options });

test.each([
  '192.0.2.1',
  ' 192.0.2.1\t',
  '192.0.2.1:65535',
  '::ffff:192.0.2.1',
  '::FFFF:192.0.2.1',
  '::ffff:192.0.2.1:5000',
  '::ffff:c000:201',
  '0:0:0:0:0:ffff:192.0.2.1',
  '0000:0000:0000:0000:0000:FFFF:C000:0201',
  '[::ffff:192.0.2.1]',
  '[::ffff:c000:201]:443',
  '64:ff9b::192.0.2.1',
  'forged, 192.0.2.1',
])('%j is 192.0.2.1', (spelling) => {
  expect(behind(spelling)).toBe('192.0.2.1');
});

test.each([
  ['2001:db8:abcd:12ff:1:2:3:4', undefined, '2001:db8:abcd:1200::/56'],
  ['[2001:0DB8:ABCD:1201::]:80', undefined, '2001:db8:abcd:1200::/56'],
  ['fe80::1%eth0.5', undefined, 'fe80::/56'],
  ['2001:db8:abcd:12ff:1:2:3:4', 64, '2001:db8:abcd:12ff::/64'],
  ['2001:db8:0:0:0:0:0:1', 128, '2001:db8::1'],
])('%s, by a prefix of %s, is %s', (address, ipv6Prefix, key) => {
  expect(behind(address, { ipv6Prefix })).toBe(key);
});

test.each(['', ',', 'unknown', '1', '0x7f.1', '192.0.2.01', '192.0.2.256', '[::1', '192.0.2.1, ', ':'.repeat(9000)])(
  'text %# is no address, so the proxy answers for it',
  (text) => {
    expect(behind(text)).toBe(PROXY);
  },
);

test("a socket's address is read in the same way, and one that has closed is unknown", () => {
  const addresses = ['::ffff:192.0.2.1', '2001:db8::7', undefined];
  expect(addresses.map((address) => clientAddress(from(address)))).toEqual(['192.0.2.1', '2001:db8::/56', 'unknown']);
});

test('proxies are trusted in any spelling, and a closed socket is none', () => {
  const headers = { 'x-forwarded-for': '198.51.100.9, 203.0.113.7:1, [fd00::1]:2, 10.0.0.2:3' };
  expect(clientAddress(from(`::ffff:${PROXY}`, headers), { trustProxy: 'uniquelocal' })).toBe('203.0.113.7');
  expect(clientAddress(from(undefined, headers), { trustProxy: ['loopback', 'uniquelocal'] })).toBe('unknown');
});

test('only the header that the proxy is said to set is read', () => {
  const request = from(PROXY, {
    'x-forwarded-for': '192.0.2.1',
    'cf-connecting-ip': '192.0.2.2',
    forwarded: 'for="open quote, proto=https;For="[2001:db8::7]:_hidden";by=192.0.2.9',
  });
  const names = [undefined, 'CF-Connecting-IP', 'forwarded', 'x-real-ip'];
  expect(names.map((addressHeader) => clientAddress(request, { trustProxy: 1, addressHeader }))).toEqual([
    '192.0.2.1',
    '192.0.2.2',
    '2001:db8::/56',
    PROXY,
  ]);
});

test.each([
  'for=203.0.113.7;host="a,for=198.51.100.1";proto=http',
  'host="a;for=198.51.100.1";for=203.0.113.7',
  'for=203.0.113.7;host="a;for=198.51.100.1"',
  'for=203.0.113.7;host="a\\",for=198.51.100.1;x=\\""',
  'for=198.51.100.1;x=", for=203.0.113.7;host="a\\\\"',
])('quoted text in %s names no client', (forwarded) => {
  expect(clientAddress(from(PROXY, { forwarded }), { trustProxy: 1, addressHeader: 'forwarded' })).toBe('203.0.113.7');
});

test('more clients than are remembered are still told apart', () => {
  const addresses = Array.from({ length: 3000 }, (_, i) => `2001:db8:${(i + 1).toString(16)}::`);
  expect(addresses.map((address) => behind(`${address}1`))).toEqual(addresses.map((address) => `${address}/56`));
});
