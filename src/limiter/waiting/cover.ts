import { isWindow } from '../../algorithms/limit.js';
import { type Alarm, setAlarm } from '../../clock/alarm.js';
import { lastReadingUs } from '../../clock/reader.js';
import { type Booking, type Mark, NOISE_US, Under } from '../cursor.js';
import type { Demand } from '../entries.js';
import type { Gate } from '../gate.js';
import { Denial } from './denial.js';

/** A cover is booked once the limit's queue ends within the time of its cost, or of a late timer, of its own time. */
const LEAST_MARGIN_MS = 5;
/** A call that comes later than this has been held up by more than its timer, and must not use the cover. */
const LATE_TIMER_US = 10_000;

/**
 * Tokens of a limit that others want, booked for the time at which another limit's tokens are due. What they could have
 * had before that time is lost to them, so it waits to book until the gap is small.
 */
export class Cover {
  private held: { booking: Booking; mark: Mark } | undefined = undefined;
  private alarm: Alarm | undefined = undefined;

  /** `onMiss` is called later, if others' bookings come to reach past the time. */
  constructor(
    readonly demand: Demand<Gate>,
    private readonly atUs: number,
    private readonly onMiss: () => void,
  ) {
    this.look();
  }

  /** Whether its tokens may be used now. */
  holds(): boolean {
    const { source, key, cost } = this.demand;
    const booking = this.held?.booking;
    const { clock } = source.core;
    if (booking === undefined || clock.nowUs() > this.atUs + (clock.exact ? NOISE_US : LATE_TIMER_US)) return false;
    const cursor = source.open(key, Under.STORED);
    // A bucket's cover was priced at the rate of the time.
    const isRepriced = !isWindow(source.core.algorithm) && source.core.store.epoch !== this.held!.mark.epoch;
    return !cursor.blocked && !isRepriced && cursor.dueMs(booking, cost, cost, booking.dueUs) === 0;
  }

  /** Gives up what is booked. */
  drop(): void {
    const { source, key, cost } = this.demand;
    const { held } = this;
    this.alarm?.cancel();
    this.held = undefined;
    if (held === undefined) return;
    // A bucket's tickets are gone once they are due.
    const isTaken = !isWindow(source.core.algorithm) && source.core.clock.nowUs() >= held.booking.dueUs;
    if (isTaken) source.undo(key, held.mark, cost);
    else source.release(key, held.booking, held.booking.tokens);
  }

  /** False if it has missed. */
  private look(): boolean {
    const { source: gate, key, cost } = this.demand;
    const { rate, perMs } = gate.limit;
    const { resets } = gate.core.signals;
    const cursor = gate.open(key, Under.CALLER);
    const gapMs = (this.atUs - lastReadingUs()) / 1000 - cursor.delayMs(cost);
    if (cursor.blocked || gapMs < -NOISE_US / 1000) return false;
    const marginMs = gate.core.algorithm === 'fixed-window' ? perMs : (cost * perMs) / rate;
    if (gapMs > Math.max(marginMs, LEAST_MARGIN_MS)) {
      this.alarm = setAlarm(gate.core.handle.clock, gapMs / 2, () => this.look() || this.onMiss(), false);
      return true;
    }
    const booking = gate.book(key, cost, { atUs: this.atUs });
    if (booking === undefined || booking instanceof Denial) return false;
    this.held = { booking, mark: { ...gate.mark(resets), atUs: booking.dueUs } };
    return true;
  }
}
