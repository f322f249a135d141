// Taking from a request's limits in a way that can be counted later, and given back.

import { isWindow } from '../algorithms/limit.js';
import { conclude, type Outcome, SOURCES, takeInOrder } from '../fleet/take-all.js';
import type { Teller } from '../fleet/teller.js';
import type { Mark } from '../limiter/cursor.js';
import type { Decision } from '../limiter/decision.js';
import { type Demand, parseEntries } from '../limiter/entries.js';
import { Gate } from '../limiter/gate.js';
import { Limiter } from '../limiter/limiter.js';
import { countRuling, GATES, takeEach } from '../limiter/take-all.js';
import type { Soon } from '../soon.js';
import type { Subject, Toll } from './subject.js';

/** An answer that is not yet in any limit's stats. */
export interface Taking {
  readonly decision: Decision;
  /** What was asked of the limit that decided. */
  decider(): Toll;
  count(): void;
  /** For an admission. It may throw or reject, and the tokens then stay taken. */
  refund(): Soon<unknown>;
}

export function areLocal(tolls: readonly Toll[]): tolls is readonly (Toll & readonly [Limiter, ...unknown[]])[] {
  return tolls.every(([subject]) => subject instanceof Limiter);
}

function tollOf({ source, key, cost }: Demand<Gate | Teller>, tolls: readonly Toll[]): Toll {
  const isIt = (subject: Subject): boolean => (subject instanceof Limiter ? subject.gate : subject.teller) === source;
  return [tolls.find(([subject]) => isIt(subject))![0], key, cost];
}

export function refundToll([subject, key, cost]: Toll): Soon<void> {
  return cost > 0 ? subject.refund(key, cost) : undefined;
}

/** A plain refund would free a window's newest tokens, which may be another request's, in the next window. */
export function refundOutcome({ demand, made, mark }: Outcome, tolls: readonly Toll[]): Soon<void> {
  const { source, key, cost } = demand;
  const toll = tollOf(demand, tolls);
  if (!(source instanceof Gate) && made.degraded) return source.refundShare(key, cost);
  if (!isWindow(toll[0].algorithm)) return refundToll(toll);
  // Another key's reset must not void it. After this key's own, there is at worst a later entry of the same time.
  if (source instanceof Gate) return source.undo(key, { ...mark!, resets: source.core.signals.resets }, cost);
  return source.giveBack(key, cost, made);
}

function takeLocal(tolls: readonly Toll[]): Taking {
  const demands = parseEntries(tolls, GATES);
  const marks: Mark[] = [];
  const ruling = takeEach(demands, marks);
  const { decision: made } = ruling;
  return {
    decision: made,
    decider: () => tollOf(ruling.demand, tolls),
    count: () => countRuling(demands, ruling),
    refund: () => demands.map((demand, i) => refundOutcome({ demand, made, mark: marks[i] }, tolls)),
  };
}

async function takeMixed(tolls: readonly Toll[]): Promise<Taking> {
  const outcomes = await takeInOrder(parseEntries(tolls, SOURCES));
  const { decision, demand, count } = conclude(outcomes);
  return {
    decision,
    decider: () => tollOf(demand, tolls),
    count,
    refund: () => Promise.all(outcomes.map(async (outcome) => refundOutcome(outcome, tolls))),
  };
}

export function take(tolls: readonly Toll[]): Soon<Taking> {
  return areLocal(tolls) ? takeLocal(tolls) : takeMixed(tolls);
}
