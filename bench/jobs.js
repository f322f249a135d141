import { FLEET_JOBS } from './fleet/jobs.js';

const HOUR = 3_600_000;
/** Refills faster than any caller can take. */
const OPEN = { rate: 1e9, perMs: 1000, burst: 1e9 };
/** Admits every call of a run, and refills so slowly that every key stays live. */
const LIVE = { rate: 1, perMs: HOUR, burst: 1e6 };
/** Admits each key's first call only. */
const SHUT = { rate: 1, perMs: HOUR, burst: 1 };

export const PEERS = ['hitlimit', 'limiter', 'express-rate-limit', 'RateLimiterMemory'];
export const CLUSTERS = [1, 16, 64, 256].map((inFlight) => `RateLimiterCluster, ${inFlight} in flight`);
export const CROWDED = 'allow, among 1,000 limiters';

export const JOBS = {
  'one shared limit': { limit: OPEN, contenders: ['allow, 2 threads', ...CLUSTERS] },
  'no key': {
    limit: OPEN,
    contenders: ['allow', 'allow, cachedClock', CROWDED, 'take', 'clock read and CAS', 'limiter'],
  },
  '100 keys': { limit: LIVE, keys: 100, contenders: ['allow', 'allow, cachedClock', 'hitlimit', 'limiter'] },
  '10,000 keys': {
    limit: LIVE,
    keys: 1e4,
    contenders: ['allow', 'allow, cachedClock', 'allowMany', CROWDED, ...PEERS],
  },
  '100,000 keys': { limit: LIVE, keys: 1e5, contenders: ['allow', 'allowMany', 'hitlimit'] },
  '1,000,000 keys': { limit: LIVE, keys: 1e6, contenders: ['allow', 'allowMany', ...PEERS] },
  'keys of 40 characters': { limit: LIVE, keys: 1e4, prefix: 'k'.repeat(27), contenders: ['allow', 'hitlimit'] },
  'keys of 200 characters': { limit: LIVE, keys: 1e4, prefix: 'k'.repeat(187), contenders: ['allow', 'hitlimit'] },
  'keys beyond Latin': { limit: LIVE, keys: 1e4, prefix: '用户:', contenders: ['allow', 'hitlimit'] },
  'flood of 2,000,000 new keys': { limit: LIVE, flood: 2e6, contenders: ['allow', 'allowMany', ...PEERS] },
  'the same flood, collector included': {
    limit: LIVE,
    flood: 2e6,
    withCollector: true,
    contenders: ['allow', ...PEERS],
  },
  'flood past maxKeys': {
    limit: { ...LIVE, maxKeys: 1e5 },
    prefill: 5e5,
    flood: 1e6,
    evicts: true,
    contenders: ['allow', 'hitlimit'],
  },
  'refusals, no key': {
    limit: SHUT,
    refuses: true,
    contenders: ['allow', 'allow, 1 thread', 'allow, 2 threads', 'limiter'],
  },
  'refusals, 10,000 keys': {
    limit: SHUT,
    keys: 1e4,
    refuses: true,
    contenders: ['allow', 'take', 'allow, blocked', 'hitlimit'],
  },
  'other verbs, 10,000 keys': {
    limit: LIVE,
    keys: 1e4,
    contenders: [
      'take',
      'peek',
      'takeUpTo',
      'charge',
      'allow, then refund',
      'allow, then reset',
      'block',
      'update',
      'stats',
      'attachLimiter',
    ],
  },
  'a new frame at 1,000,000 keys': {
    limit: { rate: 1, perMs: 1000, burst: 1000 },
    keys: 1e6,
    unit: 'ms',
    contenders: ['all full', 'all live'],
  },
  'memory at 1,000,000 keys': { limit: LIVE, keys: 1e6, unit: 'B a key', contenders: ['allow', ...PEERS] },
  'memory of 1,000 idle limiters': { limit: LIVE, limiters: 1000, unit: 'MB', contenders: ['allow'] },
  ...FLEET_JOBS,
  'fleet, a node:cluster primary': {
    limit: OPEN,
    contenders: [
      'quota, 1 in flight',
      'quota with no lease, 1 in flight',
      'quota with no lease, 64 in flight',
      CLUSTERS[0],
      CLUSTERS[2],
    ],
  },
};
