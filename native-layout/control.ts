// The control buffer: a header, the counter lanes, then the heap of records.

export const enum Format {
  /** "twel" in ASCII. */
  MAGIC = 0x6c657774,
  /** Raise this with any change to a file in this folder. */
  VERSION = 5,
}

/** Indexes of 32-bit words. Those before `EPOCH` are written once, before the handle exists. */
export const enum Header32 {
  MAGIC = 0,
  VERSION = 1,
  /** Random. The table buffer repeats it, so that the two are known to be a pair. */
  IDENTITY = 2,
  MAX_KEYS = 3,
  /** 1 for `whenFull: 'evict'`, 0 for `'refuse'`. */
  EVICTS = 4,
  /** An index into `ALGORITHMS`. */
  ALGORITHM = 5,
  MAX_WAITERS = 6,
  /** Raised before a new schedule starts, so one small load tells a thread that its copy still holds. */
  EPOCH = 7,
  /** How many blocks of the heap have ever been handed out. */
  HEAP_TOP = 32,
  /** One word for each own lane: its thread's id plus 1, or 0. */
  LANE_OWNERS = 64,
  /** Odd while a thread with waiters listens. Whoever changes a key or the limit then makes it even, and notifies. */
  BELL = 336,
  /** The last number given to a key's queue. */
  LINES = 352,
  RESETS = 368,
  /** A queue that is made void leaves its number in the one of these that the number picks. */
  TOMBS = 4864,
  TOMB_COUNT = 256,
}

export const ALGORITHMS = ['token-bucket', 'leaky-bucket', 'fixed-window', 'sliding-window', 'sliding-log'] as const;

/** Indexes of 64-bit words. */
export const enum Header64 {
  /** A reference to the schedule record in force. */
  SCHEDULE = 8,
  /** One head for each size of record. */
  FREE_LISTS = 17,
  /** The clock's reading when the limiter was made. */
  BORN_NS = 160,
  /** The rest are doubles. What to add to the clock for the time since 1970. */
  UTC_OFFSET_US = 161,
  /** The tokens that a bucket had at the start, or Infinity, and the burst of which they were a part. */
  INITIAL = 162,
  FIRST_BURST = 163,
  WARM_UP_MS = 164,
  WARM_UP_FROM = 165,
}

export const enum Seed {
  OFFSET = 32,
  BYTES = 32,
}

/** A lane is one cache line of 64-bit counters. */
export const enum Lanes {
  OFFSET = 2048,
  WORDS = 8,
  /** Each of these has one writer. */
  OWN = 256,
  /** These follow, for the threads that came after the own lanes ran out. */
  SHARED = 16,
}

/** Indexes within a lane. */
export const enum Counter {
  ALLOWED = 0,
  DENIED = 1,
  EVICTED = 2,
  NO_ROOM = 3,
  /** These two are for quotas. */
  DEGRADED = 4,
  WAITED = 5,
  DELAYED = 6,
  /** Not a counter: the low half is a free record that an own lane's thread keeps at hand, or 0. */
  SPARE_RECORD = 7,
  /** A quota has no records, and counts here the refusals that rest on its stock alone. */
  OUT_OF_STOCK = 7,
}

/** A ring of 64-bit words, each `period (32) | waiters (32)`. A period of the system's clock picks its word. */
export const enum Roll {
  OFFSET = 1536,
  WORDS = 4,
  PERIOD_MS = 5000,
}

export const enum Control {
  HEAP_OFFSET = 20480,
}
