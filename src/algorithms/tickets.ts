import { QueueField } from '../../native-layout/records.js';

/**
 * The queue of one bucket. Waiters are charged at once, into debt, and each holds a run of tickets, one for a token.
 * A waiter's turn comes when the bucket owes no more than the tickets behind it, so a new rate or a refund moves all
 * of them together, in every thread.
 */
export class Tickets {
  /** The queue's number, or 0 if nobody waits. */
  line = 0;
  issued = 0;
  /** The largest cost that has waited. */
  largest = 0;
  /** Tokens that are charged only when the block ends, since the bucket refills until then. */
  held = 0;
  /** Tickets that are those of `charge`, not of waiters, and how many of them are at the very end. */
  charged = 0;
  private chargedLast = 0;
  /** Whether any run of tickets has ended in a part of one. */
  hasParts = false;
  /** Tickets given up while later ones rested on them, and the first of those. */
  private holes = 0;
  private holesFrom = 0;

  clear(): void {
    this.hasParts = false;
    this.line = this.issued = this.largest = this.held = 0;
    this.holes = this.holesFrom = this.charged = this.chargedLast = 0;
  }

  unpack(fields: Float64Array, at: number): void {
    this.line = fields[at + QueueField.LINE]!;
    this.issued = fields[at + QueueField.ISSUED]!;
    this.largest = fields[at + QueueField.LARGEST]!;
    this.held = fields[at + QueueField.HELD]!;
    this.holes = fields[at + QueueField.HOLES]!;
    this.holesFrom = fields[at + QueueField.HOLES_FROM]!;
    this.charged = fields[at + QueueField.CHARGED]!;
    this.chargedLast = fields[at + QueueField.CHARGED_LAST]!;
    this.hasParts = fields[at + QueueField.HAS_PARTS] === 1;
  }

  /** Returns the index after the last field, if there are any to write. */
  pack(fields: Float64Array, at: number): number {
    if (this.line === 0) return at;
    fields[at + QueueField.LINE] = this.line;
    fields[at + QueueField.ISSUED] = this.issued;
    fields[at + QueueField.LARGEST] = this.largest;
    fields[at + QueueField.HELD] = this.held;
    fields[at + QueueField.HOLES] = this.holes;
    fields[at + QueueField.HOLES_FROM] = this.holesFrom;
    fields[at + QueueField.CHARGED] = this.charged;
    fields[at + QueueField.CHARGED_LAST] = this.chargedLast;
    fields[at + QueueField.HAS_PARTS] = Number(this.hasParts);
    return at + QueueField.COUNT;
  }

  /** Puts tokens at the end of the queue. Returns how many of them to charge now. */
  append(tokens: number, isCharge: boolean, isBlocked: boolean): number {
    this.issued += tokens;
    this.hasParts ||= !Number.isInteger(tokens);
    this.chargedLast = isCharge ? this.chargedLast + tokens : 0;
    if (isCharge) this.charged += tokens;
    if (!isBlocked) return tokens;
    this.held += tokens;
    return 0;
  }

  /**
   * Gives up the tickets from `start` to `end`, while the last `waiting` tickets or fewer are not yet due. Returns how
   * many tokens go back to the bucket: only those that no later ticket rests on.
   */
  giveUp(start: number, end: number, waiting: number): number {
    const { issued } = this;
    if (this.holesFrom < issued - waiting) this.holes = 0;
    if (end === issued) this.issued = start;
    else {
      this.holesFrom = this.holes > 0 ? Math.min(this.holesFrom, start) : start;
      this.holes += end - start;
    }
    if (this.holes > 0 && this.holes === this.issued - this.holesFrom) {
      this.issued = this.holesFrom;
      this.holes = 0;
    }
    return this.unhold(issued - this.issued);
  }

  /**
   * A refund first cancels the charges that are behind every waiter, and the rest moves the waiters up, by no more than
   * `room`. Returns how many tokens go back to the bucket.
   */
  refund(tokens: number, room: number): number {
    const cancelled = Math.min(tokens, this.chargedLast);
    this.issued -= cancelled;
    this.chargedLast -= cancelled;
    this.charged = Math.max(this.chargedLast, this.charged - tokens);
    const uncharged = this.unhold(cancelled);
    return Math.min(uncharged + tokens - cancelled, Math.max(room, uncharged));
  }

  /** Takes tokens off the end, and returns how many of them the bucket had been charged. */
  private unhold(tokens: number): number {
    const unheld = Math.min(this.held, tokens);
    this.held -= unheld;
    return tokens - unheld;
  }
}
