import { ManualClockBuffer } from '../../native-layout/clock.js';
import { type Duration, durationMs, toNs } from './duration.js';

const LAST_NS = 2n ** 63n - 1n;

export class ManualClock {
  readonly kind = 'manual';
  readonly buffer = new SharedArrayBuffer(ManualClockBuffer.BYTES);

  /** Milliseconds since the clock was made. */
  now(): number {
    return Number(Atomics.load(new BigInt64Array(this.buffer), ManualClockBuffer.NOW_NS)) / 1e6;
  }

  /** Moves the time forward for every thread, to the nearest nanosecond. */
  advance(ms: Duration): void {
    const stepNs = toNs(durationMs('ms', ms));
    const time = new BigInt64Array(this.buffer);
    if (Atomics.load(time, ManualClockBuffer.NOW_NS) + stepNs > LAST_NS) {
      throw new RangeError('ms would take the manual clock past its end, 292 years from its start');
    }
    Atomics.add(time, ManualClockBuffer.NOW_NS, stepNs);
  }
}

/** A clock for tests. It stands at 0 until `advance` moves it. */
export function manualClock(): ManualClock {
  return new ManualClock();
}
