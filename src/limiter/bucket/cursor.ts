import { available, headroom, isImpossible, type Limit } from '../../algorithms/limit.js';
import type { Terms } from '../../algorithms/usage.js';
import { lastReadingUs } from '../../clock/reader.js';
import type { Slots } from '../../table/slots.js';
import { type Booking, type Cursor, Due, type Mark, type Request, Under, type Way } from '../cursor.js';
import type { Signals } from '../signals.js';
import { Bucket } from './bucket.js';
import { PlanWay } from './plan-way.js';
import type { Refill } from './refill.js';
import { Updater } from './updater.js';

/** A part of a ticket is a multiple of one in this many, so that sums of them are exact. */
const TICKET_PARTS = 1024;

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

  wayFor(plan: Terms | undefined): Way | undefined {
    return plan && new PlanWay(this.slots, this.refill.clock, this.planned, plan);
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

  isQueued(): boolean {
    return this.tickets.line !== 0;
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
    return this.append(tokens, true);
  }

  /** The tokens of waiters have not been used yet, and so cannot be refunded. */
  refund(tokens: number): boolean {
    const { tickets, used } = this;
    if (tickets.line === 0) return used === 0 || this.write(-tokens, 0n);
    // The least that can be theirs.
    const owed = this.isLeaky ? used - Math.max(1, tickets.largest) : used - this.limit;
    const waiting = this.blocked ? 0 : Math.max(0, Math.min(tickets.issued, owed) - tickets.charged);
    return this.write(-tickets.refund(tokens, used - waiting), 0n);
  }

  undo(mark: Mark, tokens: number): boolean {
    // Later bookings rest on the tokens, and nobody knows how much an earlier rate refilled.
    if (this.tickets.line !== 0 || mark.epoch !== this.refill.store.epoch) return true;
    const back = tokens - (lastReadingUs() - mark.atUs) * this.tokensPerUs();
    return back <= 0 || this.write(-back, 0n);
  }

  block(durationNs: bigint): boolean {
    const { tickets } = this;
    const held = this.blocked ? 0 : this.waiting();
    tickets.held += held;
    return this.write(-held, durationNs);
  }

  reset(): boolean {
    if (this.tickets.line !== 0) this.signals.noteVoid(this.tickets.line);
    return this.wipe();
  }

  delayMs(cost: number): number {
    return this.msUntil(this.headroom(cost), false);
  }

  canQueue(cost: number): boolean {
    return cost <= (this.isLeaky ? this.limit : Number.MAX_SAFE_INTEGER) - this.used - this.tickets.held;
  }

  book(cost: number, delayMs: number, { atUs }: Request): Booking | undefined {
    const { tickets, signals } = this;
    const dueUs = lastReadingUs() + delayMs * 1000;
    // What would overflow before that time is taken too, so that the bucket is as if the cost were taken only then.
    const fullForUs = atUs === undefined ? 0 : atUs - lastReadingUs() - 1000 * this.msUntil(0, false);
    const overflow = Math.max(0, fullForUs) * this.tokensPerUs();
    const tokens = cost + Math.ceil(overflow * TICKET_PARTS) / TICKET_PARTS;
    tickets.line ||= signals.newLine();
    tickets.largest = Math.max(tickets.largest, cost);
    const { line, issued: start } = tickets;
    const tomb = signals.tomb(line);
    return this.append(tokens, false) ? { line, tomb, start, tokens, delayMs, dueUs } : undefined;
  }

  adjoins(first: Booking, second: Booking): boolean {
    return first.line === second.line && first.start + first.tokens === second.start;
  }

  /** Tickets move up by themselves. */
  mayImprove(): boolean {
    return false;
  }

  dueMs(booking: Booking, offset: number, cost: number): number {
    const { tickets } = this;
    if (this.signals.isVoid(booking, tickets.line)) return Due.VOID;
    if (tickets.line !== booking.line) return 0;
    if (isImpossible(this.limit, cost)) return Due.NEVER;
    const behind = tickets.issued - booking.start - offset;
    return this.msUntil(this.headroom(cost) + cost + behind, false);
  }

  release({ line, start, tokens: booked }: Booking, tokens: number): boolean {
    const { tickets } = this;
    if (tickets.line !== line) return true;
    const waiting = this.blocked ? tickets.held : this.waiting();
    return this.write(-tickets.giveUp(start + booked - tokens, start + booked, waiting), 0n);
  }

  /** Only a reset makes its queue void. */
  dissolve(): boolean {
    return true;
  }

  private headroom(cost: number): number {
    return headroom(this.isLeaky, this.limit, cost);
  }

  private append(tokens: number, isCharge: boolean): boolean {
    const { tickets } = this;
    if (!this.write(tickets.line === 0 ? tokens : tickets.append(tokens, isCharge, this.blocked), 0n)) return false;
    // Those who wait follow the key to its new limit.
    if (this.hasSwitched) this.signals.ring();
    return true;
  }

  /** At most this many of the tokens in use are those of waiters. */
  private waiting(): number {
    const { issued, largest, hasParts } = this.tickets;
    const owed = this.used - this.headroom(Math.min(Math.max(largest, 1), this.limit)) - (hasParts ? 0 : 1);
    return Math.max(0, Math.min(issued, owed));
  }
}
