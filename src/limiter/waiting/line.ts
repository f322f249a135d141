import { setImmediate } from 'node:timers';
import { Node } from 'yallist';
import { isImpossible } from '../../algorithms/limit.js';
import { type Alarm, setAlarm } from '../../clock/alarm.js';
import { lastReading, lastReadingUs } from '../../clock/reader.js';
import type { Key } from '../arguments.js';
import { type Booking, Due, NOISE_US, Under, within } from '../cursor.js';
import type { Gate } from '../gate.js';
import { Denial } from './denial.js';
import { type Claim, type Place, Seating } from './seating.js';
import type { Claimant, Seat } from './waiter.js';

/** With more places than this, all who leave in one turn of the loop are made up for together. */
const FEW_PLACES = 64;
/** With no more waiters than this, a line books again whenever that may bring them forward. */
const FEW_WAITERS = 64;

export interface LineOwner {
  waiters: number;
  /** The line is empty. */
  close(key: Key, line: Line): void;
}

export class LineSeat extends Node<Claim> implements Seat {
  constructor(
    private readonly line: Line,
    claim: Claim,
  ) {
    super(claim);
  }

  leave(): void {
    this.line.leave(this);
  }

  /** Its turn is no sooner than this, as things stand. */
  soonestMs(): number {
    const { gate, place, cost, dueUs } = this.value;
    return place === undefined
      ? 0
      : Math.max(0, gate.open(this.line.key, Under.STORED).dueMs(place.booking, cost, cost, dueUs));
  }
}

/** One thread's waiters on one key, in order. It has one alarm, for the first. */
export class Line {
  private readonly seating: Seating;
  private alarm: Alarm | undefined = undefined;
  private isReviewing = false;
  private hasGaps = false;
  private isWorthRebooking = false;
  private hasSlipped = false;
  /** No waiter's turn is later than it was, unless the limit has changed or the first one's has slipped. */
  private epoch: number | undefined = undefined;
  private first: Claim | undefined = undefined;
  private firstDueUs = Number.NaN;

  constructor(
    readonly key: Key,
    private readonly owner: LineOwner,
  ) {
    this.seating = new Seating(key);
  }

  get length(): number {
    return this.seating.claims.length;
  }

  /** The claimant may be answered before this returns. */
  add(claimant: Claimant, gate: Gate, cost: number, deadlineUs: number, booking: Booking): LineSeat {
    const seat = new LineSeat(this, { claimant, gate, cost, deadlineUs, dueUs: booking.dueUs, place: undefined });
    this.seating.add(seat, booking);
    this.owner.waiters++;
    this.epoch ??= gate.core.store.epoch;
    if (this.seating.claims.length === 1) this.review();
    return seat;
  }

  leave(node: Node<Claim>): void {
    if (node.value.place === undefined) return;
    const { seating, hasGaps } = this;
    this.isWorthRebooking ||= this.mayImprove();
    this.remove(node);
    seating.trim();
    if (seating.placeCount <= FEW_PLACES) this.review();
    else if (!hasGaps) setImmediate(this.review);
  }

  /** Answers those whose turn has come or never will, and sets the alarm for the rest. */
  readonly review = (): void => this.work(true);

  /** After a refund by this thread. */
  improve(): void {
    this.isWorthRebooking ||= this.mayImprove();
    this.review();
  }

  /** Unless `isThorough`, it leaves the deadlines, which take a look at every waiter, to the next review. */
  work(isThorough: boolean): void {
    if (this.isReviewing) return;
    this.isReviewing = true;
    this.alarm?.cancel();
    try {
      while (this.step(isThorough));
    } finally {
      this.isReviewing = false;
    }
  }

