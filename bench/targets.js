import { CLUSTERS, CROWDED, PEERS } from './jobs.js';

/** `of(job, contenders, field)` gives the least value among those contenders, or NaN if one was not run. */
export function targets(of) {
  const lead = (job, ours, theirs, field) => of(job, theirs, field) / of(job, [ours], field);
  const allow = (job, contender = 'allow') => of(job, [contender]);
  return [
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
  ].filter(([, value]) => !Number.isNaN(value));
}
