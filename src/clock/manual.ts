import { ManualClockBuffer } from '../../native-layout/clock.js';
import { Agenda } from './agenda.js';
import { type Duration, durationMs, toNs } from './duration.js';

const LAST_NS = 2n ** 63n - 1n;

export class ManualClock {
  readonly kind = 'manual';
  readonly buffer = new SharedArrayBuffer(ManualClockBuffer.BYTES);

  /** Milliseconds since the clock was made. */
  now(): number {
    return Number(Agenda.of(this.buffer).nowNs()) / 1e6;
  }

  /** Moves the time forward for every thread, to the nearest nanosecond, and serves the waits that fall due. */
  advance(ms: Duration): void {
    const stepNs = toNs(durationMs('ms', ms));
    const agenda = Agenda.of(this.buffer);
    if (agenda.nowNs() + stepNs > LAST_NS) {
      throw new RangeError('ms would take the manual clock past its end, 292 years from its start');
    }
    agenda.advance(stepNs);
  }
}

/** A clock for tests. It stands at 0 until `advance` moves it. */
export function manualClock(): ManualClock {
  return new ManualClock();
}
