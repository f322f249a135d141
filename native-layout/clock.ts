// The buffers of the clocks.

/** One 64-bit word: the time in nanoseconds. */
export const enum ManualClockBuffer {
  BYTES = 8,
  NOW_NS = 0,
}

/** One 32-bit word, which the ticker changes every millisecond. */
export const enum CachedClockBuffer {
  BYTES = 4,
  TICK = 0,
  /** The tick's value until the ticker has started. */
  NOT_STARTED = 0,
}
