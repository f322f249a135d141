// A waiter's tokens that were taken from a global bucket ahead of their time.

import { isImpossible } from '../algorithms/limit.js';
import { headroomOf, sameTerms, type Terms, usUntil } from '../algorithms/usage.js';
import { tallyOf } from './global/window-rules.js';
import type { Answer } from './messages.js';

export interface RemoteBooking {
  /** By this node's clock. */
  readonly dueUs: number;
  /** Takes in the limit in force, and perhaps a new reading. False if the booking no longer holds. */
  follow(nowUs: number, terms: Terms, reading: Answer | undefined): boolean;
  cancel(): void;
}

/** A debt. It is never given back, because later bookings may rest on it. */
export class BucketBooking implements RemoteBooking {
  dueUs: number;
  private terms: Terms;
  /** Tokens still to refill as of `atUs`, which a rate of 0 would hide from `dueUs`. */
  private owed: number;

  constructor(
    charged: Answer,
    private readonly cost: number,
    private atUs: number,
  ) {
    this.terms = charged.terms;
    this.owed = charged.used - charged.part / this.terms.bottom - this.level();
    this.dueUs = atUs + usUntil(charged, this.level(), this.terms);
  }

  follow(nowUs: number, terms: Terms, reading: Answer | undefined): boolean {
    if (isImpossible(terms.burst, this.cost) || (reading !== undefined && reading.blockedUs > 0)) return false;
    if (!sameTerms(terms, this.terms)) {
      const left = this.owed - ((nowUs - this.atUs) * this.terms.top) / this.terms.bottom + this.level();
      this.terms = terms;
      this.atUs = nowUs;
      this.owed = left - this.level();
      this.dueUs = nowUs + (this.owed > 0 ? (this.owed * terms.bottom) / terms.top : 0);
    }
    // After refunds, nobody may be in debt any more.
    if (reading !== undefined && reading.used <= this.level()) this.dueUs = nowUs;
    return true;
  }

  cancel(): void {}

  /** Its turn comes when the bucket, less later bookings, has this many in use. */
  private level(): number {
    return headroomOf(this.terms, this.cost) + this.cost;
  }
}

/** An entry at a time of the holder's clock. It keeps that time through a new limit, but not through a new period. */
export class WindowBooking implements RemoteBooking {
  readonly dueUs: number;
  private hasMoved = false;

  constructor(
    private readonly booked: Answer,
    private readonly cost: number,
    private readonly atUs: number,
    nowUs: number,
    private readonly giveBack: () => void,
  ) {
    this.dueUs = nowUs + atUs - booked.atUs;
  }

  follow(_: number, terms: Terms, reading: Answer | undefined): boolean {
    this.hasMoved = terms.bottom !== this.booked.terms.bottom;
    if (this.hasMoved || isImpossible(terms.burst, this.cost)) return false;
    if (reading === undefined) return true;
    const tally = tallyOf(reading, terms);
    return reading.blockedUs === 0 && tally.countAt(tally.stamp(this.atUs)) >= this.cost;
  }

  /** Where its entry was, another's may be now. */
  cancel(): void {
    if (!this.hasMoved) this.giveBack();
  }
}
