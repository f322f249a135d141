import { sameTerms } from '../algorithms/usage.js';
import { invalid } from '../errors.js';
import type { Mark } from '../limiter/cursor.js';
import type { Decision } from '../limiter/decision.js';
import { type Demand, type Entry, parseEntries, type Sources, stricter } from '../limiter/entries.js';
import { Gate } from '../limiter/gate.js';
import { Limiter } from '../limiter/limiter.js';
import { allOf, attempt, type Soon, then } from '../soon.js';
import { Quota } from './quota.js';
import type { Teller } from './teller.js';

type Source = Gate | Teller;

export const SOURCES: Sources<Source> = {
  of(subject, index) {
    if (subject instanceof Limiter) return subject.gate;
    if (subject instanceof Quota) return subject.teller;
    throw invalid(`entries[${index}][0]`, 'a limiter or a quota', subject);
  },
  idOf: (source) => (source instanceof Gate ? source.core.id : source.id),
  areAlike: (a, b) => (a instanceof Gate ? a.isLike(b as Gate) : sameTerms(a.terms, (b as Teller).terms)),
};

export interface Outcome {
  readonly demand: Demand<Source>;
  readonly made: Decision;
  /** For a limiter's take. */
  readonly mark?: Mark | undefined;
}

function look(demand: Demand<Source>): Soon<Outcome> {
  return then(demand.source.peek(demand.key, demand.cost), (made) => ({ demand, made }));
}

/** An admission puts the way to undo it on the list. */
function take(demand: Demand<Source>, undos: (() => void)[]): Soon<Outcome> {
  const { source, key, cost } = demand;
  if (source instanceof Gate) {
    const { made, mark } = source.takeMarked(key, cost);
    if (made.allowed) undos.push(() => source.undo(key, mark, cost));
    return { demand, made, mark };
  }
  return then(source.take(key, cost), (made) => {
    if (made.allowed) undos.push(() => source.giveBack(key, cost, made));
    return { demand, made };
  });
}

/** A quota that has the tokens in stock is worth no trip. */
function needsLook({ source, key, cost }: Demand<Source>): boolean {
  return source instanceof Gate || !source.hasStock(key, cost);
}

function isRefusal({ made }: Outcome): boolean {
  return !made.allowed;
}

function callsLeft({ made, demand }: Outcome): number {
  return demand.cost === 0 ? Number.MAX_VALUE : made.remaining / demand.cost;
}

function takeRest(demands: readonly Demand<Source>[], first: Outcome, undos: (() => void)[]): Soon<Outcome[]> {
  if (isRefusal(first)) return [first];
  const undoAll = (): void => {
    for (const undo of undos) undo();
  };
  const outcomes = attempt(
    () => allOf(demands.map((demand) => (demand === first.demand ? first : take(demand, undos)))),
    (error) => {
      undoAll();
      throw error;
    },
  );
  return then(outcomes, (all) => {
    if (all.some(isRefusal)) undoAll();
    return all;
  });
}

/**
 * Calls that are made together all see the same tokens when they look. So each takes first from the limit with the fewest
 * calls left, and those that it refuses have charged nothing.
 */
export function takeInOrder(demands: readonly Demand<Source>[]): Soon<Outcome[]> {
  return then(demands.length === 1 ? [] : allOf(demands.filter(needsLook).map(look)), (looks: Outcome[]) => {
    if (looks.some(isRefusal)) return looks;
    let tightest = looks[0];
    for (const each of looks) if (callsLeft(each) < callsLeft(tightest!)) tightest = each;
    const undos: (() => void)[] = [];
    return then(take(tightest?.demand ?? demands[0]!, undos), (first) => takeRest(demands, first, undos));
  });
}

/** One decision for the outcomes of a call, the demand that it is about, and the way to count it. */
export function conclude(outcomes: readonly Outcome[]): { decision: Decision; demand: Demand<Source>; count(): void } {
  const ruling = outcomes.reduce((a, b) => (stricter(a.made, b.made) === a.made ? a : b));
  const { allowed } = ruling.made;
  const isDegraded = allowed && outcomes.some(({ made }) => made.degraded);
  return {
    decision: isDegraded ? { ...ruling.made, degraded: true } : ruling.made,
    demand: ruling.demand,
    count() {
      for (const { demand, made } of allowed ? outcomes : [ruling]) demand.source.count(allowed, false, made);
    },
  };
}

/** The `takeAll` of 'tokenwell', for any mix of limiters and quotas. */
export async function takeAll(entries: readonly Entry<Limiter | Quota>[]): Promise<Decision> {
  const { decision, count } = conclude(await takeInOrder(parseEntries(entries, SOURCES)));
  count();
  return decision;
}
