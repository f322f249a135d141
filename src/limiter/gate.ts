import { Counter } from '../../native-layout/control.js';
import { isImpossible, type Limit } from '../algorithms/limit.js';
import { type Terms, toTerms } from '../algorithms/usage.js';
import { lastReadingUs } from '../clock/reader.js';
import { unlessHeapFull } from '../table/heap.js';
import { Slot } from '../table/lookup.js';
import type { Key } from './arguments.js';
import type { Core } from './core.js';
import { type Booking, type Cursor, type Mark, type Request, Under } from './cursor.js';
import { type Decision, decision, refusalReason } from './decision.js';
import { Refusal } from './keys.js';
import { Denial } from './waiting/denial.js';

/** The work of the verbs under one limit: the limiter's own, or a plan. It checks no argument, and only `count` counts calls. */
export class Gate {
  readonly name: string;
  readonly terms: Terms | undefined;
  private readonly cursor: Cursor;

  constructor(
    readonly core: Core,
    readonly plan: Limit | undefined,
  ) {
    this.name = core.handle.name;
    this.terms = plan && toTerms(plan, core.algorithm);
    this.cursor = core.cursor;
  }

  get limit(): Limit {
    return this.plan ?? this.cursor.ownLimit(true);
  }

  /** For two gates of one limiter. */
  isLike({ plan }: Gate): boolean {
    const own = this.plan;
    return own === plan || (own?.rate === plan?.rate && own?.perMs === plan?.perMs && own?.burst === plan?.burst);
  }

  count(allowed: boolean, wasDelayed = false): void {
    const { counters } = this.core;
    counters.count(allowed ? Counter.ALLOWED : Counter.DENIED);
    if (allowed && wasDelayed) counters.count(Counter.DELAYED);
  }

  countWaiters(change: number): void {
    this.core.rollCall.answer(change);
  }

  /** For the key that the lookup last selected. Returns how many tokens it took, or a `Refusal`. */
  takeSelected(least: number, most: number): number {
    this.aim(Under.CALLER);
    return this.core.keys.take(least, most);
  }

  /** `take`, with no decision. Returns the cost, or a `Refusal`. */
  spend(key: Key, cost: number): number {
    const { lookup, keys } = this.core;
    const slot = lookup.find(key);
    this.aim(Under.CALLER);
    return keys.takeGlanced(slot, cost);
  }

  take(key: Key, cost: number): Decision {
    const taken = this.spend(key, cost);
    if (taken >= 0) return this.admission(cost, this.cursor.remainingAfter(cost));
    return taken === Refusal.NO_ROOM ? this.crowdedOut(Math.max(1, this.core.room.msUntilRoom())) : this.refusal(cost);
  }

  takeMarked(key: Key, cost: number): { made: Decision; mark: Mark } {
    const { resets } = this.core.signals;
    return { made: this.take(key, cost), mark: this.mark(resets) };
  }

  peek(key: Key, cost: number): Decision {
    const cursor = this.open(key, Under.CALLER, cost);
    if (!cursor.holds(cost)) return this.refusal(cost);
    const admission = this.admission(cost, cursor.available());
    const waitMs = cursor.slot === Slot.NONE && cost > 0 ? this.core.room.msUntilRoom() : 0;
    return waitMs > 0 ? this.crowdedOut(waitMs) : admission;
  }

  /** False if the key has no slot and gets none. */
  change(key: Key, under: Under, insert: boolean, write: (cursor: Cursor) => boolean): boolean {
    this.core.lookup.find(key);
    this.aim(under);
    return this.core.keys.change(insert, write);
  }

  /** For tokens that may have to go back. Read `resets` before they are taken, and call this just after. */
  mark(resets: number): Mark {
    return { atUs: lastReadingUs(), epoch: this.core.store.epoch, resets };
  }

  undo(key: Key, mark: Mark, tokens: number): void {
    // After a reset, the tokens may be back already.
    this.giveBack(key, (cursor) => this.core.signals.resets !== mark.resets || cursor.undo(mark, tokens));
  }

  /** Takes the tokens now, and returns nothing, or else books them. */
  book(key: Key, cost: number, request: Request): Booking | Denial | undefined {
    this.core.lookup.find(key);
    this.aim(Under.CALLER);
    return unlessHeapFull(
      () => this.bookSelected(cost, request),
      () => Denial.noRoom(this.name),
    );
  }

  /** The cursor then tells of the key, until this thread's next call on the limiter. */
  open(key: Key, under: Under, cost = 0): Cursor {
    this.core.lookup.find(key);
    this.aim(under);
    this.core.keys.open(false, cost);
    return this.cursor;
  }

  release(key: Key, booking: Booking, tokens: number): void {
    if (tokens === 0) return;
    this.giveBack(key, (cursor) => cursor.release(booking, tokens));
    booking.tokens -= tokens;
    // Only there can it bring other threads' waiters forward.
    if (this.core.algorithm === 'sliding-window') this.core.signals.ring();
  }

  dissolve(key: Key, booking: Booking): void {
    this.giveBack(key, (cursor) => cursor.dissolve(booking));
    this.core.signals.ring();
  }

  private aim(under: Under): void {
    this.cursor.plan = this.terms;
    this.cursor.under = under;
  }

  /** With no memory to write the change, the tokens are lost. */
  private giveBack(key: Key, write: (cursor: Cursor) => boolean): void {
    unlessHeapFull(
      () => this.change(key, Under.STORED, false, write),
      () => false,
    );
  }

  private bookSelected(cost: number, request: Request): Booking | Denial | undefined {
    const { cursor, name } = this;
    // A new key gets a slot only once it is clear that it needs one.
    for (let insert = false; ; insert = true) {
      this.core.keys.open(insert);
      const isThere = cursor.holds(cost) && request.atUs === undefined;
      if (isThere && cost === 0) return undefined;
      const delayMs = isImpossible(cursor.limit, cost) ? Number.POSITIVE_INFINITY : cursor.delayMs(cost);
      if (delayMs === Number.POSITIVE_INFINITY) return Denial.impossible(name, cost, cursor.limit);
      if (!isThere && delayMs > (request.timeoutMs ?? delayMs)) return Denial.tooLate(name, delayMs);
      if (!isThere && (request.isCrowded || !cursor.canQueue(cost))) return Denial.queueFull(name);
      if (cursor.slot === Slot.NONE) {
        if (insert) return Denial.noRoom(name);
      } else if (isThere) {
        if (cursor.add(cost)) return undefined;
      } else {
        const booking = cursor.book(cost, delayMs, request);
        if (booking !== undefined) return booking;
      }
    }
  }

  private admission(cost: number, remaining: number): Decision {
    return this.decision('ok', remaining, 0, this.cursor.resetMs(cost));
  }

  private refusal(cost: number): Decision {
    const { cursor } = this;
    const reason = refusalReason(cursor.limit, cost, cursor.blocked);
    const retryAfterMs = reason === 'cost' ? Number.POSITIVE_INFINITY : cursor.retryMs(cost);
    return this.decision(reason, cursor.available(), retryAfterMs, cursor.resetMs(0));
  }

  private crowdedOut(waitMs: number): Decision {
    return this.decision('capacity', 0, waitMs, waitMs);
  }

  private decision(reason: Decision['reason'], remaining: number, retryAfterMs: number, resetMs: number): Decision {
    return decision(this.name, reason, this.cursor.limit, remaining, retryAfterMs, resetMs);
  }
}
