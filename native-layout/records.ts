// The heap: immutable records for values that are wider than one word.

import { Header64 } from './control.js';

/** A record is a run of blocks. Its first word links it into a free list, and its fields follow in order. */
export const enum Block {
  WORDS = 6,
  BYTES = 48,
  /** Blocks beyond one for each slot: for schedules, records being written, and those that killed threads held. */
  SPARE = 2 ** 19,
}

/** A reference is `stamp × BLOCKS + block + 1`, or 0 for none. The stamp rises each time the record is freed. */
export const enum Reference {
  BLOCKS = 2 ** 27,
  RANGE = 2 ** 49,
}

/** The head of a free list is `change count (36) | block + 1 (28)`. */
export const enum FreeList {
  BLOCK_BITS = 28,
}

/** A field is one double, or an unsigned integer of that many words, lowest first. */
export type FieldType = 'double' | 1 | 2 | 3;

export interface RecordType {
  readonly freeList: Header64;
  readonly fields: Readonly<Record<string, FieldType>>;
}

export type RecordOf<Type extends RecordType> = {
  readonly [Name in keyof Type['fields']]: Type['fields'][Name] extends 'double' ? number : bigint;
};

/**
 * Units in a token. One unit is about 10⁻³¹ token, and the factors make whole units of a nanosecond's refill for
 * periods that people choose.
 */
export const TOKEN: bigint = 2n ** 48n * 3n ** 5n * 5n ** 12n * 7n ** 2n * 11n * 13n * 73n;

/** A bucket that its state word cannot hold. */
export const BUCKET_RECORD = {
  freeList: Header64.FREE_BUCKET_RECORDS,
  fields: {
    /** The reading of the refill clock, in units, at which the bucket is full. */
    fullAt: 3,
    blockedUntilNs: 2,
  },
} as const satisfies RecordType;

export const enum Change {
  NONE = 0,
  SAME_FRAME = 1,
  NEW_FRAME = 2,
}

/** The limit, the refill clock that it drives, and the frames that give inline words their meaning. */
export const SCHEDULE_RECORD = {
  freeList: Header64.FREE_SCHEDULE_RECORDS,
  fields: {
    rate: 'double',
    perMs: 'double',
    burst: 'double',
    /** The refill clock read `startUnits` at `startNs`, and has run at the rate since. */
    startNs: 1,
    startUnits: 3,
    /** A payload of n means `base + n × step` units. */
    era: 'double',
    base: 3,
    step: 2,
    /** The same for words of the era before. */
    previousBase: 3,
    previousStep: 2,
    /** Unless this is `Change.NONE`, the next limit is agreed and waits only for its start time. */
    change: 'double',
    nextRate: 'double',
    nextPerMs: 'double',
    nextBurst: 'double',
  },
} as const satisfies RecordType;
