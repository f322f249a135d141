import { sameTerms } from '../algorithms/usage.js';
import { invalid } from '../errors.js';
import type { Decision } from '../limiter/decision.js';
import { type Demand, type Entry, parseEntries, type Sources, stricter } from '../limiter/entries.js';
import { Gate } from '../limiter/gate.js';
import { Limiter } from '../limiter/limiter.js';
import { Quota } from './quota.js';
import type { Teller } from './teller.js';

type Source = Gate | Teller;

const SOURCES: Sources<Source> = {
  of(subject, index) {
    if (subject instanceof Limiter) return subject.gate;
    if (subject instanceof Quota) return subject.teller;
    throw invalid(`entries[${index}][0]`, 'a limiter or a quota', subject);
  },
  idOf: (source) => (source instanceof Gate ? source.core.id : source.handle.node.id + source.handle.name),
  areAlike: (a, b) => (a instanceof Gate ? a.isLike(b as Gate) : sameTerms(a.terms, (b as Teller).terms)),
};

interface Outcome {
  readonly demand: Demand<Source>;
  readonly made: Decision;
  readonly undo?: () => void;
}

/** Nothing for a quota that has the tokens in stock, which is worth no trip. */
async function look(demand: Demand<Source>): Promise<Outcome | undefined> {
  const { source, key, cost } = demand;
  if (!(source instanceof Gate) && source.hasStock(key, cost)) return undefined;
  return { demand, made: await source.peek(key, cost) };
}

async function take(demand: Demand<Source>): Promise<Outcome> {
  const { source, key, cost } = demand;
  if (source instanceof Gate) {
    const mark = source.mark();
    return { demand, made: source.take(key, cost), undo: () => source.undo(key, mark, cost) };
  }
  const made = await source.take(key, cost);
  return { demand, made, undo: () => source.giveBack(key, cost, made) };
}

function isRefusal({ made }: Outcome): boolean {
  return !made.allowed;
}

function callsLeft({ made, demand }: Outcome): number {
  return demand.cost === 0 ? Number.MAX_VALUE : made.remaining / demand.cost;
}

/**
 * Calls that are made together all see the same tokens when they look. So each takes first from the limit with the fewest
 * calls left, and those that it refuses have charged nothing.
 */
async function takeInOrder(demands: readonly Demand<Source>[]): Promise<Outcome[]> {
  const looks = demands.length === 1 ? [] : (await Promise.all(demands.map(look))).filter((each) => each !== undefined);
  if (looks.some(isRefusal)) return looks;
  const tightest = looks.sort((a, b) => callsLeft(a) - callsLeft(b))[0]?.demand ?? demands[0]!;
  const first = await take(tightest);
  if (isRefusal(first)) return [first];
  const rest = await Promise.allSettled(demands.filter((demand) => demand !== tightest).map(take));
  const outcomes = [first, ...rest.flatMap((each) => (each.status === 'fulfilled' ? [each.value] : []))];
  const failure = rest.find((each) => each.status === 'rejected');
  if (failure !== undefined || outcomes.some(isRefusal))
    for (const { made, undo } of outcomes) if (made.allowed) undo!();
  if (failure !== undefined) throw failure.reason;
  return outcomes;
}

/** The `takeAll` of 'tokenwell', for any mix of limiters and quotas. */
export async function takeAll(entries: readonly Entry<Limiter | Quota>[]): Promise<Decision> {
  const demands = parseEntries(entries, SOURCES);
  const outcomes = await takeInOrder(demands);
  outcomes.sort((a, b) => demands.indexOf(a.demand) - demands.indexOf(b.demand));
  const ruling = outcomes.map(({ made }) => made).reduce(stricter);
  for (const { demand, made } of outcomes) {
    if (ruling.allowed || made === ruling) demand.source.count(ruling.allowed, false, made);
  }
  return ruling.allowed ? { ...ruling, degraded: outcomes.some(({ made }) => made.degraded) } : ruling;
}
