import { ALGORITHMS } from './contenders.js';
import { DAEMON_JOBS } from './daemon/jobs.js';
import { FLEET_JOBS } from './fleet/jobs.js';
import { HTTP_JOBS } from './http/jobs.js';

const HOUR = 3_600_000;
/** Refills faster than any caller can take. */
const OPEN = { rate: 1e9, perMs: 1000, burst: 1e9 };
/** Admits every call of a run, and refills so slowly that every key stays live. */
const LIVE = { rate: 1, perMs: HOUR, burst: 1e6 };
/** Admits each key's first call only. */
const SHUT = { rate: 1, perMs: HOUR, burst: 1 };

const BUCKET = { rate: 1, per: '1h', burst: 1e6 };
const WINDOW = { limit: 1e12, per: '1s' };
/** Each admits every call. A leaky bucket can do so only if it is idle again at once. A key's log holds a few calls. */
const ADMITTING = {
  peer: LIVE,
  'token-bucket': BUCKET,
  'leaky-bucket': { rate: 1e9, burst: 10 },
  'fixed-window': WINDOW,
  'sliding-window': WINDOW,
  'sliding-log': { limit: 1000, per: 15 },
};
const ONCE = { rate: 1, per: '1y', burst: 1 };
const ONCE_A_WINDOW = { limit: 1, per: '100y' };
const REFUSING = Object.fromEntries(ALGORITHMS.map((name) => [name, name.endsWith('bucket') ? ONCE : ONCE_A_WINDOW]));

const fullLogs = (verb) => ({
  limit: { verb, peer: { ...SHUT, burst: 500 }, 'sliding-log': { limit: 500, per: '1h' } },
  keys: 1000,
  prefill: 700_000,
  admits: 500,
  refuses: true,
  contenders: ['sliding-log', 'hitlimit'],
});

export const WAITING_PEERS = ['removeTokens', 'p-throttle'];
export const PEERS = ['hitlimit', 'limiter', 'express-rate-limit', 'RateLimiterMemory'];
export const CLUSTERS = [1, 16, 64, 256].map((inFlight) => `RateLimiterCluster, ${inFlight} in flight`);
export const CROWDED = 'allow, among 1,000 limiters';

const VERB_PEERS = {
  take: 'hitlimit',
  peek: 'RateLimiterMemory, get',
  takeUpTo: 'limiter',
  charge: 'RateLimiterMemory, penalty',
  'allow, then refund': 'RateLimiterMemory, consume and reward',
  'allow, then reset': 'RateLimiterMemory, consume and delete',
  'withLimit, then allow': 'hitlimit',
  'takeAll of two': 'RateLimiterUnion',
  block: 'RateLimiterMemory, block',
};

const SCALE_JOBS = Object.fromEntries(
  [1e3, 1e4, 1e5, 1e6].map((keys) => [
    `scale, ${keys.toLocaleString('en')} keys`,
    { limit: LIVE, keys, scale: true, contenders: ['allow', 'hitlimit', 'RateLimiterMemory'] },
  ]),
);

