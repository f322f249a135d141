// The control buffer: a header, the counter lanes, then the heap of records.

export const enum Format {
  /** "twel" in ASCII. */
  MAGIC = 0x6c657774,
  /** Raise this with any change to a file in this folder. */
  VERSION = 2,
}

/** Indexes of 32-bit words. All but `EPOCH` and `HEAP_TOP` are written once, before the handle exists. */
export const enum Header32 {
  MAGIC = 0,
  VERSION = 1,
  /** Random. The table buffer repeats it, so that the two are known to be a pair. */
  IDENTITY = 2,
  MAX_KEYS = 3,
  /** 1 for `whenFull: 'evict'`, 0 for `'refuse'`. */
  EVICTS = 4,
  /** Raised before a new schedule starts, so one small load tells a thread that its copy still holds. */
  EPOCH = 5,
  /** How many blocks of the heap have ever been handed out. */
  HEAP_TOP = 32,
  /** One word for each own lane: its thread's id plus 1, or 0. */
  LANE_OWNERS = 64,
}

/** Indexes of 64-bit words. */
export const enum Header64 {
  /** A reference to the schedule record in force. */
  SCHEDULE = 8,
  FREE_BUCKET_RECORDS = 17,
  FREE_SCHEDULE_RECORDS = 18,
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
}

export const enum Control {
  HEAP_OFFSET = 20480,
}
