// A controller's buffer: the magic number, version and counter lanes of a control buffer, with outcomes in the lanes.

import { Control } from './control.js';

export const enum OutcomeBuffer {
  /** "twad" in ASCII. */
  MAGIC = 0x64617774,
  BYTES = Control.HEAP_OFFSET,
}

/** Indexes of 32-bit words, written once, before the handle exists. */
export const enum OutcomeHeader {
  /** 1 if a report must give a latency. */
  NEEDS_LATENCY = 16,
  /** The least latency that a failure counts as. */
  FAILURE_US = 17,
}

/** Indexes within a lane. Each only grows, and wraps at 2^64. */
export const enum Tally {
  SUCCESSES = 0,
  FAILURES = 1,
  LATENCY_US = 2,
}

export const enum Latency {
  /** Half an hour, which fits 31 bits. A longer one counts as this. */
  MOST_US = 1_800_000_000,
}
