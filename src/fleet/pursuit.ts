import { isWindow } from '../algorithms/limit.js';
import { headroomOf, sameTerms, type Usage, usUntil } from '../algorithms/usage.js';
import { setAlarm } from '../clock/alarm.js';
import { Timer } from '../clock/timer.js';
import type { Key } from '../limiter/arguments.js';
import type { Decision } from '../limiter/decision.js';
import { Denial } from '../limiter/waiting/denial.js';
import type { Turn } from '../limiter/waiting/turnstile.js';
import type { Teller } from './teller.js';

/** A waiter looks this often, in real time, for what other nodes have changed. */
const LOOK_EVERY_MS = 1000;
/** A bucket that fills up sooner than this after a waiter's time would lose rate to a late timer and a trip. */
const TIGHT_US = 10_000;
/** That loss is small beside a wait longer than this. */
const SHORT_WAIT_MS = 100;

/**
 * The first waiter on one key of a quota, in one thread. It sleeps until the tokens are due, and takes them. If others
 * got to them first, it charges them to the bucket ahead of time, so that nobody can get there first again.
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

  async run(turn: Turn): Promise<void> {
    const { teller, key, cost } = this;
    const { name } = teller.handle;
    turn.onLeave = () => this.interrupt?.();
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
        if (this.shouldBook(made, wasDue)) await this.book(turn);
        else wasDue = await this.sleep(delayMs);
      }
    }
  }

  private shouldBook({ reason, degraded, retryAfterMs }: Decision, wasDue: boolean): boolean {
    const { terms, handle } = this.teller;
    if (reason !== 'limit' || degraded || isWindow(terms.algorithm) || this.cost === 0) return false;
    const isTight = headroomOf(terms, this.cost) * terms.bottom < TIGHT_US * terms.top;
    return wasDue || (isTight && retryAfterMs <= SHORT_WAIT_MS && handle.node.clock.kind !== 'manual');
  }

  /** Ends the turn, unless the booking fails or the key is blocked. Tokens that it charged and did not use are lost. */
  private async book(turn: Turn): Promise<void> {
    const { teller, key, cost } = this;
    const { terms, handle } = teller;
    // The next take tells whether the global bucket is out, or the fleet closed.
    const charged: Usage | undefined = await teller.charge(key, cost).catch(() => undefined);
    if (charged === undefined) return void (await this.sleep(SHORT_WAIT_MS));
    if (charged.blockedUs > 0) return;
    let dueMs = usUntil(charged, headroomOf(terms, cost) + cost, terms) / 1000;
    if (dueMs > Math.ceil(turn.leftMs)) return turn.deny(Denial.tooLate(handle.name, dueMs));
    const isShort = dueMs <= SHORT_WAIT_MS;
    for (const dueUs = turn.nowUs + dueMs * 1000; dueMs > 0 && !turn.isOver; dueMs = (dueUs - turn.nowUs) / 1000) {
      await this.sleep(dueMs);
      if (this.news === 'reset' || !sameTerms(terms, teller.terms)) return;
      if (isShort && this.news === undefined) continue;
      if ((await teller.peek(key, 0)).reason === 'blocked') return;
    }
    turn.pass(0);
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
