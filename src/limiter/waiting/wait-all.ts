import { NOISE_US } from '../cursor.js';
import type { Decision } from '../decision.js';
import { type Demand, type Entry, parseEntries } from '../entries.js';
import type { Gate } from '../gate.js';
import { GATES, takeEach } from '../take-all.js';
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

function turnstileFor(demands: readonly Demand<Gate>[]): Turnstile {
  const name = nameOf(demands);
  const known = turnstiles.get(name);
  if (known !== undefined) return known;
  const { id, maxWaiters, handle } = demands[0]!.source.core;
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
 * Waits in the queue of the limit that is furthest off, and takes from the others when its turn comes. Booking on all
 * would use some tokens later than they were due, and let one key's long wait hold up a limit that all keys share.
 */
class Pursuit implements Scorer {
  /** The limit that it waits for. */
  private furthest: Demand<Gate>;

  constructor(private readonly demands: readonly Demand<Gate>[]) {
    this.furthest = demands[0]!;
  }

  count(allowed: boolean, wasDelayed: boolean): void {
    if (allowed) for (const { source } of this.demands) source.count(true, wasDelayed);
    else this.furthest.source.count(false);
  }

  run(turn: Turn): void {
    const { decision, demand } = takeEach(this.demands);
    this.furthest = demand;
    if (decision.allowed) turn.pass(0);
    else if (decision.reason === 'capacity') turn.deny(Denial.noRoom(decision.name));
    else this.queue(turn, decision);
  }

  private queue(turn: Turn, { reason, retryAfterMs }: Decision): void {
    const { demands, furthest } = this;
    const { source: gate, key, cost } = furthest;
    const others = demands.filter((other) => other !== furthest);
    const mark = gate.mark(gate.core.signals.resets);
    let isGranted = false;
    const seat = claim(gate, key, cost, turn.leftMs + NOISE_US / 1000, {
      deny: (denial) => turn.deny(denial),
      grant: (dueUs) => {
        isGranted = true;
        if (others.length === 0 || takeEach(others).decision.allowed) turn.pass(0);
        else {
          gate.undo(key, { ...mark, atUs: dueUs }, cost);
          this.run(turn);
        }
      },
    });
    if (isGranted || turn.isOver) return;
    turn.onLeave = () => seat!.leave();
    turn.expect(retryAfterMs, reason === 'limit' ? demands.indexOf(furthest) : -1);
  }
}

/** Resolves when all the limits allow the call at once. Calls for the same keys are served in order. */
export function waitAll(entries: readonly Entry[], options?: WaitOptions): Promise<void> {
  try {
    const demands = parseEntries(entries, GATES);
    const { signal, timeoutMs } = parseWait(options);
    const pursuit = new Pursuit(demands);
    if ((turnstiles.size === 0 || !turnstiles.has(nameOf(demands))) && takeEach(demands).decision.allowed) {
      pursuit.count(true, false);
      return Promise.resolve();
    }
    const waiter = new Waiter(signal, pursuit);
    const costs = demands.map(({ cost }) => cost);
    waiter.seat = turnstileFor(demands).join(waiter, costs, timeoutMs, (turn) => pursuit.run(turn));
    return waiter.promise;
  } catch (error) {
    return Promise.reject(error);
  }
}
