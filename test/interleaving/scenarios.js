// Fillers are keys deep in debt that only take up slots: with 7, the first level has one left, and with 23, the table.
// `advance` moves the limiter's clock, and `pause` the system's, by which claims expire.

const ONE = { rate: 1, burst: 1 };
const FOUR = { rate: 1, burst: 4 };
const allow = (key, cost = 1) => ['allow', key, cost];
const take = (key, cost = 1) => ['take', key, cost];
const advance = (ms) => ['advance', ms];
const update = (limit) => ['update', limit];
/** Too many tokens for the frame of a small burst, so that a new one starts. */
const HUGE = 1e12;

export const SCENARIOS = {
  'two first touches': {
    limit: ONE,
    threads: [[allow('a')], [allow('a')]],
    preemptions: 4,
  },
  'three first touches': {
    limit: ONE,
    fillers: 5,
    threads: [[allow('a')], [allow('a')], [allow('a')]],
    preemptions: 2,
  },
  'first touches while a slot comes free': {
    limit: ONE,
    fillers: 6,
    before: [allow('b')],
    threads: [[allow('a')], [['reset', 'b'], allow('a')]],
    preemptions: 3,
  },
  'first touches while a level opens': {
    limit: ONE,
    fillers: 7,
    threads: [[allow('a')], [allow('a')]],
    preemptions: 4,
  },
  'first touches while a slot comes free and a level opens': {
    limit: ONE,
    fillers: 7,
    before: [allow('b')],
    threads: [[allow('a')], [allow('a')], [['reset', 'b']]],
    preemptions: 2,
  },
  'a first touch finds a claim that is newer than its pass': {
    limit: ONE,
    fillers: 6,
    before: [allow('b'), allow('c')],
    threads: [[allow('a')], [['reset', 'b'], allow('a')], [['reset', 'c'], allow('a')]],
    preemptions: 3,
  },
  'two keys after one slot': {
    limit: ONE,
    fillers: 7,
    threads: [
      [allow('a'), allow('a')],
      [allow('b'), allow('b')],
    ],
    preemptions: 3,
  },
  'a full bucket comes back to life while its slot is taken': {
    limit: ONE,
    fillers: 7,
    before: [allow('a'), advance(1000)],
    threads: [[allow('a'), allow('a')], [take('b')]],
    preemptions: 3,
  },
  'a slot changes hands and its word comes back the same': {
    limit: FOUR,
    fillers: 7,
    before: [allow('a')],
    threads: [[allow('a')], [['reset', 'a'], allow('b')]],
    preemptions: 3,
  },
  'a key loses its slot and starts afresh while time passes': {
    limit: ONE,
    fillers: 6,
    threads: [[allow('a')], [allow('a'), advance(1000), allow('b')]],
    preemptions: 2,
  },
  'a batch holds a reading while time passes': {
    limit: { rate: 1, burst: 2 },
    fillers: 7,
    before: [allow('a')],
    threads: [[['allowMany', ['a']]], [advance(1000), allow('a'), advance(1000), allow('b')]],
    preemptions: 2,
  },
  'refund, charge and takeUpTo on one key': {
    limit: FOUR,
    before: [allow('a', 3)],
    threads: [[['refund', 'a', 2]], [['charge', 'a', 2]], [['takeUpTo', 'a', 4]]],
    preemptions: 3,
  },
  'the common bucket': {
    limit: ONE,
    threads: [[allow(), allow()], [take()], [['refund', undefined, 1]]],
    preemptions: 3,
  },
  'a block races a first touch': {
    limit: FOUR,
    threads: [[['block', 'a', 500]], [allow('a'), allow('a')]],
    preemptions: 2,
  },
  'a record is reused under its reader': {
    limit: FOUR,
    before: [allow('b', 3), ['block', 'a', 500]],
    threads: [
      [take('a')],
      [
        ['reset', 'a'],
        ['block', 'b', 900],
      ],
    ],
    preemptions: 2,
  },
  'blocks share a free list': {
    limit: FOUR,
    before: [
      ['block', 'a', 1],
      ['block', 'b', 1],
      ['reset', 'a'],
      ['reset', 'b'],
    ],
    threads: [
      [['block', 'a', 500]],
      [
        ['block', 'b', 700],
        ['block', 'b', 900],
      ],
    ],
    preemptions: 2,
  },
  'a lower rate while time passes': {
    limit: { rate: 4, burst: 4 },
    before: [allow('a', 4)],
    threads: [[update({ rate: 1 })], [advance(1000), allow('a', 4)]],
    preemptions: 2,
  },
  'a caller is paused across a lower rate': {
    limit: { rate: 4, burst: 4 },
    before: [allow('a', 4)],
    threads: [[allow('a', 2)], [update({ rate: 1 }), advance(1000)]],
    preemptions: 2,
  },
  'two updates': {
    limit: FOUR,
    before: [allow('a', 3)],
    threads: [[update({ rate: 2 })], [update({ burst: 3 })]],
    preemptions: 2,
  },
  'an update, a first touch and a hit': {
    limit: FOUR,
    before: [allow('a', 2)],
    threads: [[update({ burst: 2 })], [allow('b', 3)], [allow('a')]],
    preemptions: 1,
  },
  'callers are paused across two new frames': {
    limit: FOUR,
    before: [allow('a', 2)],
    threads: [
      [allow('a'), allow('b')],
      [update({ rate: 1000, burst: HUGE }), update({ rate: 1, burst: 4 })],
    ],
    preemptions: 2,
  },
  'a full bucket comes back to life while a new frame clears it': {
    limit: FOUR,
    before: [allow('a'), update({ rate: 1000, burst: HUGE }), advance(1000)],
    threads: [[allow('a', 3)], [update({ rate: 1, burst: 4 })]],
    preemptions: 2,
  },
  'a batch races a lower burst': {
    limit: FOUR,
    before: [allow('a', 2)],
    threads: [
      [
        ['allowMany', ['a']],
        ['allowMany', ['a']],
      ],
      [update({ burst: 2 }), allow('a')],
    ],
    preemptions: 2,
  },
  'two callers find that the clock has run through its frame': {
    limit: { rate: 1e9, burst: 1 },
    before: [allow('a'), advance(4 * 86_400_000)],
    threads: [[allow('a')], [allow('a')]],
    preemptions: 1,
  },
  'the last slot': {
    limit: ONE,
    fillers: 23,
    crowded: true,
    threads: [[take('a')], [take('b')]],
    preemptions: 4,
  },
  'a claim expires under its thread': {
    limit: ONE,
    fillers: 23,
    crowded: true,
    before: [['block', 'b', 1], advance(1)],
    threads: [[take('a')], [['pause', 20], take('c'), take('a')]],
    preemptions: 3,
  },
  'an eviction races a charge': {
    limit: FOUR,
    fillers: 23,
    crowded: true,
    evicts: true,
    before: [allow('a', 2)],
    threads: [[take('a')], [take('b', 3)]],
    preemptions: 3,
  },
};

