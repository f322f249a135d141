import { areAlike } from '../../clock/reader.js';
import type { Core } from '../core.js';
import { NOISE_US, Under } from '../cursor.js';
import { type Demand, type Entry, parseEntries } from '../entries.js';
import type { Gate } from '../gate.js';
import { GATES, takeEach } from '../take-all.js';
import { Cover } from './cover.js';
import { Denial } from './denial.js';
import { claim } from './lounge.js';
import { type Turn, Turnstile } from './turnstile.js';
import { parseWait, type Scorer, Waiter, type WaitOptions } from './waiter.js';

/** Calls for the same keys of the same limits share one. */
const turnstiles = new Map<string, Turnstile>();
/** The calls that wait, by the id of their first limiter. */
const crowds = new Map<string, { waiters: number; readonly maxWaiters: number }>();

function nameOf(demands: readonly Demand<Gate>[]): string {
  return JSON.stringify(demands.map(({ id, key, source }) => [id, key, source.plan]));
}

/** The same order, however the caller listed them. */
function byLimitAndKey(a: Demand<Gate>, b: Demand<Gate>): number {
  const isBefore = a.id === b.id ? a.key === undefined || (b.key !== undefined && a.key < b.key) : a.id < b.id;
  return isBefore ? -1 : 1;
}

function turnstileFor(demands: readonly Demand<Gate>[], { id, maxWaiters, handle }: Core): Turnstile {
  const name = nameOf(demands);
  const known = turnstiles.get(name);
  if (known !== undefined) return known;
  const crowd = crowds.get(id) ?? { waiters: 0, maxWaiters };
  const hurdles = demands.map(({ source }) => ({
    name: source.name,
    algorithm: source.core.algorithm,
    limit: () => source.limit,
  }));
  const turnstile = new Turnstile(hurdles, handle.clock, crowd, () => {
    turnstiles.delete(name);
    if (crowd.waiters === 0) crowds.delete(id);
  });
  crowds.set(id, crowd);
  turnstiles.set(name, turnstile);
  return turnstile;
}

/**
 * Waits in the queue of the limit that is furthest off, and takes from the others when its turn comes. Those that are
 * fought over get a cover. Booking on all at once would let one key's long wait hold up a limit that all keys share.
 */
class Attempt implements Scorer {
  /** The limit that it waits for. */
  private furthest: Demand<Gate>;
  /** Limits that have refused when its turn came. */
  private readonly spoilers: Demand<Gate>[] = [];

  constructor(private readonly demands: readonly Demand<Gate>[]) {
    this.furthest = demands[0]!;
  }

  count(allowed: boolean, wasDelayed: boolean): void {
    if (allowed) for (const { source } of this.demands) source.count(true, wasDelayed);
    else this.furthest.source.count(false);
  }

  run(turn: Turn): void {
    if (turn.booksOn !== undefined) {
      this.furthest = this.demands[turn.booksOn]!;
      this.queue(turn, true);
      return;
    }
    const { decision, demand } = takeEach(this.demands);
    this.furthest = demand;
    if (decision.allowed) turn.pass(0);
    else if (decision.reason === 'capacity') turn.deny(Denial.noRoom(decision.name));
    else this.queue(turn, decision.reason === 'limit');
  }

  private queue(turn: Turn, isShort: boolean): void {
    const { demands, furthest } = this;
    const { source: gate, key, cost } = furthest;
    const hurdle = demands.indexOf(furthest);
    const mark = gate.mark(gate.core.signals.resets);
    let covers: Cover[] | undefined;
    const dropCovers = (): void => {
      for (const cover of covers ?? []) cover.drop();
    };
    const seat = claim(gate, key, cost, turn.leftMs + NOISE_US / 1000, {
      deny(denial) {
        dropCovers();
        turn.deny(denial);
      },
      grant: (dueUs) => {
        covers ??= [];
        if (this.takeOthers(covers, dueUs)) turn.pass(0);
        else {
          dropCovers();
          gate.undo(key, { ...mark, atUs: dueUs }, cost);
          turn.booksOn = undefined;
          this.run(turn);
        }
      },
    });
    if (covers !== undefined || seat === undefined || turn.isOver) return;
    covers = demands.filter((other) => this.needsCover(other)).map((other) => new Cover(other, seat.value.dueUs));
    turn.onLeave = () => {
      dropCovers();
      seat.leave();
    };
    turn.expect(() => seat.soonestMs(), isShort ? hurdle : -1);
    const lasts = (other: Demand<Gate>, calls: number): boolean =>
      other === furthest || other.source.open(other.key, Under.CALLER).available() >= calls * other.cost;
    turn.booked(hurdle, seat.value.dueUs, (calls) => demands.every((other) => lasts(other, calls)));
  }

  private needsCover(other: Demand<Gate>): boolean {
    const { furthest } = this;
    const { source, key, cost } = other;
    if (other === furthest || cost === 0 || !areAlike(source.core.handle.clock, furthest.source.core.handle.clock))
      return false;
    return this.spoilers.includes(other) || source.open(key, Under.STORED).isQueued();
  }

  /** Takes from the limits that the call has not waited for, and has no good cover on. */
  private takeOthers(covers: readonly Cover[], dueUs: number): boolean {
    const good = covers.filter((cover) => cover.holdsAt(dueUs));
    for (const cover of covers) if (!good.includes(cover)) cover.drop();
    const others = this.demands.filter((each) => each !== this.furthest && !good.some(({ demand }) => demand === each));
    if (others.length === 0) return true;
    const { decision, demand } = takeEach(others);
    if (!decision.allowed && !this.spoilers.includes(demand)) this.spoilers.push(demand);
    return decision.allowed;
  }
}

/** Resolves when all the limits allow the call at once. Calls for the same keys are served in order. */
export function waitAll(entries: readonly Entry[], options?: WaitOptions): Promise<void> {
  try {
    const demands = parseEntries(entries, GATES);
    const { core } = demands[0]!.source;
    demands.sort(byLimitAndKey);
    const { signal, timeoutMs } = parseWait(options);
    const attempt = new Attempt(demands);
    if ((turnstiles.size === 0 || !turnstiles.has(nameOf(demands))) && takeEach(demands).decision.allowed) {
      attempt.count(true, false);
      return Promise.resolve();
    }
    const waiter = new Waiter(signal, attempt);
    const costs = demands.map(({ cost }) => cost);
    waiter.seat = turnstileFor(demands, core).join(waiter, costs, timeoutMs, (turn) => attempt.run(turn));
    return waiter.promise;
  } catch (error) {
    return Promise.reject(error);
  }
}
