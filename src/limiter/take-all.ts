import { invalid } from '../errors.js';
import { Slot } from '../table/lookup.js';
import type { Mark } from './cursor.js';
import type { Decision } from './decision.js';
import { type Demand, type Entry, parseEntries, type Sources, withStricter } from './entries.js';
import type { Gate } from './gate.js';
import { Limiter } from './limiter.js';

export const GATES: Sources<Gate> = {
  of(subject, index) {
    if (subject instanceof Limiter) return subject.gate;
    if (typeof Object(subject).allowLocal !== 'function') throw invalid(`entries[${index}][0]`, 'a limiter', subject);
    throw new TypeError(
      `entries[${index}][0] is a quota. Only the takeAll of 'tokenwell/fleet', and a quota's own wait, take those`,
    );
  },
  idOf: (gate) => gate.core.id,
  areAlike: (a, b) => a.isLike(b),
};

/** A decision, and the demand that it is about. */
export interface Ruling {
  readonly decision: Decision;
  readonly demand: Demand<Gate>;
}

function joined(first: Ruling | undefined, second: Ruling): Ruling {
  return first === undefined ? second : withStricter(first, second);
}

function peek(demand: Demand<Gate>): Ruling {
  return { decision: demand.source.peek(demand.key, demand.cost), demand };
}

export function peekEach(demands: readonly Demand<Gate>[]): Ruling {
  return demands.map(peek).reduce(joined);
}

/** Whether a glance shows that the tokens are there, which spares a reading of the clock. False proves nothing. */
function isAtHand({ source, key, cost }: Demand<Gate>): boolean {
  const { lookup, bucketWay } = source.core;
  if (bucketWay === undefined || source.plan !== undefined) return false;
  return lookup.find(key) !== Slot.UNKNOWN && bucketWay.holdsUnread(cost);
}

/** Of all but the first, which needs no look: if it refuses, nothing has been taken yet. */
function refusalOfRest(demands: readonly Demand<Gate>[]): Ruling | undefined {
  let ruling: Ruling | undefined;
  for (let i = 1; i < demands.length; i++) if (!isAtHand(demands[i]!)) ruling = joined(ruling, peek(demands[i]!));
  return ruling?.decision.allowed ? undefined : ruling;
}

/** Takes from each demand from `index` on. If one refuses, those before it get back what has not refilled. */
function takeFrom(
  demands: readonly Demand<Gate>[],
  index: number,
  take: (demand: Demand<Gate>) => boolean,
  marks: Mark[] | undefined,
): boolean {
  if (index === demands.length) return true;
  const demand = demands[index]!;
  // The last never has to go back.
  if (index === demands.length - 1 && marks === undefined) return take(demand);
  const { source, key, cost } = demand;
  const { resets } = source.core.signals;
  if (!take(demand)) return false;
  const mark = source.mark(resets);
  if (marks !== undefined) marks[index] = mark;
  if (takeFrom(demands, index + 1, take, marks)) return true;
  source.undo(key, mark, cost);
  return false;
}

/**
 * Takes from all or from none, and counts nothing. It looks before it takes, so that only a race leaves anything to give
 * back. After an admission, `marks` has one for each demand.
 */
export function takeEach(demands: readonly Demand<Gate>[], marks?: Mark[]): Ruling {
  for (;;) {
    const refusal = refusalOfRest(demands);
    if (refusal !== undefined) return joined(peek(demands[0]!), refusal);
    let ruling!: Ruling;
    const take = (demand: Demand<Gate>): boolean => {
      ruling = joined(ruling, { decision: demand.source.take(demand.key, demand.cost), demand });
      return ruling.decision.allowed;
    };
    if (takeFrom(demands, 0, take, marks) || ruling.demand === demands[0]) return ruling;
    // Two new keys may each find room that only one can have.
    if (ruling.decision.reason === 'capacity') return ruling;
  }
}

function spend({ source, key, cost }: Demand<Gate>): boolean {
  return source.spend(key, cost) >= 0;
}

/** One try of `takeEach`, with no decision. After a lost race it is false, though the tokens may be there. */
export function tryEach(demands: readonly Demand<Gate>[]): boolean {
  return refusalOfRest(demands) === undefined && takeFrom(demands, 0, spend, undefined);
}

export function countAdmission(demands: readonly Demand<Gate>[], wasDelayed: boolean): void {
  for (const { source } of demands) source.count(true, wasDelayed);
}

export function countRuling(demands: readonly Demand<Gate>[], { decision, demand }: Ruling): void {
  if (decision.allowed) countAdmission(demands, false);
  else demand.source.count(false);
}

/** One decision for several limits: the longest retry if any refuses, and then nothing is charged; else the fewest remaining. */
export function takeAll(entries: readonly Entry[]): Decision {
  const demands = parseEntries(entries, GATES);
  const ruling = takeEach(demands);
  countRuling(demands, ruling);
  return ruling.decision;
}