export const JOBS = {
  'one shared limit': { limit: OPEN, contenders: ['allow, 2 threads', 'allow, 8 threads', ...CLUSTERS] },
  'no key': {
    limit: OPEN,
    contenders: ['allow', 'allow, cachedClock', 'allow, manualClock', CROWDED, 'take', 'clock read and CAS', 'limiter'],
  },
  '1 key': { limit: { ...LIVE, burst: 1e9 }, keys: 1, contenders: ['allow', 'hitlimit'] },
  '100 keys': { limit: LIVE, keys: 100, contenders: ['allow', 'allow, cachedClock', 'hitlimit', 'limiter'] },
  '10,000 keys': {
    limit: LIVE,
    keys: 1e4,
    contenders: ['allow', 'allow, cachedClock', 'allowMany', CROWDED, ...PEERS],
  },
  '100,000 keys': { limit: LIVE, keys: 1e5, contenders: ['allow', 'allowMany', 'hitlimit'] },
  '1,000,000 keys': { limit: LIVE, keys: 1e6, contenders: ['allow', 'allowMany', ...PEERS] },
  '1,000,000 keys, Zipf': { limit: LIVE, keys: 1e6, isZipf: true, contenders: ['allow', 'hitlimit'] },
  '3,000,000 keys': { limit: LIVE, keys: 3e6, contenders: ['allow', 'hitlimit'] },
  'keys of 8 characters': { limit: LIVE, keys: 1e4, isShort: true, contenders: ['allow', 'hitlimit'] },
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
  'flood past maxKeys, sliding window': {
    limit: { peer: LIVE, 'sliding-window': { limit: 100, per: '1y', maxKeys: 1e5 } },
    prefill: 5e5,
    flood: 1e6,
    evicts: true,
    contenders: ['sliding-window', 'hitlimit'],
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
    contenders: ['allow', 'take', 'allow, blocked', 'take, blocked', 'hitlimit'],
  },
  'other verbs, 10,000 keys': {
    limit: LIVE,
    keys: 1e4,
    peers: VERB_PEERS,
    contenders: [
      'take',
      'peek',
      'takeUpTo',
      'charge',
      'allow, then refund',
      'allow, then reset',
      'reserve',
      'withLimit, then allow',
      'the same, a plan for each call',
      'takeAll of two',
      'block',
      'update',
      'stats',
      'attachLimiter',
      ...new Set(Object.values(VERB_PEERS)),
    ],
  },
  'algorithms, 10,000 keys': { limit: ADMITTING, keys: 1e4, contenders: [...ALGORITHMS, 'hitlimit'] },
  'algorithms, 1,000,000 keys': {
    limit: {
      ...ADMITTING,
      'fixed-window': { ...WINDOW, per: '1h' },
      'sliding-window': { ...WINDOW, per: '1h' },
      'sliding-log': { limit: 1000, per: '1h' },
    },
    keys: 1e6,
    contenders: ALGORITHMS.filter((name) => name !== 'leaky-bucket'),
  },
  'algorithms, no key': {
    limit: { ...ADMITTING, 'token-bucket': { rate: 1e9, burst: 1e9 } },
    contenders: ALGORITHMS.filter((name) => name !== 'sliding-log'),
  },
  'algorithms, refusals, 10,000 keys': { limit: REFUSING, keys: 1e4, refuses: true, contenders: ALGORITHMS },
  'algorithms, take, 10,000 keys': { limit: { ...ADMITTING, verb: 'take' }, keys: 1e4, contenders: ALGORITHMS },
  'refusals by full logs of 500 entries, allow': fullLogs('allow'),
  'refusals by full logs of 500 entries, take': fullLogs('take'),
  // The longer that the logs get, the slower they fill, so that they settle well below the limit.
  'admissions by logs of some hundreds of entries': {
    limit: { peer: LIVE, 'sliding-log': { limit: 1000, per: 60 } },
    keys: 100,
    contenders: ['sliding-log', 'hitlimit'],
  },
  'an adaptive controller': { limit: LIVE, contenders: ['report', 'report, on a reporter'] },
  'waiting, tokens at hand': {
    limit: OPEN,
    contenders: [
      'wait',
      'wait, cachedClock',
      'await of a clock read and CAS',
      'wait, with a signal and a timeout',
      'waitAll of two',
      ...WAITING_PEERS,
    ],
  },
  'waiting, 25,000 in the queue': { waiters: 25_000, contenders: ['wait'] },
  'waiting, 100,000 in the queue': {
    waiters: 100_000,
    contenders: ['wait', 'wait, with a signal and a timeout', 'waitAll of two', ...WAITING_PEERS],
  },
  'waiting, 100,000 for a leaky bucket': {
    waiters: 100_000,
    isLeaky: true,
    contenders: ['wait', 'waitAll of two', 'wait on a quota'],
  },
  'waiting, 400,000 in the queue': { waiters: 400_000, contenders: ['wait'] },
  'a new frame at 1,000,000 keys': {
    limit: { rate: 1, perMs: 1000, burst: 1000 },
    keys: 1e6,
    unit: 'ms',
    contenders: ['all full', 'all live'],
  },
  'memory at 1,000,000 keys': { limit: LIVE, keys: 1e6, unit: 'B a key', contenders: ['allow', ...PEERS] },
  'memory of 1,000 idle limiters': { limit: LIVE, limiters: 1000, unit: 'MB', contenders: ['allow'] },
  ...SCALE_JOBS,
  'import and a first decision': {
    start: true,
    unit: 'ms',
    peers: { tokenwell: 'limiter', 'with tokenwell/http': 'express-rate-limit' },
    contenders: ['tokenwell', 'with tokenwell/http', 'tokenwell/fleet, in memory', ...PEERS],
  },
  'a whole command': {
    start: true,
    unit: 'ms',
    contenders: ['an empty program', 'tokenwell --help', 'tokenwell check', 'tokenwell daemon, until it listens'],
  },
  ...FLEET_JOBS,
  'fleet, a node:cluster primary': {
    limit: OPEN,
    peers: {
      'quota, 1 in flight': CLUSTERS[0],
      'quota with no lease, 1 in flight': CLUSTERS[0],
      'quota with no lease, 64 in flight': CLUSTERS[2],
    },
    contenders: [
      'quota, 1 in flight',
      'quota with no lease, 1 in flight',
      'quota with no lease, 64 in flight',
      CLUSTERS[0],
      CLUSTERS[2],
    ],
  },
  ...HTTP_JOBS,
  ...DAEMON_JOBS,
  'scrape with 1,000,000 live keys': {
    scrape: true,
    keys: 1_000_000,
    unit: 'ms that the event loop is held',
    contenders: ['1 limiter', '50 limiters and 10 quotas'],
  },
};

const IS_PEER = /^(hitlimit|RateLimiter|removeTokens|p-throttle)|rate-limit/;
const IS_FLOOR = /clock read|^bare|^constant|^no limiter/;

/** The peers that do a contender's work in a job. Under wrk, `limiter` is ours, and elsewhere it is the package. */
export function peersOf(name, contender) {
  const { contenders, peers, wrk } = JOBS[name];
  const isPeer = (each) => IS_PEER.test(each) || (each === 'limiter' && !wrk);
  if (isPeer(contender) || IS_FLOOR.test(contender)) return [];
  return peers ? [peers[contender] ?? []].flat() : contenders.filter(isPeer);
}
