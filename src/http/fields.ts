// The response fields that tell a client of its limits.

import { isWindow, type Limit } from '../algorithms/limit.js';
import { invalid } from '../errors.js';
import type { Decision } from '../limiter/decision.js';
import { limitOf, type Subject, type Toll } from './subject.js';

export const STYLES = ['ietf', 'ietf-draft-6', 'x-ratelimit', 'x-ratelimit-seconds'] as const;
export type HeaderStyle = (typeof STYLES)[number];

/** A framework's way to a response's fields. Names are in lower case. */
export interface FieldAccess<Res> {
  getField(response: Res, name: string): unknown;
  setField(response: Res, name: string, value: string): void;
  removeField(response: Res, name: string): void;
}

/** `tolls` has one for each name. `isStacked` says that an earlier middleware may have written the same fields. */
export type FieldWriter<Res> = (response: Res, decision: Decision, tolls: readonly Toll[], isStacked: boolean) => void;

/** The most that a structured field's integer holds. */
const MOST = 999_999_999_999_999;

function whole(value: number): number {
  return Math.min(value, MOST);
}

/** Undefined for never. */
function wholeSeconds(ms: number): number | undefined {
  return ms === Number.POSITIVE_INFINITY ? undefined : whole(Math.ceil(ms / 1000));
}

/** Undefined if no wait would help. */
export function retryAfterSeconds({ retryAfterMs }: Decision): number | undefined {
  return wholeSeconds(Math.max(retryAfterMs, 1));
}

/** A refusal's must not end after its `Retry-After`. */
function resetSeconds(decision: Decision): number | undefined {
  return decision.allowed ? wholeSeconds(decision.resetMs) : retryAfterSeconds(decision);
}

/** A structured field's string holds only printable ASCII, which it escapes as JSON does. */
function quoted(name: string): string {
  return JSON.stringify(/^[ -~]*$/.test(name) ? name : encodeURIComponent(name.toWellFormed()));
}

/** The parts that stay the same from one request to the next. */
interface Policy {
  /** A `RateLimit` item, up to the value of `r`. */
  readonly start: string;
  readonly item: string;
}

const policies = new WeakMap<Limit, Policy>();

function policyOf(subject: Subject): Policy {
  const limit = limitOf(subject);
  let policy = policies.get(limit);
  if (policy === undefined) {
    const { rate, perMs, burst } = limit;
    const name = quoted(subject.name);
    // A bucket passes its burst in the time that it takes to fill, again and again.
    const fillMs = rate > 0 ? (burst * perMs) / rate : Number.POSITIVE_INFINITY;
    const seconds = wholeSeconds(Math.max(1, isWindow(subject.algorithm) ? perMs : fillMs));
    policy = { start: `${name};r=`, item: `${name};q=${whole(burst)}${seconds === undefined ? '' : `;w=${seconds}`}` };
    policies.set(limit, policy);
  }
  return policy;
}

function hasNamesakes(tolls: readonly Toll[]): boolean {
  for (let i = 1; i < tolls.length; i++) {
    for (let j = 0; j < i; j++) if (tolls[i]![0].name === tolls[j]![0].name) return true;
  }
  return false;
}

/** A client knows a policy only by its name. So of limits that share one, it hears of that which decided, or the first. */
export function oneForEachName(tolls: readonly Toll[], result: { decider(): Toll }): readonly Toll[] {
  if (!hasNamesakes(tolls)) return tolls;
  const decider = result.decider();
  const shown: Toll[] = [];
  for (const toll of tolls) {
    const { name } = toll[0];
    if (!shown.some((other) => other[0].name === name)) shown.push(name === decider[0].name ? decider : toll);
  }
  return shown;
}

function ietfWriter<Res>(access: FieldAccess<Res>): FieldWriter<Res> {
  const append = (response: Res, name: string, value: string, isStacked: boolean): void => {
    const earlier = isStacked ? access.getField(response, name) : undefined;
    access.setField(response, name, earlier ? `${earlier}, ${value}` : value);
  };
  return (response, decision, tolls, isStacked) => {
    let { start, item: items } = policyOf(tolls[0]![0]);
    for (let i = 1; i < tolls.length; i++) {
      const policy = policyOf(tolls[i]![0]);
      if (tolls[i]![0].name === decision.name) start = policy.start;
      items += `, ${policy.item}`;
    }
    const seconds = resetSeconds(decision);
    const state = start + whole(decision.remaining);
    append(response, 'ratelimit', seconds === undefined ? state : `${state};t=${seconds}`, isStacked);
    append(response, 'ratelimit-policy', items, isStacked);
  };
}

/** Three fields, with room for one limit only: the stricter. */
function trioWriter<Res>(access: FieldAccess<Res>, prefix: string, isUnixTime: boolean): FieldWriter<Res> {
  const [limit, remaining, reset] = [`${prefix}-limit`, `${prefix}-remaining`, `${prefix}-reset`];
  return (response, decision, _, isStacked) => {
    const earlier = isStacked && decision.allowed ? access.getField(response, remaining) : undefined;
    if (earlier && Number(earlier) < decision.remaining) return;
    access.setField(response, limit, `${decision.limit}`);
    access.setField(response, remaining, `${decision.remaining}`);
    const ms = decision.allowed ? decision.resetMs : decision.retryAfterMs;
    const seconds = wholeSeconds(isUnixTime ? Date.now() + ms : ms);
    if (seconds !== undefined) access.setField(response, reset, `${seconds}`);
    else if (isStacked) access.removeField(response, reset);
  };
}

export function parseStyles(headers: unknown): HeaderStyle[] {
  const styles = new Set((headers === false ? [] : [headers].flat()) as HeaderStyle[]);
  if (styles.has('x-ratelimit') && styles.has('x-ratelimit-seconds'))
    throw new RangeError("headers has both 'x-ratelimit' and 'x-ratelimit-seconds', which write the same fields");
  for (const style of styles) {
    if (!STYLES.includes(style))
      throw invalid('headers', `false, or one or a list of '${STYLES.join("', '")}'`, style, 'string');
  }
  return [...styles];
}

export function fieldWriters<Res>(headers: unknown, access: FieldAccess<Res>): FieldWriter<Res>[] {
  return parseStyles(headers).map((style) => {
    if (style === 'ietf') return ietfWriter(access);
    return trioWriter(access, style === 'ietf-draft-6' ? 'ratelimit' : 'x-ratelimit', style === 'x-ratelimit');
  });
}
