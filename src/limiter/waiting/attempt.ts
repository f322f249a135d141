import { type Alarm, setAlarm } from '../../clock/alarm.js';
import { lastReadingUs } from '../../clock/reader.js';
import { NOISE_US, Under } from '../cursor.js';
import type { Demand } from '../entries.js';
import type { Gate } from '../gate.js';
import { countAdmission, peekEach, type Ruling, takeEach } from '../take-all.js';
import { hasTurnstile, sharersOf, turnstileOfKey } from './crowds.js';
import { Denial } from './denial.js';
import type { LineSeat } from './line.js';
import { claim } from './lounge.js';
import { areOnOneClock, Others } from './others.js';
import { NO_HURDLE, type Turn } from './turnstile.js';
import type { Claimant, Scorer } from './waiter.js';

const LONGEST_HOLD_MS = 1000;
const HOLD_COSTS = 10;
/** Between two fresh starts. */
const LEAST_PAUSE_MS = 1;

/** How long the first at a key's turnstile may hold it up for another key: the time of its burst, or of a few calls. */
function longestHoldMs({ source, cost }: Demand<Gate>): number {
  const { rate, perMs, burst } = source.limit;
  const saved = source.core.algorithm === 'leaky-bucket' ? 0 : burst;
  return Math.min(LONGEST_HOLD_MS, (Math.max(saved, HOLD_COSTS * cost, 1) * perMs) / rate);
}

/** Whether a call stays first at the turnstile of `own` while it waits for the key that refuses. */
function mayHold(own: Demand<Gate>, { decision, demand }: Ruling): boolean {
  if (demand === own) return true;
  const ownMs = own.source.peek(own.key, own.cost).retryAfterMs;
  if (ownMs === decision.retryAfterMs) return true;
  return ownMs > 0 && decision.retryAfterMs <= longestHoldMs(own) && sharersOf(demand) >= sharersOf(own);
}

/** Decisions are in whole ms, and a cover cannot be booked for a time that is a little too soon. */
function exactFurthest(demands: readonly Demand<Gate>[], { demand, decision }: Ruling): Demand<Gate> {
  if (decision.retryAfterMs === Number.POSITIVE_INFINITY) return demand;
  const dueUs = ({ source, key, cost }: Demand<Gate>): number =>
    1000 * source.open(key, Under.CALLER).delayMs(cost) + lastReadingUs();
  return demands.reduce((a, b) => (b !== a && areOnOneClock(b, a) && dueUs(b) > dueUs(a) ? b : a), demand);
}

/**
 * One call of `waitAll`. It books on the limit that is furthest off, and takes from the others when that turn comes.
 * Booking on all at once would let one key's long wait hold up a limit that all share.
 *
 * 1. `run`: it is first among the calls for the same keys.
 * 2. `lineUp`: it joins the turnstile of a key that holds it up, which the later steps call `own`.
 * 3. `takeOrBook`: it is first there too. If it must not hold that key up, it steps aside to 2.
 * 4. `book` and `awaitTurn`: it waits in the furthest key's line. If the others then refuse, `retry` goes back to 3.
 */
export class Attempt implements Scorer {
  private furthest: Demand<Gate>;
  /** Keys at whose turnstile it has been first, and so may go back to the front. */
  private readonly led: Demand<Gate>[] = [];
  private readonly others: Others;
  /** Among the calls for the same keys, and at the turnstile of one key. */
  private turn!: Turn;
  private keyTurn: Turn | undefined = undefined;
  private seat: LineSeat | undefined = undefined;
  private alarm: Alarm | undefined = undefined;
  private retriedUs = Number.NEGATIVE_INFINITY;

  constructor(private readonly demands: readonly Demand<Gate>[]) {
    this.furthest = demands[0]!;
    this.others = new Others(demands);
  }

  count(allowed: boolean, wasDelayed: boolean, denial?: Denial): void {
    if (allowed) countAdmission(this.demands, wasDelayed);
    // A call that is turned away from behind others has no furthest limit of its own yet.
    else [this.furthest, ...this.demands].find(({ source }) => source.name === denial?.name)!.source.count(false);
  }

  /** Once on each limit. The demands of one are next to each other. */
  countWaiters(change: number): void {
    let lastId = '';
    for (const { id, source } of this.demands) {
      if (id !== lastId) source.countWaiters(change);
      lastId = id;
    }
  }

  run(turn: Turn): void {
    const { demands } = this;
    this.turn = turn;
    turn.onLeave = () => this.keyTurn?.leave();
    if (turn.booksOn !== undefined) {
      this.lineUp(demands[turn.booksOn]!);
      return;
    }
    // It must not get ahead of those who wait for one of its keys.
    const crowded = demands.find(hasTurnstile);
    const { decision, demand } = crowded === undefined ? takeEach(demands) : peekEach(demands);
    const obstacle = decision.allowed ? crowded : demand;
    if (obstacle === undefined) turn.pass(0);
    else this.lineUp(obstacle);
  }

