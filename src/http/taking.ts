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
import type { Claim, Subject } from './subject.js';

/** An answer that is not yet in any limit's stats. */
export interface Taking {
  readonly decision: Decision;
  /** What was asked of the limit that decided. */
  decider(): Claim;
  count(): void;
  /** For an admission. It may throw or reject, and the tokens then stay taken. */
  refund(): Soon<unknown>;
}

export function areLocal(claims: readonly Claim[]): claims is readonly (Claim & readonly [Limiter, ...unknown[]])[] {
  return claims.every(([subject]) => subject instanceof Limiter);
}

function claimOf({ source, key, cost }: Demand<Gate | Teller>, claims: readonly Claim[]): Claim {
  const isIt = (subject: Subject): boolean => (subject instanceof Limiter ? subject.gate : subject.teller) === source;
  return [claims.find(([subject]) => isIt(subject))![0], key, cost];
}

export function refundClaim([subject, key, cost]: Claim): Soon<void> {
  return cost > 0 ? subject.refund(key, cost) : undefined;
}

/** A plain refund would free a window's newest tokens, which may be another request's, in the next window. */
export function refundOutcome({ demand, made, mark }: Outcome, claims: readonly Claim[]): Soon<void> {
  const { source, key, cost } = demand;
  const claim = claimOf(demand, claims);
  if (!(source instanceof Gate) && made.degraded) return source.refundShare(key, cost);
  if (!isWindow(claim[0].algorithm)) return refundClaim(claim);
  // Another key's reset must not void it. After this key's own, there is at worst a later entry of the same time.
  if (source instanceof Gate) return source.undo(key, { ...mark!, resets: source.core.signals.resets }, cost);
  return source.giveBack(key, cost, made);
}

function takeLocal(claims: readonly Claim[]): Taking {
  const demands = parseEntries(claims, GATES);
  const marks: Mark[] = [];
  const ruling = takeEach(demands, marks);
  const { decision: made } = ruling;
  return {
    decision: made,
    decider: () => claimOf(ruling.demand, claims),
    count: () => countRuling(demands, ruling),
    refund: () => demands.map((demand, i) => refundOutcome({ demand, made, mark: marks[i] }, claims)),
  };
}

async function takeMixed(claims: readonly Claim[]): Promise<Taking> {
  const outcomes = await takeInOrder(parseEntries(claims, SOURCES));
  const { decision, demand, count } = conclude(outcomes);
  return {
    decision,
    decider: () => claimOf(demand, claims),
    count,
    refund: () => Promise.all(outcomes.map(async (outcome) => refundOutcome(outcome, claims))),
  };
}

export function take(claims: readonly Claim[]): Soon<Taking> {
  return areLocal(claims) ? takeLocal(claims) : takeMixed(claims);
}
