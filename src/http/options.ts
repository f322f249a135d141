import type { Duration } from '../clock/duration.js';
import { invalid } from '../errors.js';
import { checkNames } from '../limiter/arguments.js';
import type { Decision } from '../limiter/decision.js';
import { ADDRESS_OPTIONS, type AddressOptions } from './client.js';
import type { HeaderStyle } from './fields.js';
import type { RequestKey } from './keys.js';
import { isSubject, type Subject } from './subject.js';

/** `Args` are those of the framework's handlers. */
export type PerRequest<Args extends unknown[], Value> = (...args: Args) => Value | PromiseLike<Value>;

export interface LimitOptions<Args extends unknown[]> {
  /** A limiter or a quota, or a function that picks one for each request. */
  limiter: Subject | PerRequest<Args, Subject>;
  /** Whose bucket pays. Default: the client's address. With `false`, all share the common bucket. */
  key?: PerRequest<Args, RequestKey | readonly string[]> | false | undefined;
  /** Default 1. */
  cost?: number | PerRequest<Args, number> | undefined;
  /** A request for which this is true is neither charged nor refused. */
  skip?: PerRequest<Args, unknown> | undefined;
}

export interface GuardOptions<Args extends unknown[], Refusal = unknown>
  extends Omit<LimitOptions<Args>, 'limiter'>,
    AddressOptions {
  limiter?: LimitOptions<Args>['limiter'] | undefined;
  /** In place of `limiter`: a request must pass all of these, and a refusal charges none. */
  limits?: readonly (Subject | LimitOptions<Args>)[] | undefined;
  /** Which requests keep their charge. The others are refunded once they are answered. Default `'all'`. */
  count?: 'all' | 'failures' | 'successes' | undefined;
  /** For `count`. Default: a status of 400 or more. */
  isFailure?: PerRequest<Args, unknown> | undefined;
  /** Holds a request for up to this long, if its tokens will be there by then. */
  delay?: Duration | undefined;
  /** Decides and counts, but refuses nothing and sends no headers. */
  shadow?: boolean | undefined;
  /** Default `'ietf'`: `RateLimit` and `RateLimit-Policy`. A refusal always has its `Retry-After`. */
  headers?: HeaderStyle | readonly HeaderStyle[] | false | undefined;
  /** Answers a refused request, whose status and headers are set already. */
  refuse?: PerRequest<[...Args, decision: Decision], Refusal> | undefined;
}

export const LIMIT_OPTIONS = ['limiter', 'key', 'cost', 'skip'];
export const GUARD_OPTIONS = [
  ...LIMIT_OPTIONS,
  ...ADDRESS_OPTIONS,
  ...['limits', 'count', 'isFailure', 'delay', 'shadow', 'headers', 'refuse'],
];

/** With a hint for the usual slips, in which the options are a limiter, a request or an application. */
export function checkOptions(options: unknown, more: readonly string[] = []): void {
  if (isSubject(options)) throw new TypeError('options is a limiter or a quota. Pass it as { limiter }');
  if (['method', 'req', 'register'].some((name) => name in Object(options)))
    throw new TypeError(
      "Call rateLimit({ limiter }) to make the middleware. Fastify registers that of 'tokenwell/fastify'",
    );
  checkNames(options, [...GUARD_OPTIONS, ...more]);
}

export function checkFunction(argument: string, value: unknown, expected = 'a function'): void {
  if (value !== undefined && typeof value !== 'function') throw invalid(argument, expected, value);
}

export function checkBoolean(argument: string, value: unknown): void {
  if (typeof value !== 'boolean') throw invalid(argument, 'true or false', value);
}

export function checkChoice(argument: string, value: unknown, choices: readonly unknown[]): void {
  if (!choices.includes(value)) throw invalid(argument, `one of '${choices.join("', '")}'`, value, 'string');
}
