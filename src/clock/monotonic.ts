export interface MonotonicClock {
  readonly kind: 'monotonic';
}

/** The system's monotonic clock, which has one origin in all threads. */
export const systemNs: () => bigint = process.hrtime.bigint;

export function systemMs(): number {
  return Number(systemNs()) / 1e6;
}

/** The default clock: every decision reads the system's monotonic clock. */
export function monotonicClock(): MonotonicClock {
  return { kind: 'monotonic' };
}
