// A quota's buffer: the magic number, version, seed, roll and lanes of a control buffer, then the table of leases.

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

/** Indexes of 64-bit totals, which change about once for each lease. Any thread adds to them. */
export const enum LeaseTotal {
  OFFSET = 1600,
  WORDS = 3,
  /** Answers that brought stock, and its tokens. */
  GRANTS = 0,
  LEASED = 1,
  /** Tokens that left the stock unspent. */
  DROPPED = 2,
}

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

/** One bit for each entry, which the reconciler sets while the entry may have stock. */
export const enum Stocked {
  OFFSET = LeaseTable.ENTRIES_OFFSET + 8 * LeaseTable.ENTRIES * Entry.WORDS,
  WORDS = LeaseTable.ENTRIES / 32,
}

/** The common bucket as this node last saw it: two pages of doubles, which a revision picks as it does the policy's. */
export const enum SightingPage {
  /** 32-bit index. 0 until the bucket has been seen. */
  REVISION = 32,
  /** 64-bit index of a double: when the policy came into force, by the holder's clock. */
  POLICY_SINCE = 17,
  OFFSET = Stocked.OFFSET + 4 * Stocked.WORDS,
  /** One instant, by the holder's clock and by this node's. */
  AT = 0,
  SEEN_AT = 1,
  USED = 2,
  PART = 3,
  BLOCKED = 4,
  /** The terms that it was on, and 1 if they are a plan's. */
  TOP = 5,
  BOTTOM = 6,
  BURST = 7,
  IS_PLAN = 8,
  /** How many doubles follow. They are a window's entries, each a time and a count. */
  LENGTH = 9,
  ENTRIES = 10,
  /** Room for a log that is full of both bookings and charges. */
  MOST_LENGTH = 2 * 2500,
  WORDS = ENTRIES + MOST_LENGTH,
}

export const enum QuotaBuffer {
  BYTES = SightingPage.OFFSET + 2 * 8 * SightingPage.WORDS,
}

/** The upper bounds of the classes in which calls to the holder are counted. One more class takes the rest. */
export const LATENCY_BOUNDS_MS: readonly number[] = [0.25, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000];

/** Indexes of the 64-bit totals of a node's calls to the holder, which only its reconciler adds to. */
export const enum CallTotal {
  OFFSET = 64,
  FAILED = 0,
  /** These are of the calls that were answered: the sum of their times, then a count for each class. */
  LATENCY_NS = 1,
  CLASSES = 2,
  WORDS = CLASSES + 13,
}

/** Indexes of the 32-bit words that all quotas of a fleet share. */
export const enum FleetBuffer {
  BYTES = CallTotal.OFFSET + 8 * CallTotal.WORDS,
  CLOSED = 0,
  /** Requests that other threads have posted and the reconciler has not read. */
  BACKLOG = 1,
  /** 1 for the node's first reconciler, and 1 more for each that replaces one whose thread died. */
  RECONCILER = 2,
  /** 1 during an outage, and 1 while any of the node's breakers is not closed. */
  OUTAGE = 3,
  BREAKER_OPEN = 4,
}

/** One 32-bit word for each thread that posts to the reconciler: which reconciler listens on its channel, or 0. */
export const enum LineBuffer {
  BYTES = 4,
  HEARD = 0,
}
