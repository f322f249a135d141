import type { Limit } from '../../algorithms/limit.js';
import type { Schedule } from '../../algorithms/schedule.js';
import { LONGEST_LOG } from '../../algorithms/tally.js';
import type { Terms } from '../../algorithms/usage.js';
import type { Slots } from '../../table/slots.js';
import { type Booking, type Cursor, Due, type Mark, type Request, Under, type Way } from '../cursor.js';
import type { Signals } from '../signals.js';
import type { Grid } from './grid.js';
import { LogWay } from './log-way.js';
import { Window } from './window.js';

/** A record holds this many entries of waiters, beside a whole log. */
const MOST_ENTRIES_AHEAD = LONGEST_LOG;

interface WindowBooking extends Booking {
  /** As a record stores it. */
  readonly entry: number;
  /** These were so when it was made. */
  readonly schedule: Schedule;
  readonly planPerUs: number;
}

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

  wayFor(plan: Terms | undefined): Way | undefined {
    if (plan !== undefined) return undefined;
    return this.tally.isLog ? new LogWay(this.slots, this.grid) : this.counts;
  }

  update(revise: (limit: Limit) => Limit): void {
    this.grid.update(revise);
  }

  read(slot: number, cost: number): boolean {
    const { plan, under } = this;
    if (!this.grid.read()) return false;
    const isRefused = this.tally.isLog && cost > 0 && this.decodeAbridged(slot, plan, under, cost) && !this.holds(cost);
    return isRefused || this.decode(slot, plan, under);
  }

  holds(cost: number): boolean {
    return !this.blocked && this.limit > 0 && cost <= this.limit - this.used && !this.tally.isQueued;
  }

  isQueued(): boolean {
    return this.queue.line !== 0 && this.queue.lastDueUs > this.grid.nowUs;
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
    this.tally.refund(tokens, this.tally.fades && this.isQueued() ? this.queue.issued : 0);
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
    if (this.queue.line !== 0) this.signals.noteVoid(this.queue.line);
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

  book(cost: number, delayMs: number, request: Request): WindowBooking | undefined {
    const { tally, grid, signals, queue, planPerUs } = this;
    const wantedUs = Math.floor(request.atUs ?? 0) + grid.utcOffsetUs;
    const atUs = Math.max(grid.nowUs + this.usUntil(this.limit - cost), wantedUs);
    const entry = this.toStored(tally.stamp(atUs));
    if (queue.line === 0) queue.open(signals.newLine());
    const { line, issued: start } = queue;
    const tomb = signals.tomb(line);
    queue.issued += cost;
    queue.lastDueUs = Math.max(queue.lastDueUs, atUs);
    if (request.isFirm) queue.firmEntry = Math.max(queue.firmEntry, entry);
    tally.add(atUs, cost);
    if (!this.write()) return undefined;
    const dueUs = atUs - grid.utcOffsetUs;
    return { line, tomb, start, tokens: cost, delayMs, dueUs, entry, schedule: grid.schedule, planPerUs };
  }

  adjoins(first: WindowBooking, second: WindowBooking): boolean {
    // A fixed window that is blocked has two times in one entry.
    const isTogether = this.tally.fades ? first.entry === second.entry : first.dueUs === second.dueUs;
    return isTogether && first.line === second.line && this.areAlike(first.schedule, second.schedule);
  }

  mayImprove({ line, start }: Booking, tokens: number): boolean {
    return line === this.queue.line && this.queue.issued - start === tokens;
  }

  dueMs(booking: WindowBooking, offset: number, _: number, plannedUs: number): number {
    const { grid, tally } = this;
    const { line } = this.queue;
    const atUs = Math.min(plannedUs, booking.dueUs) + grid.utcOffsetUs;
    if (this.signals.isVoid(booking, line) || this.blockedUntilUs > atUs) return Due.VOID;
    if (atUs <= grid.nowUs) return 0;
    if (booking.planPerUs === 0 && !this.areAlike(booking.schedule, grid.schedule)) return Due.VOID;
    if (!tally.fades || line !== booking.line || booking.planPerUs !== this.planPerUs)
      return (atUs - grid.nowUs) / 1000;
    // Tokens may have gone back. It may go once all of its window fits, but for this thread's tokens behind it.
    const fitsUs = tally.usUntilFits(this.fromStored(booking.entry), booking.tokens - offset, this.limit);
    return Math.min(atUs - grid.nowUs, Math.max(0, fitsUs, this.blockedUntilUs - grid.nowUs)) / 1000;
  }

  release({ line, entry, planPerUs }: WindowBooking, tokens: number): boolean {
    const { queue } = this;
    if (!queue.keeps(line, entry) || planPerUs !== this.planPerUs) return true;
    if (line === queue.line) queue.issued -= tokens;
    return this.removeAt(this.fromStored(entry), tokens);
  }

  /** Drops the entries that are still to come, or the first thread to book again would queue behind the others' old ones. */
  dissolve({ line }: Booking): boolean {
    const { queue, tally, signals } = this;
    if (line !== queue.line) return true;
    signals.noteVoid(line);
    queue.line = signals.newLine();
    queue.formerLine = line;
    queue.formerEntry = Math.max(queue.firmEntry, this.toStored(tally.stamp(tally.nowUs)));
    tally.dropAfter(this.fromStored(queue.formerEntry));
    return this.write();
  }

  private areAlike(a: Schedule, b: Schedule): boolean {
    return a.burst === b.burst && a.perMs === b.perMs && (this.tally.isLog || a.origin === b.origin);
  }

  private removeAt(timeUs: number, tokens: number): boolean {
    this.tally.remove(tokens, timeUs, timeUs);
    return this.write();
  }
}
