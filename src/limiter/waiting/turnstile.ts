import { Node, Yallist } from 'yallist';
import { type Alarm, setAlarm } from '../../clock/alarm.js';
import { type ClockHandle, ClockReader } from '../../clock/reader.js';
import { Denial } from './denial.js';
import { denialOfPlace, type Hurdle, leastMs, tightUsPerToken } from './hurdle.js';
import type { Seat, Waiter } from './waiter.js';

/** Times are whole ms, so an estimate may be this much too long. */
const GRACE_MS = 1;
/** Callers book this far ahead on a tight hurdle. */
const AHEAD_US = 20_000;

/** In place of a hurdle's index, when what a caller waits for is not its tokens. */
export const NO_HURDLE = -1;

type Party = Pick<Waiter, 'grant' | 'deny' | 'fail'>;

/** Shared by the turnstiles that one bound applies to. */
export interface Crowd {
  waiters: number;
  readonly maxWaiters: number;
}

/** When the first caller expects to pass, and what its hurdle then has at hand. */
interface Forecast {
  readonly delayMs: () => number;
  readonly hurdle: number;
  readonly atHand: number;
}

/** How far the bookings on a tight hurdle reach, counting those that are being made. */
interface Reach {
  readonly hurdle: number;
  readonly usPerToken: number;
  untilUs: number;
}

/** One caller at a turnstile. Once it has begun, its pursuit must end it, unless it leaves first. */
export class Turn extends Node<Turn> implements Seat {
  isOver = false;
  /** If it begins before those ahead of it have passed: the hurdle on which it is to book at once. */
  booksOn: number | undefined = undefined;
  /** How the pursuit is stopped. */
  onLeave: (() => void) | undefined = undefined;
  alarm: Alarm | undefined = undefined;

  constructor(
    private readonly turnstile: Turnstile,
    readonly waiter: Party,
    /** One for each hurdle. */
    readonly costs: readonly number[],
    readonly deadlineUs: number,
    readonly pursue: (turn: Turn) => void,
  ) {
    super(undefined as never);
    this.value = this;
  }

  get nowUs(): number {
    return this.turnstile.clock.nowUs();
  }

  /** Of its timeout. */
  get leftMs(): number {
    return Math.max(0, (this.deadlineUs - this.nowUs) / 1000);
  }

  /** It must wait at least as long as `delayMs` says, for the tokens of this hurdle or for `NO_HURDLE`. */
  expect(delayMs: () => number, hurdle: number): void {
    this.turnstile.expect(this, delayMs, hurdle);
  }

  /** It has booked on a hurdle. If that is a tight one, and `mayFollow` of so many calls, those behind it book too. */
  booked(hurdle: number, dueUs: number, mayFollow: (calls: number) => boolean): void {
    this.turnstile.booked(this, hurdle, dueUs, mayFollow);
  }

  /** It must start again, so those that have booked behind it go back to their places. */
  recallFollowers(): void {
    this.booksOn = undefined;
    this.turnstile.recallAfter(this);
  }

  /** Those behind it may begin together, for as long as their first costs add up to no more than `spare`. */
  pass(spare: number): void {
    this.turnstile.end(this, spare, () => this.waiter.grant());
  }

  deny(denial: Denial): void {
    this.turnstile.end(this, 0, () => this.waiter.deny(denial));
  }

  fail(reason: unknown): void {
    this.turnstile.end(this, 0, () => this.waiter.fail(reason));
  }

  leave(): void {
    this.turnstile.end(this, 0, () => this.onLeave?.());
  }
}

/**
 * One thread's callers who cannot book their tokens ahead, in order. Only the first pursues them. Of the others, it
 * turns away those who are sure to miss their deadline.
 */
export class Turnstile {
  readonly clock: ClockReader;
  private readonly behind = new Yallist<Turn>();
  /** In order. It has more than one only while tokens are spare, or while callers book ahead. */
  private readonly pursuing = new Set<Turn>();
  private isAdvancing = false;
  private isClosed = false;
  /** Tokens that the last to pass has left for those who begin together, or -1. */
  private spare = -1;
  /** The costs of all its turns, for each hurdle. */
  private readonly totals: number[];
  private forecast: Forecast | undefined = undefined;
  private ahead: Reach | undefined = undefined;

  constructor(
    private readonly hurdles: readonly Hurdle[],
    private readonly clockHandle: ClockHandle,
    private readonly crowd: Crowd,
    private readonly onEmpty: () => void,
  ) {
    this.clock = new ClockReader(clockHandle);
    this.totals = hurdles.map(() => 0);
  }

  /** Whether any of its callers has been refused. */
  get isHeldUp(): boolean {
    return this.forecast !== undefined;
  }

  /** The waiter may be answered before this returns. */
  join(
    waiter: Party,
    costs: readonly number[],
    timeoutMs: number,
    pursue: (turn: Turn) => void,
    atFront = false,
  ): Turn {
    const turn = new Turn(this, waiter, costs, this.clock.nowUs() + timeoutMs * 1000, pursue);
    const isFirst = this.pursuing.size + this.behind.length === 0;
    const isCrowded = !isFirst && this.crowd.waiters >= this.crowd.maxWaiters;
    if (atFront) this.behind.unshiftNode(turn);
    else this.behind.pushNode(turn);
    this.count(turn, 1);
    if (isCrowded) turn.deny(Denial.queueFull(this.hurdles[0]!.name));
    else if (!isFirst) this.judge(turn, atFront ? costs : this.totals);
    this.advance();
    return turn;
  }

