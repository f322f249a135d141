import { available, headroom, type Limit } from '../../algorithms/limit.js';
import type { Terms } from '../../algorithms/usage.js';
import { lastReadingUs } from '../../clock/reader.js';
import type { Slots } from '../../table/slots.js';
import { type Booking, type Cursor, Due, type Mark, Under } from '../cursor.js';
import type { Signals } from '../signals.js';
import { Bucket } from './bucket.js';
import type { Refill } from './refill.js';
import { Updater } from './updater.js';

/** What each verb does to a token bucket or a leaky one. */
export class BucketCursor extends Bucket implements Cursor {
  plan: Terms | undefined = undefined;
  under: Under = Under.CALLER;
  private readonly updater: Updater;

  constructor(
    slots: Slots,
    refill: Refill,
    private readonly signals: Signals,
  ) {
    super(slots, refill);
    this.updater = new Updater(slots, refill, this);
  }

  ownLimit(latest: boolean): Limit {
    if (latest && !this.refill.store.isLatest()) this.refill.reload();
    return this.refill.schedule;
  }

  update(revise: (limit: Limit) => Limit): void {
    this.updater.update(revise);
  }

  read(slot: number): boolean {
    const { refill } = this;
    if (!refill.read()) return false;
    if (refill.exhausted) this.updater.renewFrame();
    else if (!this.decode(slot, this.plan, this.under)) return false;
    else if (!this.hasResumed) return true;
    // Recorded at once, because a later update would hide what the refill clock read when the block ended.
    else this.rewrite(slot);
    return false;
  }

  holds(cost: number): boolean {
    return !this.blocked && this.limit > 0 && this.used <= this.headroom(cost);
  }

  available(): number {
    return this.blocked ? 0 : available(this.isLeaky, this.limit, this.used);
  }

  remainingAfter(tokens: number): number {
    return available(this.isLeaky, this.limit, this.used + tokens);
  }

  retryMs(cost: number): number {
    return this.msUntil(this.headroom(cost), true);
  }

  resetMs(tokens: number): number {
    return this.msUntil(-tokens, true);
  }

  add(tokens: number): boolean {
    return this.write(this.tickets.line === 0 ? tokens : this.tickets.append(tokens, this.blocked), 0n);
  }

  /** The tokens of waiters have not been used yet, and so cannot be refunded. */
  refund(tokens: number): boolean {
    const back = Math.min(tokens, this.used - (this.blocked ? 0 : this.waiting(1)));
    return back === 0 || this.write(-back, 0n);
  }

  undo(mark: Mark, tokens: number): boolean {
    // Later bookings rest on the tokens, and nobody knows how much an earlier rate refilled.
    if (this.tickets.line !== 0 || mark.epoch !== this.refill.store.epoch) return true;
    const back = tokens - (lastReadingUs() - mark.atUs) * this.tokensPerUs();
    return back <= 0 || this.write(-back, 0n);
  }

  block(durationNs: bigint): boolean {
    const { tickets } = this;
    const held = this.blocked ? 0 : this.waiting(tickets.largest);
    tickets.held += held;
    return this.write(-held, durationNs);
  }

  reset(): boolean {
    if (this.tickets.line !== 0) this.signals.noteVoid();
    return this.wipe();
  }

  delayMs(cost: number): number {
    return this.msUntil(this.headroom(cost), false);
  }

  canQueue(cost: number): boolean {
    return cost <= (this.isLeaky ? this.limit : Number.MAX_SAFE_INTEGER) - this.used - this.tickets.held;
  }

  book(cost: number, delayMs: number): Booking | undefined {
    const { tickets, signals } = this;
    const { voids } = signals;
    tickets.line ||= signals.newLine();
    tickets.largest = Math.max(tickets.largest, cost);
    const { line, issued: start } = tickets;
    if (!this.add(cost)) return undefined;
    const dueUs = lastReadingUs() + delayMs * 1000;
    return { line, start, tokens: cost, delayMs, dueUs, voids, epoch: 0, planPerUs: 0 };
  }

  adjoins(first: Booking, second: Booking): boolean {
    return first.line === second.line && first.start + first.tokens === second.start;
  }

  consume(booking: Booking, tokens: number): void {
    booking.start += tokens;
    booking.tokens -= tokens;
  }

  dueMs(booking: Booking, offset: number, cost: number): number {
    const { tickets } = this;
    // A queue ends when its last turn has come, or by a reset.
    if (tickets.line !== booking.line)
      return booking.voids !== this.signals.voids && booking.dueUs > lastReadingUs() ? Due.VOID : 0;
    if (cost > this.limit || this.limit === 0) return Due.NEVER;
    const behind = tickets.issued - booking.start - offset;
    return this.msUntil(this.headroom(cost) + cost + behind, false);
  }

  release({ line, start, tokens: booked }: Booking, tokens: number): boolean {
    const { tickets } = this;
    if (tickets.line !== line) return true;
    const waiting = this.blocked ? tickets.held : this.waiting(tickets.largest);
    return this.write(-tickets.giveUp(start + booked - tokens, start + booked, waiting), 0n);
  }

  dissolve(): boolean {
    return true;
  }

  private headroom(cost: number): number {
    return headroom(this.isLeaky, this.limit, cost);
  }

  /** At most this many of the tokens in use are those of waiters, if the first of them has at most this cost. */
  private waiting(cost: number): number {
    const owed = this.used - this.headroom(Math.min(Math.max(cost, 1), this.limit)) - 1;
    return Math.max(0, Math.min(this.tickets.issued, owed));
  }
}
