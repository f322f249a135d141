export interface MonotonicClock {
  readonly kind: 'monotonic';
}

/** The system's monotonic clock, which has one origin in all threads. */
export const systemNs: () => bigint = process.hrtime.bigint;

/** The default clock: every decision reads the system's monotonic clock. */
export function monotonicClock(): MonotonicClock {
  return { kind: 'monotonic' };
}
