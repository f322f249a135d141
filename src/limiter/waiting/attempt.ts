import { areAlike, lastReadingUs } from '../../clock/reader.js';
import { NOISE_US, Under } from '../cursor.js';
import type { Demand } from '../entries.js';
import type { Gate } from '../gate.js';
import { peekEach, type Ruling, takeEach } from '../take-all.js';
import { Cover } from './cover.js';
import { hasTurnstile, isShared, turnstileOfKey } from './crowds.js';
import { Denial } from './denial.js';
import type { LineSeat } from './line.js';
import { claim } from './lounge.js';
import type { Turn } from './turnstile.js';
import type { Scorer } from './waiter.js';

/** The first at one key's turnstile holds it up for another shared key for no longer than this. */
const LONGEST_HOLD_MS = 1000;

/**
 * One call of `waitAll`. It books on the limit that is furthest off, and takes from the others when that turn comes. Those
 * that are fought over get a cover. Booking on all at once would let one key's long wait hold up a limit that all share.
 */
export class Attempt implements Scorer {
  private furthest: Demand<Gate>;
  /** Keys at whose turnstile it has been first, and so may go back to the front. */
  private readonly led: Demand<Gate>[] = [];
  /** Keys that have refused when its turn came. */
  private readonly spoilers: Demand<Gate>[] = [];
  /** Among the calls for the same keys, and at the turnstile of one key. */
  private turn!: Turn;
  private keyTurn: Turn | undefined = undefined;
  private seat: LineSeat | undefined = undefined;
  private covers: Cover[] = [];

  constructor(private readonly demands: readonly Demand<Gate>[]) {
    this.furthest = demands[0]!;
  }

  count(allowed: boolean, wasDelayed: boolean): void {
    if (allowed) for (const { source } of this.demands) source.count(true, wasDelayed);
    else this.furthest.source.count(false, false);
  }

  run(turn: Turn): void {
    const { demands } = this;
    this.turn = turn;
    turn.onLeave = () => this.keyTurn?.leave();
    const crowded = turn.booksOn === undefined ? demands.find(hasTurnstile) : demands[turn.booksOn];
    const { decision, demand } = crowded === undefined ? takeEach(demands) : peekEach(demands);
    if (decision.allowed && crowded === undefined) turn.pass(0);
    else this.lineUp(decision.allowed || turn.booksOn !== undefined ? crowded! : demand);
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
      if (keyTurn.booksOn === undefined) this.try(demand);
      else this.book(demand, demand, true);
    };
    this.furthest = demand;
    this.keyTurn = undefined;
    const keyTurn = turnstileOfKey(demand).join(party, [demand.cost], turn.leftMs, lead, this.led.includes(demand));
    if (this.keyTurn !== undefined || turn.isOver) return;
    this.keyTurn = keyTurn;
    turn.expect(() => 0, -1);
  }

  /** As the first at the turnstile of `own`. */
  private try(own: Demand<Gate>): void {
    const keyTurn = this.keyTurn!;
    const ruling = takeEach(this.demands);
    const { allowed, reason, name, retryAfterMs } = ruling.decision;
    this.furthest = ruling.demand;
    if (allowed) keyTurn.pass(0);
    else if (reason === 'capacity') keyTurn.deny(Denial.noRoom(name));
    else if (
      ruling.demand === own ||
      (retryAfterMs <= LONGEST_HOLD_MS && isShared(ruling.demand)) ||
      this.isTie(ruling, own)
    )
      this.book(own, this.exactFurthest(ruling), reason === 'limit');
    else {
      keyTurn.leave();
      this.lineUp(ruling.demand);
    }
  }

  private isTie({ decision }: Ruling, { source, key, cost }: Demand<Gate>): boolean {
    return source.peek(key, cost).retryAfterMs === decision.retryAfterMs;
  }

  /** Decisions are in whole ms, and a cover cannot be booked for a time that is a little too soon. */
  private exactFurthest({ demand, decision }: Ruling): Demand<Gate> {
    if (decision.retryAfterMs === Number.POSITIVE_INFINITY) return demand;
    const dueUs = ({ source, key, cost }: Demand<Gate>): number =>
      1000 * source.open(key, Under.CALLER).delayMs(cost) + lastReadingUs();
    return this.demands.reduce((a, b) => (b !== a && this.isOnClockOf(b, a) && dueUs(b) > dueUs(a) ? b : a), demand);
  }

  private book(own: Demand<Gate>, furthest: Demand<Gate>, isShort: boolean): void {
    const { source: gate, key, cost } = furthest;
    const keyTurn = this.keyTurn!;
    const mark = gate.mark(gate.core.signals.resets);
    let isAnswered = false;
    this.furthest = furthest;
    const seat = claim(gate, key, cost, this.turn.leftMs + NOISE_US / 1000, {
      deny: (denial) => {
        isAnswered = true;
        this.giveUp();
        keyTurn.deny(denial);
      },
      grant: (dueUs) => {
        isAnswered = true;
        if (this.takeOthers()) keyTurn.pass(0);
        else {
          gate.undo(key, { ...mark, atUs: dueUs }, cost);
          this.retry(own);
        }
      },
    });
    if (!isAnswered) this.await(own, seat!, isShort);
  }

  private await(own: Demand<Gate>, seat: LineSeat, isShort: boolean): void {
    const { demands, furthest, turn } = this;
    const keyTurn = this.keyTurn!;
    const { dueUs } = seat.value;
    const hurdle = demands.indexOf(furthest);
    const othersLast = (calls: number): boolean =>
      demands.every(
        (other) => other === furthest || other.source.open(other.key, Under.CALLER).available() >= calls * other.cost,
      );
    this.seat = seat;
    this.covers = demands
      .filter((other) => this.needsCover(other))
      .map((other) => new Cover(other, dueUs, () => this.retry(own)));
    keyTurn.expect(() => seat.soonestMs(), isShort && furthest === own ? 0 : -1);
    turn.expect(() => seat.soonestMs(), isShort ? hurdle : -1);
    if (furthest !== own) return;
    // Calls for other keys have tokens of their own.
    keyTurn.booked(
      0,
      dueUs,
      (calls) => demands.every((other) => other === own || !isShared(other)) || othersLast(calls),
    );
    turn.booked(hurdle, dueUs, othersLast);
  }

  private retry(own: Demand<Gate>): void {
    this.giveUp();
    this.turn.booksOn = this.keyTurn!.booksOn = undefined;
    this.try(own);
  }

  private giveUp(): void {
    const { covers, seat } = this;
    this.covers = [];
    this.seat = undefined;
    for (const cover of covers) cover.drop();
    seat?.leave();
  }

  private needsCover(other: Demand<Gate>): boolean {
    if (other === this.furthest || other.cost === 0 || !this.isOnClockOf(other, this.furthest)) return false;
    return this.spoilers.includes(other) || other.source.open(other.key, Under.STORED).isQueued();
  }

  private isOnClockOf(a: Demand<Gate>, b: Demand<Gate>): boolean {
    return areAlike(a.source.core.handle.clock, b.source.core.handle.clock);
  }

  /** Takes from the limits that it has not waited for, and has no good cover on. */
  private takeOthers(): boolean {
    const good = this.covers.filter((cover) => cover.holds());
    for (const cover of this.covers) if (!good.includes(cover)) cover.drop();
    const others = this.demands.filter((each) => each !== this.furthest && !good.some(({ demand }) => demand === each));
    if (others.length === 0) return true;
    const { decision, demand } = takeEach(others);
    if (!decision.allowed && !this.spoilers.includes(demand)) this.spoilers.push(demand);
    return decision.allowed;
  }
}
