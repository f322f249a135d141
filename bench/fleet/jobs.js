/** Refills faster than any caller can take. */
const OPEN = { rate: 1e9, perMs: 1000, burst: 1e9 };
const TIGHT = { rate: 10_000, perMs: 1000, burst: 10_000 };
/** Too slow to lease, so every decision is Redis's. No key is used up in a run. */
const SMALL = { rate: 40, perMs: 3_600_000, burst: 40 };

const PIPELINED = 'RateLimiterRedis, pipelined';
const inFlight = (counts, names) => names.flatMap((name) => counts.map((count) => `${name}, ${count} in flight`));

export const AT_BEST = [...inFlight([64], ['RateLimiterRedis']), ...inFlight([64, 256, 1024], [PIPELINED])];
export const AT_256 = inFlight([256], ['RateLimiterRedis', PIPELINED]);
export const PLAIN = ['RateLimiterRedis', PIPELINED];
export const BLOCKING = `${PIPELINED}, blocking in memory`;

const HEADLINE = { limit: { rate: 2e6, perMs: 1000, burst: 2e6 }, offered: 120_000, isOpenLoop: true };

const jobs = {
  '120,000/s on a hot key': {
    ...HEADLINE,
    // The reconciler's code runs ten times a second, and takes that long to be compiled.
    warmUpMs: 8000,
    // Its p99 rests on a few pauses in each second.
    measureMs: 4000,
    isCharted: true,
    contenders: ['no limiter', 'take', 'take, own thread', 'take, in a worker', ...PLAIN],
  },
  'a spike from that to 1,200,000/s': {
    ...HEADLINE,
    spike: 10,
    isCharted: true,
    contenders: ['no limiter', 'take', 'take, in a worker', ...PLAIN],
  },
  '120,000/s on 10,000 keys, Zipf': { ...HEADLINE, keys: 1e4, isZipf: true, contenders: ['take', ...PLAIN] },
  'one hot key': {
    limit: OPEN,
    contenders: [
      'allowLocal',
      'take',
      'take, own thread',
      'withLimit, then take',
      'wait',
      'takeAll with a limiter',
      'allowLocal, in a worker',
      'take, in a worker',
      'wait, in a worker',
      ...AT_BEST,
    ],
  },
  'one hot key, overloaded': {
    limit: TIGHT,
    overloaded: true,
    contenders: ['take', ...AT_BEST, `${BLOCKING}, 64 in flight`],
  },
  'one hot key at 50,000/s': { limit: OPEN, offered: 50_000, isOpenLoop: true, contenders: ['take', ...PLAIN] },
  'one hot key at 50,000/s, overloaded': {
    limit: TIGHT,
    offered: 50_000,
    isOpenLoop: true,
    overloaded: true,
    contenders: ['take', ...PLAIN, BLOCKING],
  },
  '1,000 hot keys': { limit: OPEN, keys: 1000, contenders: ['allowLocal', 'take, 64 in flight', AT_256[1]] },
  '100,000 small keys': {
    limit: SMALL,
    keys: 100_000,
    contenders: [
      ...inFlight([256], ['take', 'take, own thread', 'take, memory', 'peek', 'charge', 'refund', 'block', 'reset']),
      ...inFlight([256], ['take, in a worker', 'peek, in a worker', 'charge, in a worker']),
      ...inFlight(
        [256],
        ['wait', 'takeAll with a limiter', 'take, fixed-window', 'take, sliding-window', 'take, sliding-log'],
      ),
      ...AT_256,
    ],
  },
  'one exact decision at a time': {
    limit: SMALL,
    keys: 100_000,
    contenders: ['take', 'take, own thread', 'take, in a worker', ...PLAIN],
  },
  'one at a time, refused by a full log of 500 entries': {
    limit: { rate: 500, perMs: 3_600_000, burst: 500 },
    overloaded: true,
    contenders: ['take, sliding-log', 'RateLimiterRedis'],
  },
  '100,000/s over 3 nodes': {
    limit: { rate: 200_000, perMs: 1000, burst: 200_000 },
    offered: 100_000,
    nodes: 3,
    unit: 'Redis calls per 1,000',
    contenders: ['take'],
  },
  '100,000/s over 3 nodes, overloaded': {
    limit: TIGHT,
    offered: 100_000,
    nodes: 3,
    overloaded: true,
    unit: 'Redis calls per 1,000',
    contenders: ['take'],
  },
};

export const FLEET_JOBS = Object.fromEntries(
  Object.entries(jobs).map(([name, job]) => [`fleet, ${name}`, { ...job, fleet: true }]),
);
