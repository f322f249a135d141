// Limits as callers write them, for each algorithm.

import { type Algorithm, isWindow, type Limit, MAX_TOKENS_PER_SECOND } from '../algorithms/limit.js';
import { LONGEST_LOG } from '../algorithms/tally.js';
import { type Duration, durationMs } from '../clock/duration.js';
import { invalid } from '../errors.js';
import { checkNames, checkTokens, checkWhole } from './arguments.js';

export interface BucketLimit {
  /** Tokens per `per`. Fractions are fine, and 0 means no refill. */
  rate: number;
  per?: Duration | undefined;
  /** Whole tokens that a full bucket holds. 0 refuses everything. */
  burst: number;
  limit?: undefined;
}

export interface WindowLimit {
  /** The most tokens in one `per`. 0 refuses everything. */
  limit: number;
  per?: Duration | undefined;
  rate?: undefined;
  burst?: undefined;
}

/** One customer's limit. `per` defaults to that of the limiter or quota. */
export type PlanOptions = BucketLimit | WindowLimit;

/** What is left out stays as it is. */
export interface LimitUpdate {
  rate?: number | undefined;
  per?: Duration | undefined;
  burst?: number | undefined;
  limit?: number | undefined;
}

export const LIMIT_OPTIONS = ['rate', 'per', 'burst', 'limit'];

const LARGEST_WINDOW_LIMIT = 1e15;
const LONGEST_WINDOW_MS = 100 * 365.25 * 86_400_000;

export function refuseOptions(subject: string, options: object, names: readonly string[], why: string): void {
  const given = names.find((name) => Reflect.get(options, name) !== undefined);
  if (given !== undefined) throw new TypeError(`${given} is not an option of a ${subject}: ${why}`);
}

function refuseOthers(algorithm: Algorithm, options: LimitUpdate): void {
  if (isWindow(algorithm)) refuseOptions(algorithm, options, ['rate', 'burst'], 'it takes limit and per');
  else
    refuseOptions(
      algorithm,
      options,
      ['limit'],
      'it takes rate, per and burst. For a limit, choose a window as the algorithm',
    );
}

function bucketLimit(algorithm: Algorithm, rate: number | undefined, per: Duration, burst: number | undefined): Limit {
  if (rate === undefined) throw new TypeError('rate is required: the tokens that a bucket regains in each `per`');
  if (burst === undefined && algorithm === 'leaky-bucket')
    throw new TypeError('burst is required: the tokens that may queue in a leaky bucket, counting those that drain');
  if (burst === undefined) {
    throw new TypeError(
      'burst is required: the tokens that a full bucket holds. It has no default because a bucket admits burst + rate ' +
        'in its first period. "At most N in a period" is the job of a window: pass a limit, with algorithm: \'sliding-log\', ' +
        "'sliding-window' or 'fixed-window'",
    );
  }
  if (!Number.isFinite(rate) || rate < 0) throw invalid('rate', 'a finite number, 0 or more', rate, 'number');
  const perMs = durationMs('per', per);
  if (perMs === 0) throw new RangeError('per must be longer than 0');
  if (rate / perMs > MAX_TOKENS_PER_SECOND / 1000) {
    throw new RangeError(`rate must be at most 10^12 per second, but got ${rate} per ${perMs} ms`);
  }
  checkTokens('burst', burst);
  // Adding 0 turns -0 into 0.
  return { rate: rate + 0, perMs, burst: burst + 0 };
}

/** The largest `limit` of a window. */
export function largestLimit(algorithm: Algorithm): number {
  return algorithm === 'sliding-log' ? LONGEST_LOG : LARGEST_WINDOW_LIMIT;
}

function windowLimit(algorithm: Algorithm, limit: number | undefined, per: Duration): Limit {
  if (limit === undefined) throw new TypeError('limit is required: the most tokens that a window admits in one `per`');
  checkWhole('limit', limit, 0, largestLimit(algorithm), ` for a ${algorithm}`);
  const perMs = durationMs('per', per);
  if (!Number.isInteger(perMs) || perMs < 1 || perMs > LONGEST_WINDOW_MS)
    throw new RangeError(`per must be a whole number of ms, from 1 ms to 100 years, for a window, but got ${perMs} ms`);
  return { rate: limit + 0, perMs, burst: limit + 0 };
}

/** A whole limit, of which only `per` may be left out. */
export function parseLimit(algorithm: Algorithm, options: LimitUpdate, defaultPerMs: number): Limit {
  refuseOthers(algorithm, options);
  const { rate, per = defaultPerMs, burst, limit } = options;
  return isWindow(algorithm) ? windowLimit(algorithm, limit, per) : bucketLimit(algorithm, rate, per, burst);
}

/** Returns the function that applies the update to a limit. */
export function parseUpdate(algorithm: Algorithm, update: LimitUpdate): (limit: Limit) => Limit {
  checkNames(update, LIMIT_OPTIONS);
  const given = { rate: update.rate, per: update.per, burst: update.burst, limit: update.limit };
  refuseOthers(algorithm, given);
  return (old) => {
    const { rate = old.rate, per = old.perMs, burst = old.burst, limit = old.burst } = given;
    return isWindow(algorithm) ? windowLimit(algorithm, limit, per) : bucketLimit(algorithm, rate, per, burst);
  };
}