  expect(first: Turn, delayMs: () => number, hurdle: number): void {
    if (first.booksOn === undefined) this.ahead = undefined;
    const isNews = this.forecast === undefined;
    this.forecast = { delayMs, hurdle, atHand: first.costs[hurdle] ?? 0 };
    if (!isNews) return;
    let totals = first.costs;
    for (const turn of [...this.behind]) {
      const withTurn = totals.map((total, i) => total + turn.costs[i]!);
      if (this.judge(turn, withTurn)) totals = withTurn;
    }
  }

  booked(turn: Turn, hurdle: number, dueUs: number, mayFollow: (calls: number) => boolean): void {
    const cost = turn.costs[hurdle]!;
    // A manual clock is never late.
    const usPerToken = this.clock.exact ? undefined : tightUsPerToken(this.hurdles[hurdle]!, cost);
    const untilUs = Math.max(dueUs, this.ahead?.untilUs ?? dueUs);
    const follows = usPerToken !== undefined && mayFollow(Math.ceil(AHEAD_US / (cost * usPerToken)) + 1);
    this.ahead = follows ? { hurdle, untilUs, usPerToken } : undefined;
    this.advance();
  }

  recallAfter(first: Turn): void {
    const turns = [...this.pursuing];
    this.ahead = undefined;
    for (const turn of turns.slice(turns.indexOf(first) + 1).reverse()) {
      if (!this.pursuing.delete(turn)) continue;
      this.behind.unshiftNode(turn);
      turn.booksOn = undefined;
      turn.onLeave?.();
      turn.onLeave = undefined;
      this.watchDeadline(turn);
    }
  }

  end(turn: Turn, spare: number, answer: () => void): void {
    if (turn.isOver) return;
    turn.isOver = true;
    turn.alarm?.cancel();
    if (!this.pursuing.delete(turn)) this.behind.removeNode(turn);
    this.count(turn, -1);
    this.spare = this.pursuing.size === 0 ? spare : -1;
    if (this.pursuing.size === 0) this.ahead = undefined;
    answer();
    this.advance();
  }

  private count({ costs }: Turn, sign: number): void {
    this.crowd.waiters += sign;
    for (let i = 0; i < costs.length; i++) this.totals[i]! += sign * costs[i]!;
  }

  /** In a loop, since a pursuit may end at once. */
  private advance(): void {
    if (this.isAdvancing) return;
    this.isAdvancing = true;
    try {
      for (let turn = this.behind.head?.value; turn !== undefined; turn = this.behind.head?.value) {
        if (this.pursuing.size > 0 && !this.mayOverlap(turn)) break;
        this.spare -= turn.costs[0]!;
        this.behind.removeNode(turn);
        this.pursuing.add(turn);
        turn.alarm?.cancel();
        turn.pursue(turn);
      }
    } finally {
      this.isAdvancing = false;
    }
    this.spare = -1;
    if (this.pursuing.size > 0 || this.isClosed) return;
    this.isClosed = true;
    this.onEmpty();
  }

  private mayOverlap(turn: Turn): boolean {
    const { ahead } = this;
    if (ahead === undefined) return turn.costs[0]! <= this.spare;
    const nowUs = this.clock.nowUs();
    if (ahead.untilUs > nowUs + AHEAD_US) return false;
    ahead.untilUs = Math.max(ahead.untilUs, nowUs) + turn.costs[ahead.hurdle]! * ahead.usPerToken;
    turn.booksOn = ahead.hurdle;
    return true;
  }

  /** `totals` are the costs up to and including this turn's. False if it is turned away. */
  private judge(turn: Turn, totals: readonly number[]): boolean {
    let denial: Denial | undefined;
    for (let i = 0; i < totals.length; i++) denial ??= this.denial(turn, i, totals[i]!);
    if (denial !== undefined) turn.deny(denial);
    else this.watchDeadline(turn);
    return denial === undefined;
  }

  private watchDeadline(turn: Turn): void {
    if (this.forecast === undefined || turn.deadlineUs === Number.POSITIVE_INFINITY) return;
    const expire = (): void => {
      const { hurdle, delayMs } = this.forecast!;
      turn.deny(Denial.tooLate(this.hurdles[Math.max(0, hurdle)]!.name, Math.max(1, delayMs())));
    };
    turn.alarm = setAlarm(this.clockHandle, turn.leftMs + GRACE_MS, expire, false);
  }

  private denial(turn: Turn, index: number, tokens: number): Denial | undefined {
    const { forecast } = this;
    const hurdle = this.hurdles[index]!;
    const cost = turn.costs[index]!;
    const denial = denialOfPlace(hurdle, cost, tokens + Number(this.isHeldUp));
    if (denial !== undefined || forecast === undefined || turn.deadlineUs === Number.POSITIVE_INFINITY) return denial;
    const firstMs = forecast.delayMs();
    const delayMs =
      forecast.hurdle === index && firstMs > 0
        ? firstMs + leastMs(hurdle, tokens, cost, forecast.atHand)
        : Math.max(firstMs, leastMs(hurdle, tokens, cost, undefined));
    return delayMs > turn.leftMs + GRACE_MS ? Denial.tooLate(hurdle.name, delayMs) : undefined;
  }
}
