import { invalid } from '../errors.js';
import type { Mark } from './cursor.js';
import type { Decision } from './decision.js';
import { type Demand, type Entry, parseEntries, type Sources, stricter } from './entries.js';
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

function joined(ruling: Ruling | undefined, demand: Demand<Gate>, decision: Decision): Ruling {
  return ruling !== undefined && stricter(ruling.decision, decision) !== decision ? ruling : { decision, demand };
}

function peekFrom(demands: readonly Demand<Gate>[], from: number): Ruling | undefined {
  let ruling: Ruling | undefined;
  for (let i = from; i < demands.length; i++) {
    const demand = demands[i]!;
    ruling = joined(ruling, demand, demand.source.peek(demand.key, demand.cost));
  }
  return ruling;
}

export function peekEach(demands: readonly Demand<Gate>[]): Ruling {
  return peekFrom(demands, 0)!;
}

/**
 * Takes from all or from none, and counts nothing. It looks at all but the first before it takes, so that only a race
 * leaves anything to give back. After an admission, `marks` has one for each demand.
 */
export function takeEach(demands: readonly Demand<Gate>[], marks: Mark[] = []): Ruling {
  for (;;) {
    const look = peekFrom(demands, 1);
    if (look !== undefined && !look.decision.allowed) {
      const again = peekEach(demands);
      if (!again.decision.allowed) return again;
    }
    let ruling: Ruling | undefined;
    for (const demand of demands) {
      const { made, mark } = demand.source.takeMarked(demand.key, demand.cost);
      ruling = joined(ruling, demand, made);
      if (!made.allowed) break;
      marks.push(mark);
    }
    if (ruling!.decision.allowed || marks.length === 0) return ruling!;
    for (const [i, mark] of marks.splice(0).entries()) demands[i]!.source.undo(demands[i]!.key, mark, demands[i]!.cost);
    // Two new keys may each find room that only one can have.
    if (ruling!.decision.reason === 'capacity') return ruling!;
  }
}

export function countRuling(demands: readonly Demand<Gate>[], { decision, demand }: Ruling): void {
  if (decision.allowed) for (const { source } of demands) source.count(true);
  else demand.source.count(false);
}

/** One decision for several limits: the longest retry if any refuses, and then nothing is charged; else the fewest remaining. */
export function takeAll(entries: readonly Entry[]): Decision {
  const demands = parseEntries(entries, GATES);
  const ruling = takeEach(demands);
  countRuling(demands, ruling);
  return ruling.decision;
}
