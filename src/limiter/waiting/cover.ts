import { type Alarm, setAlarm } from '../../clock/alarm.js';
import { lastReadingUs } from '../../clock/reader.js';
import { type Booking, NOISE_US, Under } from '../cursor.js';
import type { Demand } from '../entries.js';
import type { Gate } from '../gate.js';
import { Denial } from './denial.js';

/** A cover is booked once the limit's queue ends within the time of this many costs, or of a late timer, of its own. */
const MARGIN_COSTS = 2;
const LEAST_MARGIN_MS = 5;

/**
 * Tokens of a limit that others queue for, booked for the time at which another limit's tokens are due. The gap before
 * that time is lost to everyone, so it waits to book until the gap is small.
 */
export class Cover {
  private booking: Booking | undefined = undefined;
  private alarm: Alarm | undefined = undefined;

  constructor(
    readonly demand: Demand<Gate>,
    private readonly atUs: number,
  ) {
    this.look();
  }

  /** Whether its tokens may be used by a call whose other tokens were due at this time. */
  holdsAt(dueUs: number): boolean {
    const { booking, demand } = this;
    if (booking === undefined || dueUs > this.atUs + NOISE_US) return false;
    return demand.source.open(demand.key, Under.STORED).dueMs(booking, demand.cost, demand.cost, booking.dueUs) === 0;
  }

  /** Gives up what is booked. */
  drop(): void {
    const { booking, demand } = this;
    this.alarm?.cancel();
    this.booking = undefined;
    if (booking !== undefined) demand.source.release(demand.key, booking, booking.tokens);
  }

  private readonly look = (): void => {
    const { source: gate, key, cost } = this.demand;
    const { rate, perMs } = gate.limit;
    const delayMs = gate.open(key, Under.CALLER).delayMs(cost);
    const gapMs = (this.atUs - lastReadingUs()) / 1000 - delayMs;
    const marginMs = gate.core.algorithm === 'fixed-window' ? perMs : (MARGIN_COSTS * cost * perMs) / rate;
    if (gapMs > Math.max(marginMs, LEAST_MARGIN_MS)) {
      this.alarm = setAlarm(gate.core.handle.clock, gapMs / 2, this.look, false);
      return;
    }
    const booked = gapMs < -NOISE_US / 1000 ? undefined : gate.book(key, cost, { atUs: this.atUs });
    if (!(booked instanceof Denial)) this.booking = booked;
  };
}
