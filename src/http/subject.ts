// A limiter and a quota, where a request treats them alike.

import type { Limit } from '../algorithms/limit.js';
import { invalid } from '../errors.js';
import { Quota } from '../fleet/quota.js';
import type { Key } from '../limiter/arguments.js';
import type { Decision } from '../limiter/decision.js';
import { Limiter } from '../limiter/limiter.js';
import type { Soon } from '../soon.js';

export type Subject = Limiter | Quota;

/** What one request asks of one limit. */
export type Toll = readonly [subject: Subject, key: Key, cost: number];

export function isSubject(value: unknown): value is Subject {
  return value instanceof Limiter || value instanceof Quota;
}

export function checkSubject(argument: string, value: unknown, expected = 'a limiter or a quota'): Subject {
  if (isSubject(value)) return value;
  throw invalid(argument, expected, value);
}

/** The same object for as long as the limit stays as it is. */
export function limitOf(subject: Subject): Limit {
  return subject instanceof Limiter ? subject.gate.limit : subject.teller.limit;
}

export function takeOne(toll: Toll): Soon<Decision> {
  const subject = toll[0];
  return subject instanceof Limiter ? subject.take(toll[1], toll[2]) : subject.takeSoon(toll[1], toll[2]);
}
