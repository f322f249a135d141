// The table buffer: one page of prelude, then the levels, each an array of sets.

export const enum Prelude {
  BYTES = 4096,
  /** 32-bit index of the copy of `Header32.IDENTITY`. */
  IDENTITY = 0,
  /** 32-bit index of the number of open levels. */
  DEPTH = 1,
  /** 64-bit index of the state word of the common bucket, which has no key word. */
  COMMON_SLOT = 16,
  /** 32-bit index of the first fence. A key's hash picks one, and each pass for the key adds `FENCE_STEP`. */
  FENCES = 512,
  FENCE_COUNT = 512,
  FENCE_STEP = 2,
}

/** A set is `WAYS` slots, in two cache lines. */
export const enum SetOf {
  WAYS = 8,
  WORDS = 16,
}

/** A slot is a state word and then a key word. It goes by the 64-bit index of its state word. */
export const enum SlotOf {
  WORDS = 2,
  KEY = 1,
}

/** Where the halves of a 64-bit word lie in a 32-bit view: little-endian. */
export const enum Half {
  LOW = 0,
  HIGH = 1,
}

/**
 * Key word:   generation (12) | fingerprint (52)
 * State word: generation (12) | form (3) | payload (49)
 *
 * The masks and shifts apply to the high half.
 */
export const enum Word {
  GENERATION_MASK = ~0xfffff,
  ONE_GENERATION = 0x100000,
  FINGERPRINT_MASK = 0xfffff,
  FORM_MASK = 0xe0000,
  FORM_SHIFT = 17,
  PAYLOAD_MASK = 0x1ffff,
  PAYLOAD_BITS = 49,
  /** Form and payload. */
  STATE_BITS = 52,
  MAX_PAYLOAD = 2 ** 49 - 1,
}

/** What a state word's payload is. The values are already shifted into place. */
export const enum Form {
  /** No payload. */
  VACANT = 0 << Word.FORM_SHIFT,
  /** Claimed for a key. The payload is the system clock's millisecond from which another key may take the slot. */
  PENDING = 1 << Word.FORM_SHIFT,
  /** The payload is a reference to a record. */
  SPILLED = 2 << Word.FORM_SHIFT,
  /** The payload is when the bucket is full, in steps of a frame. The low two bits of the form are that frame's era. */
  INLINE = 4 << Word.FORM_SHIFT,
  ERAS = 4,
}

/**
 * An inline word of a fixed or sliding window uses the era's bits too: index (27) | counts (24). A fixed window has one
 * count, and a sliding one the previous window's and then its own. An inline word of a log is an empty one.
 */
export const enum WindowWord {
  /** Of the high half. */
  PAYLOAD_MASK = 0x7ffff,
  INDEXES = 2 ** 27,
  COUNT_BITS = 24,
  SLIDING_COUNT_BITS = 12,
}

/** A table is half full at `maxKeys`. */
export const KEYS_PER_SET = 4;

/**
 * Its sets are split into about this many equal levels. No history can fill most of them with `maxKeys` keys, so a new
 * key has that many good chances of a free slot.
 */
export const EQUAL_LEVELS = 6;

/** These come first, for as long as each is no larger than the equal ones, so that few keys touch little memory. */
export const GROWTH_LEVELS: readonly number[] = [2 ** 12, 2 ** 16, 2 ** 17, 2 ** 14];

/** Room for the claims of racing threads, in the smallest tables. */
export const LEAST_SETS = 3;

/** Every level's number of sets is rounded up to this many significant bits, so that 32-bit arithmetic can pick one. */
export const SIZE_BITS = 4;