const OTHERS = {
  'a fixed window': { limit: { algorithm: 'fixed-window', limit: 2 } },
  'a sliding window': { limit: { algorithm: 'sliding-window', limit: 2 } },
  'a log': { limit: { algorithm: 'sliding-log', limit: 2 } },
  'a plan': { limit: { rate: 1, burst: 2 }, onPlan: true },
};

for (const [name, base] of Object.entries(OTHERS)) {
  SCENARIOS[`${name}: time passes under a call`] = {
    ...base,
    before: [allow('a')],
    threads: [
      [allow('a'), take('a')],
      [advance(1000), allow('a', 2), advance(500)],
    ],
    preemptions: 2,
  };
  SCENARIOS[`${name}: a key that has ended comes back while its slot is taken`] = {
    ...base,
    before: [allow('a'), allow('b'), advance(2000)],
    threads: [
      [allow('a', 2), allow('a')],
      [take('c'), ['reset', 'b']],
    ],
    preemptions: 2,
  };
}

for (const name of ['a log', 'a plan']) {
  SCENARIOS[`${name}: a key with room has its record reused for one with none`] = {
    ...OTHERS[name],
    before: [allow('a'), allow('b')],
    threads: [[allow('a')], [['reset', 'a'], allow('b')]],
    preemptions: 2,
  };
}

SCENARIOS['a long log with room has its record reused for one with none'] = {
  limit: { algorithm: 'sliding-log', limit: 21 },
  before: Array.from({ length: 20 }, () => [allow('a'), allow('b'), advance(1)]).flat(),
  threads: [
    [['peek', 'a'], take('b')],
    [['reset', 'a'], allow('b')],
  ],
  preemptions: 2,
};

SCENARIOS['a key is looked for while it gets a slot in a new level'] = {
  limit: ONE,
  fillers: 8,
  threads: [[allow('a')], [['refund', 'a', 1], ['refund', 'a', 1], allow('a')]],
  preemptions: 2,
};

SCENARIOS['a record is reused under a peek'] = {
  ...SCENARIOS['a record is reused under its reader'],
  threads: [[['peek', 'a']], SCENARIOS['a record is reused under its reader'].threads[1]],
};

SCENARIOS['a sliding window in a record, which is reused under its reader'] = {
  limit: { algorithm: 'sliding-window', limit: 5003 },
  before: [allow('a', 5000), allow('b', 5003)],
  threads: [
    [allow('a'), allow('a')],
    [allow('a'), ['charge', 'b', 1], ['refund', 'b', 1]],
  ],
  preemptions: 2,
};

SCENARIOS['a window gets a new limit and length under a call'] = {
  limit: { algorithm: 'fixed-window', limit: 2 },
  before: [allow('a')],
  threads: [[update({ limit: 1, per: 300 })], [advance(400), allow('a'), take('a')]],
  preemptions: 2,
};

for (const scenario of Object.values(SCENARIOS)) scenario.keys = ['a', 'b', 'c', undefined];
