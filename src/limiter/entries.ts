// What `takeAll` and `waitAll` are asked for.

import { invalid } from '../errors.js';
import { checkKey, checkTokens, type Key } from './arguments.js';
import type { Decision } from './decision.js';
import type { Limiter } from './limiter.js';

export type Entry<Subject = Limiter> = readonly [subject: Subject, key?: Key, cost?: number | undefined];

export interface Demand<Source> {
  readonly source: Source;
  /** Of the memory that the source's keys are in. */
  readonly id: string;
  readonly key: Key;
  cost: number;
}

export interface Sources<Source> {
  /** Throws if the value is not one. */
  of(subject: unknown, index: number): Source;
  idOf(source: Source): string;
  areAlike(a: Source, b: Source): boolean;
}

export const MOST_ENTRIES = 100;

/** Entries for the same key of the same limit become one. */
export function parseEntries<Source>(entries: readonly Entry<unknown>[], sources: Sources<Source>): Demand<Source>[] {
  if (!Array.isArray(entries)) throw invalid('entries', 'an array of [limiter, key, cost]', entries);
  if (entries.length === 0 || entries.length > MOST_ENTRIES)
    throw new RangeError(`entries must have 1 to ${MOST_ENTRIES} limits, but has ${entries.length}`);
  // An empty array would grow to 17 places at its first push.
  const demands = new Array<Demand<Source>>(entries.length);
  let count = 0;
  for (let i = 0; i < entries.length; i++) {
    const entry = entries[i];
    if (!Array.isArray(entry) || entry.length > 3) throw invalid(`entries[${i}]`, '[limiter, key, cost]', entry);
    const key: unknown = entry[1];
    const cost: unknown = entry[2] === undefined ? 1 : entry[2];
    const source = sources.of(entry[0], i);
    checkKey(key);
    checkTokens('cost', cost);
    const id = sources.idOf(source);
    let same: Demand<Source> | undefined;
    for (let j = 0; j < count; j++) if (demands[j]!.key === key && demands[j]!.id === id) same = demands[j];
    if (same === undefined) demands[count++] = { source, id, key, cost };
    else if (sources.areAlike(same.source, source)) same.cost += cost;
    else
      throw new TypeError(
        `entries[${i}] has an earlier entry's key under another plan. A key is on one plan at a time`,
      );
  }
  return count === demands.length ? demands : demands.slice(0, count);
}

/** The decision that speaks for both: a refusal, and of two the longer; otherwise the one with fewer remaining. */
export function stricter(a: Decision, b: Decision): Decision {
  if (a.allowed !== b.allowed) return a.allowed ? b : a;
  return (a.allowed ? b.remaining < a.remaining : b.retryAfterMs > a.retryAfterMs) ? b : a;
}

/** Of two that each carry a decision, the one whose decision is `stricter`. */
export function withStricter<Carrier extends { readonly decision: Decision }>(a: Carrier, b: Carrier): Carrier {
  return stricter(a.decision, b.decision) === a.decision ? a : b;
}
