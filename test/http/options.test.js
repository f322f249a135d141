import { createLimiter } from 'tokenwell';
import { rateLimit } from 'tokenwell/http';
import { expect, test } from 'vitest';

const limiter = createLimiter({ rate: 1, burst: 1 });

test.each([
  [undefined, 'options must be an object'],
  [{}, 'limiter must be a limiter, a quota, or a function that picks one, but got undefined'],
  [{ method: 'GET', url: '/' }, 'Call rateLimit({ limiter }) to make the middleware'],
  [{ limiter: limiter.handle }, 'limiter must be a limiter'],
  [{ limiter, windowMs: 1 }, "Unknown option 'windowMs'"],
  [{ limiter, limits: [limiter] }, 'not both'],
  [{ limits: [] }, 'limits must be a list of 1 to 100 limits'],
  [{ limits: [limiter, { limiter, cost: 0.5 }] }, 'limits[1].cost must be a whole number'],
  [{ limits: [{ limiter, delay: 5 }] }, "Unknown option 'delay'"],
  [{ limiter, key: 'x-api-key' }, 'key must be a function'],
  [{ limiter, skip: true }, 'skip must be a function'],
  [{ limiter, refuse: 'Slow down' }, 'refuse must be a function'],
  [{ limiter, count: 'failed' }, "count must be one of 'all', 'failures', 'successes'"],
  [{ limiter, isFailure: () => true }, 'isFailure needs count'],
  [{ limiter, delay: '30' }, 'delay has no unit'],
  [{ limiter, shadow: 'false' }, 'shadow must be true or false'],
  [{ limiter, headers: true }, 'headers must be false, or one or a list of'],
  [{ limiter, headers: ['x-ratelimit', 'x-ratelimit-seconds'] }, 'write the same fields'],
  [{ limiter, trustProxy: true }, 'would let every client choose its own address'],
  [{ limiter, trustProxy: -1 }, 'trustProxy must be a whole number'],
  [{ limiter, trustProxy: '10.0.0.0/33' }, 'invalid range on address: 10.0.0.0/33'],
  [{ limiter, trustProxy: ['proxy.internal'] }, 'invalid IP address: proxy.internal'],
  [{ limiter, trustProxy: [1] }, 'trustProxy must be the number of proxies'],
  [{ limiter, addressHeader: 'x-real-ip' }, 'addressHeader needs trustProxy'],
  [{ limiter, ipv6Prefix: 129 }, 'ipv6Prefix must be a whole number from 1 to 128'],
])('bad options %#', (options, message) => {
  expect(() => rateLimit(options)).toThrow(message);
});

test('a limiter in place of the options gets a hint', () => {
  expect(() => rateLimit(limiter)).toThrow('Pass it as { limiter }');
});
