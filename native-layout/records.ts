// The heap: immutable records, each a list of doubles, for values that are wider than one word.

/** A record is a run of 1, 2, 4, ... blocks: a head of one word, then its fields. */
export const enum Block {
  WORDS = 8,
  BYTES = 64,
  /** There is a free list for each size. */
  SIZES = 10,
  MOST_FIELDS = (WORDS << (SIZES - 1)) - 1,
  /** Blocks beyond those for slots: for schedules, records being written, and those that killed threads held. */
  SPARE = 2 ** 19,
  /** A growable buffer ends at 4 GiB. */
  MOST_FOR_SLOTS = 2 ** 26 - 2 * SPARE,
}

/** The 32-bit halves of a record's head. */
export const enum RecordHead {
  /** How many fields it has or, on a free list, the record below it. */
  LENGTH = 0,
  BELOW = 0,
  /** Rises each time that it is written. */
  STAMP = 1,
}

/** A reference is `stamp (22) | first block (27)`, or 0 for none. */
export const enum Reference {
  BLOCK_BITS = 27,
  BLOCK_MASK = 2 ** BLOCK_BITS - 1,
  STAMP_MASK = 2 ** 22 - 1,
}

/** The head of a free list is `change count (36) | first block (28)`. */
export const enum FreeList {
  BLOCK_BITS = 28,
}

/** A wide integer is several doubles of this many bits, lowest first. */
export const LIMB_BITS = 48n;

/** A field is one double, or an unsigned integer of that many limbs. */
export type Fields = Readonly<Record<string, 'double' | 2 | 3 | 4>>;

export type RecordOf<Type extends Fields> = {
  readonly [Name in keyof Type]: Type[Name] extends 'double' ? number : bigint;
};

/**
 * Units in a token. One unit is about 10⁻³¹ token, and the factors make whole units of a nanosecond's refill for
 * periods that people choose.
 */
export const TOKEN: bigint = 2n ** 48n * 3n ** 5n * 5n ** 12n * 7n ** 2n * 11n * 13n * 73n;

/** A bucket on the limiter's own limit that its state word cannot hold. */
export const WIDE_FIELDS = {
  /** The reading of the refill clock, in units, at which the bucket is full. */
  fullAt: 4,
  blockedUntilNs: 2,
} as const satisfies Fields;

/** A bucket on a `withLimit` plan: its usage at a time, and the plan's terms. */
export const enum PlanField {
  AT_US,
  BLOCKED_US,
  USED,
  PART,
  TOP,
  BOTTOM,
  BURST,
  COUNT,
}

/** These follow either kind of bucket while callers wait on it. The four lengths tell the kinds apart. */
export const enum QueueField {
  LINE,
  ISSUED,
  LARGEST,
  HELD,
  HOLES,
  HOLES_FROM,
  CHARGED,
  CHARGED_LAST,
  HAS_PARTS,
  COUNT,
}

/** A fixed or sliding window whose numbers are too large for its state word. */
export const enum CountsField {
  INDEX,
  PREVIOUS,
  CURRENT,
  COUNT,
}

/** Any other window. With a line, its `WindowQueueField`s follow. Then pairs of an entry and a count. */
export const enum TallyField {
  LINE,
  BLOCKED_UNTIL_US,
  /** 0 for the limiter's own limit. */
  PLAN_PER_US,
  PLAN_LIMIT,
  /** The sum of the entries' counts. */
  TOKENS,
  COUNT,
}

/** An entry goes by its window's index on the limiter's own grid, or else by its time in µs. */
export const enum WindowQueueField {
  ISSUED,
  LAST_DUE_US,
  FIRM_ENTRY,
  FORMER_LINE,
  FORMER_ENTRY,
  COUNT,
}

export const enum Change {
  NONE = 0,
  SAME_FRAME = 1,
  NEW_FRAME = 2,
}

/** The limit, the clock that it drives, and what gives inline words their meaning. */
export const SCHEDULE_FIELDS = {
  rate: 'double',
  perMs: 'double',
  burst: 'double',
  /** The refill clock read `startUnits` at `startNs`, and has run at the rate since. */
  startNs: 2,
  startUnits: 4,
  /** A bucket's payload of n means `base + n × step` units. */
  era: 'double',
  base: 4,
  step: 3,
  /** The same for words of the era before. */
  previousBase: 4,
  previousStep: 3,
  /** A window's index is its number since 1970, less this. A log's entries up to this µs have expired. */
  origin: 'double',
  /** Unless this is `Change.NONE`, the next limit is agreed and waits only for its start time. */
  change: 'double',
  nextRate: 'double',
  nextPerMs: 'double',
  nextBurst: 'double',
} as const satisfies Fields;
