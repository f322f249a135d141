import { BARE } from './daemon/jobs.js';
import { AT_256, AT_BEST, BLOCKING, PLAIN } from './fleet/jobs.js';
import { BASELINE, PEERS as HTTP_PEERS } from './http/jobs.js';
import { CLUSTERS, CROWDED, PEERS, WAITING_PEERS } from './jobs.js';

/** `of(job, contenders, field)` gives the least value among those contenders, or NaN if one was not run. */
export function targets(of) {
  const lead = (job, ours, theirs, field) => of(job, theirs, field) / of(job, [ours], field);
  const allow = (job, contender = 'allow') => of(job, [contender]);
  const fleet = (job, ...rest) => lead(`fleet, ${job}`, ...rest);
  const calls = (job) => of(`fleet, ${job}`, ['take'], 'amount');
  const overBucket = (job, name) => allow(`algorithms, ${job}`, name) / allow(`algorithms, ${job}`, 'token-bucket');
  const queued = (count, field) => of(`waiting, ${count} in the queue`, ['wait'], field);
  const cpuUs = (count) => queued(count, 'queueUs') + queued(count, 'serveUs');
  const served = (job, contender) => of(`http, ${job}`, [contender], 'us');
  const added = (job, contender) => served(job, contender) - served(job, BASELINE);
  const daemon = (job, contender = 'daemon', field = 'perSecond') => of(`daemon, ${job}`, [contender], field);
  const overBare = (job, contender) =>
    daemon(`one decision a request, ${job}`, contender) / daemon(`one decision a request, ${job}`, BARE);
  const minute = (contender, number) => daemon('five minutes of new keys', contender, `minute${number}`);
  const p99Us = (job, field, contender = 'take') => of(`fleet, ${job}`, [contender], field) / 1000;
  return [
    ['120,000/s, p99 of a decision, µs', p99Us('120,000/s on a hot key', 'p99'), '≤', 5],
    ['120,000/s, p99 from when it was due, µs', p99Us('120,000/s on a hot key', 'lagP99'), '≤', 80],
    ['The same, with `thread: true`', p99Us('120,000/s on a hot key', 'lagP99', 'take, own thread'), '≤', 80],
    ['Tenfold spike, p99 of a decision, µs', p99Us('a spike from that to 1,200,000/s', 'p99'), '≤', 5],
    ['2 threads, speed over RateLimiterCluster', lead('one shared limit', 'allow, 2 threads', CLUSTERS), '≥', 50],
    [
      "2 threads, RateLimiterCluster's p99 over ours",
      lead('one shared limit', 'allow, 2 threads', CLUSTERS, 'p99'),
      '≥',
      100,
    ],
    ['No key, time over a clock read and CAS', allow('no key') / allow('no key', 'clock read and CAS'), '≤', 1.2],
    ['No key, `cachedClock`, speed over `limiter`', lead('no key', 'allow, cachedClock', ['limiter']), '≥', 2],
    ['10,000 keys, speed over the fastest peer', lead('10,000 keys', 'allow', PEERS), '≥', 1.3],
    ['10,000 keys, `cachedClock`', lead('10,000 keys', 'allow, cachedClock', PEERS), '≥', 2],
    ['10,000 keys, `allowMany`', lead('10,000 keys', 'allowMany', PEERS), '≥', 2],
    ['10,000 keys, among 1,000 limiters', lead('10,000 keys', CROWDED, PEERS), '≥', 1.3],
    ['1,000,000 keys, speed over the fastest peer', lead('1,000,000 keys', 'allow', PEERS), '≥', 3],
    ['Flood, speed over the fastest peer', lead('flood of 2,000,000 new keys', 'allow', PEERS), '≥', 2],
    ['Flood, collector included', lead('the same flood, collector included', 'allow', PEERS), '≥', 2],
    ['Refusal time over admission time, no key', allow('refusals, no key') / allow('no key'), '≤', 1],
    ['Refusal time over admission time, 10,000 keys', allow('refusals, 10,000 keys') / allow('10,000 keys'), '≤', 1],
    [
      'Refusals, speed of 2 threads over 1',
      lead('refusals, no key', 'allow, 2 threads', ['allow, 1 thread']),
      '≥',
      1.8,
    ],
    ['Bytes a key at 1,000,000 keys', of('memory at 1,000,000 keys', ['allow'], 'amount'), '≤', 42],
    ['MB for 1,000 idle limiters', of('memory of 1,000 idle limiters', ['allow'], 'amount'), '≤', 50],
    ...['10,000 keys', '1,000,000 keys', 'no key'].flatMap((job) =>
      ['fixed-window', 'sliding-window'].map((name) => [
        `${name}, ${job}, time over a token bucket's`,
        overBucket(job, name),
        '≤',
        1.3,
      ]),
    ),
    ...WAITING_PEERS.map((peer) => [
      `\`wait\`, speed over ${peer}`,
      lead('waiting, tokens at hand', 'wait', [peer]),
      '≥',
      2,
    ]),
    ['The same, with `cachedClock`', lead('waiting, tokens at hand', 'wait, cachedClock', ['p-throttle']), '≥', 2],
    ['100,000 waiters, % off the rate', queued('100,000', 'error'), '≤', 1],
    ['Time for each of 400,000 waiters, over 100,000', cpuUs('400,000') / cpuUs('100,000'), '≤', 1.2],
    ['Memory, likewise', queued('400,000', 'bytes') / queued('100,000', 'bytes'), '≤', 1.2],
    ['Hot key, `allowLocal`, speed over RateLimiterRedis', fleet('one hot key', 'allowLocal', AT_BEST), '≥', 100],
    ['Hot key, `await take`', fleet('one hot key', 'take', AT_BEST), '≥', 50],
    ['Hot key, overloaded, `await take`', fleet('one hot key, overloaded', 'take', AT_BEST), '≥', 50],
    [
      'The same, over its `inMemoryBlockOnConsumed`',
      fleet('one hot key, overloaded', 'take', [`${BLOCKING}, 64 in flight`]),
      '≥',
      50,
    ],
    [
      "Hot key at 50,000/s, RateLimiterRedis's p99 over ours",
      fleet('one hot key at 50,000/s', 'take', PLAIN, 'p99'),
      '≥',
      50,
    ],
    [
      'The same, overloaded',
      fleet('one hot key at 50,000/s, overloaded', 'take', [...PLAIN, BLOCKING], 'p99'),
      '≥',
      50,
    ],
    ['Redis calls per 1,000 decisions', calls('100,000/s over 3 nodes'), '≤', 5],
    ['Redis calls, overloaded', calls('100,000/s over 3 nodes, overloaded'), '≤', 5],
    [
      '100,000 small keys, speed over RateLimiterRedis',
      fleet('100,000 small keys', 'take, 256 in flight', AT_256),
      '≥',
      2,
    ],
    [
      "One exact decision, time over RateLimiterRedis's",
      1 / fleet('one exact decision at a time', 'take', PLAIN),
      '≤',
      1.2,
    ],
    ...Object.entries(HTTP_PEERS).flatMap(([job, peer]) => [
      [`${job}, time added over that of ${peer}`, added(job, 'limiter') / added(job, peer), '≤', 0.5],
      [`${job}, time with a quota over a limiter`, served(job, 'quota') / served(job, 'limiter'), '≤', 1.05],
    ]),
    [
      'Scrape with 1,000,000 keys, ms that it holds the event loop',
      of('scrape with 1,000,000 live keys', ['1 limiter'], 'amount'),
      '≤',
      5,
    ],
    ['Daemon, single decisions over bare node:http', overBare('10,000 keys', 'daemon'), '≥', 0.9],
    ['The same, with Redis and a hot key', overBare('a hot key', 'daemon, Redis'), '≥', 0.9],
    ['Daemon, decisions a second in batches of 100', daemon('batches of 100, 10,000 keys'), '≥', 1e6],
    ['The same, in batches of 1,000 with Redis', daemon('batches of 1,000, 100 hot keys', 'daemon, Redis'), '≥', 1e6],
    ...['daemon', 'daemon, Redis'].map((name) => [
      `Soak of the ${name}, memory in the fifth minute over the second`,
      minute(name, 5) / minute(name, 2),
      '≤',
      1.05,
    ]),
  ].filter(([, value]) => !Number.isNaN(value));
}
