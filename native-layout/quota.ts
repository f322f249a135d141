// A quota's buffer: the magic number, version, seed and counter lanes of a control buffer, then the table of leases.

export const enum QuotaFormat {
  /** "twqu" in ASCII. */
  MAGIC = 0x75717774,
}

/** Two pages of doubles. The reconciler fills the one not in use, then raises the revision, whose low bit picks it. */
export const enum PolicyPage {
  /** 32-bit index. */
  REVISION = 16,
  OFFSET = 1280,
  WORDS = 4,
  RATE = 0,
  PER_MS = 1,
  BURST = 2,
  /** An index into `SOURCES`. */
  SOURCE = 3,
}

export const SOURCES = ['code', 'file', 'override'] as const;

export const enum LeaseTable {
  /** One 32-bit tag for each entry: the low half of its key's hash with the lowest bit set, or 0. */
  DIRECTORY_OFFSET = 20480,
  SETS = 2048,
  WAYS = 8,
  ENTRIES = SETS * WAYS,
  ENTRIES_OFFSET = DIRECTORY_OFFSET + 4 * ENTRIES,
}

/** Indexes of 64-bit words within an entry. All but the first are doubles, and times are in µs. */
export const enum Entry {
  /** serial (32) | tokens (32). Only the reconciler raises the serial, whose low bit picks the page in force. */
  STOCK = 0,
  /** These three are hints that any thread writes, with no ordering. */
  ASK_AT = 1,
  LOW_WATER = 2,
  /** Tokens wanted and not given since the reconciler last looked, less those that expired unspent. */
  MISSED = 3,
  PAGES = 6,
  PAGE_WORDS = 17,
  WORDS = PAGES + 2 * PAGE_WORDS,
  MAX_STOCK = 2 ** 30,
}

export const enum Page {
  /** 52 bits of the key's hash. */
  FINGERPRINT = 0,
  /** The terms under which the rest holds. */
  TOP = 1,
  BOTTOM = 2,
  BURST = 3,
  /** The last `NEWER` tokens of the stock live until `NEWER_UNTIL`, and those before them until `OLDER_UNTIL`. */
  NEWER = 4,
  NEWER_UNTIL = 5,
  OLDER_UNTIL = 6,
  /** The global bucket as of `SEEN_AT`, when an answer came that had taken `TRIP`. */
  USED = 7,
  PART = 8,
  BLOCKED = 9,
  SEEN_AT = 10,
  TRIP = 11,
  FULL_AT = 12,
  /** Until then, a cost that this reading rules out is refused without asking. */
  TRUSTED_UNTIL = 13,
  /** Until then, so is any cost up to `LARGEST` that the stock does not cover. More is due at `RESTOCK_AT`. */
  SHORT_UNTIL = 14,
  LARGEST = 15,
  RESTOCK_AT = 16,
}

export const enum QuotaBuffer {
  BYTES = LeaseTable.ENTRIES_OFFSET + 8 * LeaseTable.ENTRIES * Entry.WORDS,
}

/** Indexes of the 32-bit words that all quotas of a fleet share. */
export const enum FleetBuffer {
  BYTES = 12,
  CLOSED = 0,
  /** Requests that other threads have posted and the reconciler has not read. */
  BACKLOG = 1,
  /** 1 for the node's first reconciler, and 1 more for each that replaces one whose thread died. */
  RECONCILER = 2,
}

/** One 32-bit word for each thread that posts to the reconciler: which reconciler listens on its channel, or 0. */
export const enum LineBuffer {
  BYTES = 4,
  HEARD = 0,
}