  /** False once there is nothing more to do for now. */
  private step(isThorough: boolean): boolean {
    const { seating, key } = this;
    if (this.hasGaps) seating.pack();
    this.hasGaps = false;
    const first = seating.claims.head?.value;
    if (first === undefined) {
      this.owner.close(key, this);
      return false;
    }
    const { gate, cost, place } = first;
    const dueMs = gate.open(key, Under.STORED).dueMs(place!.booking, cost, cost, first.dueUs);
    const dueUs = lastReadingUs() + dueMs * 1000;
    const { epoch } = gate.core.store;
    const isLater = dueMs > 0 && first === this.first && dueUs > this.firstDueUs + NOISE_US;
    this.hasSlipped ||= isLater || epoch !== this.epoch;
    this.epoch = epoch;
    this.first = first;
    this.firstDueUs = dueUs;
    if (dueMs === 0) this.serve(first);
    else if (dueMs === Due.VOID || this.isWorthRebooking) this.rebook(place!, dueMs === Due.VOID);
    else if (dueMs === Due.NEVER || (this.hasSlipped && isThorough)) this.turnAway();
    else {
      this.alarm = setAlarm(gate.core.handle.clock, dueMs, this.review, true, lastReading[0]!);
      return false;
    }
    return true;
  }

  private mayImprove(): boolean {
    const { seating } = this;
    const first = seating.claims.head?.value;
    if (first === undefined || seating.claims.length > FEW_WAITERS) return false;
    return first.gate.open(this.key, Under.STORED).mayImprove(first.place!.booking, seating.tokens);
  }

  private remove(node: Node<Claim>): void {
    this.seating.remove(node);
    this.owner.waiters--;
    this.hasGaps = true;
  }

  private serve({ claimant, dueUs, place }: Claim): void {
    const sinceUs = Math.min(dueUs, place!.booking.dueUs, lastReadingUs());
    this.seating.serveFirst();
    this.owner.waiters--;
    claimant.grant(sinceUs);
  }

  /** Claimants are answered last, because one may join the line again. */
  private rebook({ gate: firstGate, booking }: Place, isVoid: boolean): void {
    const { seating, key } = this;
    const nodes = seating.clear();
    if (isVoid) firstGate.dissolve(key, booking);
    this.isWorthRebooking = false;
    const answers: (() => void)[] = [];
    for (const node of nodes) {
      const { claimant, gate, cost, deadlineUs } = node.value;
      const booked = gate.book(key, cost, within(deadlineUs));
      const nowUs = lastReadingUs();
      if (booked === undefined) answers.push(() => claimant.grant(nowUs));
      else if (booked instanceof Denial) answers.push(() => claimant.deny(booked));
      else seating.add(node, booked);
    }
    this.owner.waiters -= answers.length;
    this.first = undefined;
    for (const answer of answers) answer();
  }

  /** Denies those whose cost is now too large, or whose turn is now past their deadline. */
  private turnAway(): void {
    const { claims } = this.seating;
    const { gate, place: lastPlace, cost: lastCost } = claims.tail!.value;
    const cursor = gate.open(this.key, Under.STORED);
    const lastMs = cursor.dueMs(lastPlace!.booking, lastPlace!.claimed, lastCost, Number.POSITIVE_INFINITY);
    const safeFromUs = lastMs < 0 ? Number.POSITIVE_INFINITY : lastReadingUs() + lastMs * 1000;
    const denials: [Node<Claim>, Denial][] = [];
    for (let node = claims.head, place: Place | undefined, offset = 0; node !== undefined; node = node.next) {
      const { cost, deadlineUs } = node.value;
      if (node.value.place !== place) offset = 0;
      place = node.value.place!;
      const mayFail = isImpossible(cursor.limit, cost) || deadlineUs < safeFromUs;
      const dueMs = mayFail ? cursor.dueMs(place.booking, offset + cost, cost, node.value.dueUs) : 0;
      const denial = Denial.ofTurn(gate.name, cost, cursor.limit, dueMs, deadlineUs);
      if (denial === undefined) offset += cost;
      else denials.push([node, denial]);
    }
    this.hasSlipped = false;
    for (const [node] of denials) this.remove(node);
    for (const [node, denial] of denials) node.value.claimant.deny(denial);
  }
}
