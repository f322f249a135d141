import { isWindow } from '../algorithms/limit.js';
import { headroomOf } from '../algorithms/usage.js';
import { setAlarm } from '../clock/alarm.js';
import { Timer } from '../clock/timer.js';
import type { Key } from '../limiter/arguments.js';
import type { Decision } from '../limiter/decision.js';
import { Denial } from '../limiter/waiting/denial.js';
import { TIGHT_US } from '../limiter/waiting/hurdle.js';
import type { Turn } from '../limiter/waiting/turnstile.js';
import type { RemoteBooking } from './bookings.js';
import type { Teller } from './teller.js';

/** A waiter looks this often, in real time, for what other nodes have changed. */
const LOOK_EVERY_MS = 1000;
/** Before a wait this short, a late timer and a trip are a loss worth avoiding, and a block from elsewhere is not looked for. */
const SHORT_WAIT_MS = 100;

/**
 * The first waiter on one key of a quota, in one thread. It sleeps until the tokens are due, and takes them. If others
 * got to them first, it books them in the global bucket, so that nobody can get there first again.
 */
export class Pursuit {
  /** The last that the global bucket said. */
  made: Decision | undefined = undefined;
  private interrupt: (() => void) | undefined = undefined;
  /** When it expects its tokens, until something changes. */
  private dueUs = 0;
  /** What this thread has done to the key since the tokens were last asked for. */
  private news: 'reset' | 'change' | undefined = undefined;

  constructor(
    private readonly teller: Teller,
    private readonly key: Key,
    private readonly cost: number,
  ) {}

  /** After this thread has changed the key or the limit. */
  wake(isReset: boolean): void {
    this.news = isReset ? 'reset' : (this.news ?? 'change');
    this.dueUs = 0;
    this.interrupt?.();
  }

  /** It passes no sooner than `previous` ends. */
  async run(turn: Turn, previous: Promise<void> | undefined): Promise<void> {
    const { teller, key, cost } = this;
    const { name } = teller.handle;
    turn.onLeave = () => this.interrupt?.();
    if (turn.booksOn !== undefined) await this.book(turn, previous);
    turn.booksOn = undefined;
    for (let wasDue = false; !turn.isOver; ) {
      this.news = undefined;
      const made = await teller.take(key, cost);
      const delayMs = made.retryAfterMs;
      this.made = made;
      if (turn.isOver && made.allowed) teller.giveBack(key, cost, made);
      else if (made.allowed) turn.pass(made.remaining);
      else if (this.news !== undefined) continue;
      else if (delayMs === Number.POSITIVE_INFINITY) turn.deny(Denial.impossible(name, cost, made.limit));
      else if (delayMs > Math.ceil(turn.leftMs)) turn.deny(Denial.tooLate(name, delayMs));
      else if (!turn.isOver) {
        this.dueUs = turn.nowUs + delayMs * 1000;
        turn.expect(() => Math.max(0, this.dueUs - turn.nowUs) / 1000, made.reason === 'limit' ? 0 : -1);
        if (this.shouldBook(made, wasDue)) await this.book(turn, undefined);
        else wasDue = await this.sleep(delayMs);
      }
    }
  }

  private shouldBook({ reason, degraded, retryAfterMs }: Decision, wasDue: boolean): boolean {
    const { terms, handle } = this.teller;
    if (reason !== 'limit' || degraded || this.cost === 0) return false;
    const isTight = !isWindow(terms.algorithm) && headroomOf(terms, this.cost) * terms.bottom < TIGHT_US * terms.top;
    return wasDue || (isTight && retryAfterMs <= SHORT_WAIT_MS && handle.node.clock.kind !== 'manual');
  }

  /** Ends the turn, unless the booking fails, or is made void. */
  private async book(turn: Turn, previous: Promise<void> | undefined): Promise<void> {
    const { teller, key, cost } = this;
    const booking = await teller.book(key, cost);
    // The next take tells whether the global bucket is out, or the fleet closed.
    if (booking === undefined) return void (await this.sleep(SHORT_WAIT_MS));
    const isKept = await this.sleepOn(turn, booking);
    await previous;
    if (isKept && !turn.isOver) turn.pass(0);
    else booking.cancel();
  }

  /** False if the booking no longer holds, or is too late. */
  private async sleepOn(turn: Turn, booking: RemoteBooking): Promise<boolean> {
    const { teller, key } = this;
    const isShort = booking.dueUs - turn.nowUs <= 1000 * SHORT_WAIT_MS;
    if (!turn.isOver) turn.booked(0, booking.dueUs, () => true);
    for (let delayMs = this.msUntil(turn, booking); delayMs > 0; delayMs = this.msUntil(turn, booking)) {
      if (delayMs > Math.ceil(turn.leftMs)) turn.deny(Denial.tooLate(teller.handle.name, delayMs));
      if (turn.isOver) return false;
      const isDue = this.news === undefined && (await this.sleep(delayMs));
      const { news } = this;
      this.news = undefined;
      if (news === 'reset') return false;
      const reading = (isShort && isDue) || turn.isOver ? undefined : await teller.read(key);
      if (!booking.follow(turn.nowUs, teller.terms, reading)) return false;
    }
    return true;
  }

  private msUntil(turn: Turn, { dueUs }: RemoteBooking): number {
    return (dueUs - turn.nowUs) / 1000;
  }

  /** True if it slept for all of that time. */
  private sleep(delayMs: number): Promise<boolean> {
    return new Promise((resolve) => {
      const end = (isDue: boolean): void => {
        alarm.cancel();
        look.cancel();
        this.interrupt = undefined;
        resolve(isDue);
      };
      const alarm = setAlarm(this.teller.handle.node.clock, delayMs, () => end(true), true);
      const look = new Timer(LOOK_EVERY_MS, () => end(false), true);
      this.interrupt = () => end(false);
    });
  }
}
