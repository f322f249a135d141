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
  idOf: (source) => (source instanceof Gate ? source.core.id : source.id),
  areAlike: (a, b) => (a instanceof Gate ? a.isLike(b as Gate) : sameTerms(a.terms, (b as Teller).terms)),
};

interface Outcome {
  readonly demand: Demand<Source>;
  readonly made: Decision;
}

/** A promise only where there is a trip to wait for: they would cost most of a decision made from stock. */
type Soon<Value> = Value | Promise<Value>;

function allOf<Value>(values: Soon<Value>[]): Soon<Value[]> {
  return values.some((value) => value instanceof Promise) ? Promise.all(values) : (values as Value[]);
}

function look(demand: Demand<Source>): Soon<Outcome> {
  const made = demand.source.peek(demand.key, demand.cost);
  return made instanceof Promise ? made.then((given) => ({ demand, made: given })) : { demand, made };
}

/** An admission puts the way to undo it on the list. */
function take(demand: Demand<Source>, undos: (() => void)[]): Soon<Outcome> {
  const { source, key, cost } = demand;
  if (source instanceof Gate) {
    const { made, mark } = source.takeMarked(key, cost);
    if (made.allowed) undos.push(() => source.undo(key, mark, cost));
    return { demand, made };
  }
  const note = (made: Decision): Outcome => {
    if (made.allowed) undos.push(() => source.giveBack(key, cost, made));
    return { demand, made };
  };
  const local = source.takeLocally(key, cost);
  return local === undefined ? source.take(key, cost).then(note) : note(local);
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

/**
 * Calls that are made together all see the same tokens when they look. So each takes first from the limit with the fewest
 * calls left, and those that it refuses have charged nothing.
 */
async function takeInOrder(demands: readonly Demand<Source>[]): Promise<Outcome[]> {
  const looks = demands.length === 1 ? [] : await allOf(demands.filter(needsLook).map(look));
  if (looks.some(isRefusal)) return looks;
  let tightest = looks[0];
  for (const each of looks) if (callsLeft(each) < callsLeft(tightest!)) tightest = each;
  const lead = tightest?.demand ?? demands[0]!;
  const undos: (() => void)[] = [];
  const first = await take(lead, undos);
  if (isRefusal(first)) return [first];
  let isAllowed = false;
  try {
    const outcomes = await allOf(demands.map((demand) => (demand === lead ? first : take(demand, undos))));
    isAllowed = !outcomes.some(isRefusal);
    return outcomes;
  } finally {
    if (!isAllowed) for (const undo of undos) undo();
  }
}

/** The `takeAll` of 'tokenwell', for any mix of limiters and quotas. */
export async function takeAll(entries: readonly Entry<Limiter | Quota>[]): Promise<Decision> {
  const demands = parseEntries(entries, SOURCES);
  const outcomes = await takeInOrder(demands);
  const ruling = outcomes.map(({ made }) => made).reduce(stricter);
  for (const { demand, made } of outcomes) {
    if (ruling.allowed || made === ruling) demand.source.count(ruling.allowed, false, made);
  }
  if (ruling.allowed) ruling.degraded = outcomes.some(({ made }) => made.degraded);
  return ruling;
}