  private lineUp(demand: Demand<Gate>): void {
    const { turn } = this;
    const party = {
      grant: () => turn.pass(0),
      deny: (denial: Denial) => turn.deny(denial),
      fail: turn.fail.bind(turn),
    };
    const lead = (keyTurn: Turn): void => {
      this.keyTurn = keyTurn;
      keyTurn.onLeave = () => this.giveUp();
      this.led.push(demand);
      if (keyTurn.booksOn === undefined) this.takeOrBook(demand);
      else this.book(demand, demand, true);
    };
    this.furthest = demand;
    this.keyTurn = undefined;
    const keyTurn = turnstileOfKey(demand).join(party, [demand.cost], turn.leftMs, lead, this.led.includes(demand));
    if (this.keyTurn !== undefined || turn.isOver) return;
    this.keyTurn = keyTurn;
    turn.expect(() => 0, NO_HURDLE);
  }

  private takeOrBook(own: Demand<Gate>): void {
    const keyTurn = this.keyTurn!;
    const ruling = takeEach(this.demands);
    const { allowed, reason, name } = ruling.decision;
    this.furthest = ruling.demand;
    if (allowed) keyTurn.pass(0);
    else if (reason === 'capacity') keyTurn.deny(Denial.noRoom(name));
    else if (mayHold(own, ruling)) this.book(own, exactFurthest(this.demands, ruling), reason === 'limit');
    else this.stepAside();
  }

  private stepAside(): void {
    const { furthest } = this;
    this.keyTurn!.leave();
    this.lineUp(furthest);
  }

  /** `isShort` if it is tokens that the call lacks, so that those behind it must wait for their own on top. */
  private book(own: Demand<Gate>, furthest: Demand<Gate>, isShort: boolean): void {
    const { source: gate, key, cost } = furthest;
    const keyTurn = this.keyTurn!;
    const mark = gate.mark(gate.core.signals.resets);
    let isAnswered = false;
    this.furthest = furthest;
    const claimant: Claimant = {
      deny: (denial) => {
        isAnswered = true;
        this.giveUp();
        keyTurn.deny(denial);
      },
      grant: (dueUs) => {
        isAnswered = true;
        this.alarm?.cancel();
        if (this.others.take(this.furthest)) keyTurn.pass(0);
        else {
          gate.undo(key, { ...mark, atUs: dueUs }, cost);
          this.retry(own);
        }
      },
    };
    const seat = claim(gate, key, cost, this.turn.leftMs + NOISE_US / 1000, claimant, keyTurn.booksOn !== undefined);
    if (!isAnswered) this.awaitTurn(own, seat!, isShort);
  }

  private awaitTurn(own: Demand<Gate>, seat: LineSeat, isShort: boolean): void {
    const { demands, furthest, turn } = this;
    const keyTurn = this.keyTurn!;
    const { dueUs } = seat.value;
    const hurdle = demands.indexOf(furthest);
    const othersLast = (calls: number): boolean => this.others.haveEnough(furthest, calls);
    this.seat = seat;
    this.others.cover(furthest, dueUs, () => this.retry(own));
    keyTurn.expect(() => seat.soonestMs(), isShort && furthest === own ? 0 : NO_HURDLE);
    turn.expect(() => seat.soonestMs(), isShort ? hurdle : NO_HURDLE);
    if (furthest !== own) {
      // That turn may yet slip.
      this.later(own, seat.soonestMs() + longestHoldMs(own), () => this.stepAside());
      return;
    }
    // Calls for other keys have tokens of their own.
    keyTurn.booked(
      0,
      dueUs,
      (calls) => demands.every((other) => other === own || sharersOf(other) === 1) || othersLast(calls),
    );
    turn.booked(hurdle, dueUs, othersLast);
  }

  private retry(own: Demand<Gate>): void {
    const nowUs = this.turn.nowUs;
    const isTooSoon = nowUs - this.retriedUs < 1000 * LEAST_PAUSE_MS;
    this.retriedUs = nowUs;
    this.turn.recallFollowers();
    this.giveUp();
    this.keyTurn!.booksOn = undefined;
    // Two calls can otherwise hand the same tokens back and forth for ever, while another limit refuses both.
    if (isTooSoon) this.later(own, LEAST_PAUSE_MS, () => this.takeOrBook(own));
    else this.takeOrBook(own);
  }

  private later({ source }: Demand<Gate>, delayMs: number, ring: () => void): void {
    this.alarm = setAlarm(source.core.handle.clock, delayMs, ring, true);
  }

  private giveUp(): void {
    const { seat } = this;
    this.alarm?.cancel();
    this.seat = undefined;
    this.others.dropCovers();
    seat?.leave();
  }
}
