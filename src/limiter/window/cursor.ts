import type { Limit } from '../../algorithms/limit.js';
import { LONGEST_LOG } from '../../algorithms/tally.js';
import type { Terms } from '../../algorithms/usage.js';
import type { Slots } from '../../table/slots.js';
import { type Booking, type Cursor, Due, type Mark, Under } from '../cursor.js';
import type { Signals } from '../signals.js';
import type { Grid } from './grid.js';
import { Window } from './window.js';

/** A record holds this many entries of waiters, beside a whole log. */
const MOST_ENTRIES_AHEAD = LONGEST_LOG;

/** What each verb does to a window. */
export class WindowCursor extends Window implements Cursor {
  plan: Terms | undefined = undefined;
  under: Under = Under.CALLER;

  constructor(
    slots: Slots,
    grid: Grid,
    private readonly signals: Signals,
  ) {
    super(slots, grid);
  }

  ownLimit(latest: boolean): Limit {
    if (latest && !this.grid.store.isLatest()) this.grid.reload();
    return this.grid.schedule;
  }

  update(revise: (limit: Limit) => Limit): void {
    this.grid.update(revise);
  }

  read(slot: number): boolean {
    return this.grid.read() && this.decode(slot, this.plan, this.under);
  }

  holds(cost: number): boolean {
    return !this.blocked && this.limit > 0 && cost <= this.limit - this.used && !this.tally.isQueued;
  }

  available(): number {
    return this.blocked || this.tally.isQueued ? 0 : Math.max(0, this.limit - this.used);
  }

  remainingAfter(tokens: number): number {
    return this.limit - this.used - tokens;
  }

  retryMs(cost: number): number {
    return Math.ceil(this.delayMs(cost));
  }

  resetMs(tokens: number): number {
    return Math.ceil(Math.max(this.blockedUntilUs - this.grid.nowUs, this.tally.usUntilEmpty(tokens)) / 1000);
  }

  add(tokens: number): boolean {
    this.tally.add(this.grid.nowUs, tokens);
    return this.write();
  }

  refund(tokens: number): boolean {
    if (this.used === 0) return true;
    this.tally.refund(tokens);
    return this.write();
  }

  undo({ atUs, epoch }: Mark, tokens: number): boolean {
    if (epoch !== this.grid.store.epoch) return true;
    return this.removeAt(this.tally.stamp(Math.floor(atUs) + this.grid.utcOffsetUs), tokens);
  }

  block(durationNs: bigint): boolean {
    const untilUs = this.grid.nowUs + Math.ceil(Number(durationNs) / 1000);
    if (untilUs <= this.blockedUntilUs) return true;
    this.blockedUntilUs = untilUs;
    return this.write();
  }

  reset(): boolean {
    if (this.line !== 0) this.signals.noteVoid();
    this.clear();
    return this.write();
  }

  delayMs(cost: number): number {
    return this.usUntil(this.limit - cost) / 1000;
  }

  canQueue(cost: number): boolean {
    const { tally, grid } = this;
    const last = tally.size - MOST_ENTRIES_AHEAD;
    if (last < 0 || (last < LONGEST_LOG && tally.times[last]! <= grid.nowUs)) return true;
    return tally.stamp(grid.nowUs + this.usUntil(this.limit - cost)) === tally.times[tally.size - 1];
  }

  book(cost: number, delayMs: number): Booking | undefined {
    const { tally, grid, signals, planPerUs } = this;
    const { voids } = signals;
    const atUs = grid.nowUs + this.usUntil(this.limit - cost);
    this.line ||= signals.newLine();
    tally.add(atUs, cost);
    if (!this.write()) return undefined;
    const start = this.toStored(tally.stamp(atUs));
    const dueUs = atUs - grid.utcOffsetUs;
    return { line: this.line, start, tokens: cost, delayMs, dueUs, voids, epoch: grid.store.epoch, planPerUs };
  }

  adjoins(first: Booking, second: Booking): boolean {
    return first.line === second.line && first.dueUs === second.dueUs && first.epoch === second.epoch;
  }

  consume(booking: Booking, tokens: number): void {
    booking.tokens -= tokens;
  }

  dueMs(booking: Booking): number {
    const { grid } = this;
    const atUs = booking.dueUs + grid.utcOffsetUs;
    // A queue ends when it is made void, or long after its last turn.
    if (this.line !== booking.line && booking.voids !== this.signals.voids) return Due.VOID;
    if (this.blockedUntilUs > atUs) return Due.VOID;
    if (atUs <= grid.nowUs) return 0;
    return booking.planPerUs === 0 && booking.epoch !== grid.store.epoch ? Due.VOID : (atUs - grid.nowUs) / 1000;
  }

  release({ line, start, planPerUs }: Booking, tokens: number): boolean {
    return line !== this.line || planPerUs !== this.planPerUs || this.removeAt(this.fromStored(start), tokens);
  }

  dissolve({ line }: Booking): boolean {
    if (line !== this.line) return true;
    this.signals.noteVoid();
    this.line = 0;
    this.tally.dropQueue();
    return this.write();
  }

  private removeAt(timeUs: number, tokens: number): boolean {
    this.tally.remove(tokens, timeUs, timeUs);
    return this.write();
  }
}
