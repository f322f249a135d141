import { type Limit, MAX_TOKENS_PER_SECOND } from '../algorithms/limit.js';
import { type Duration, durationMs } from '../clock/duration.js';
import { monotonicClock } from '../clock/monotonic.js';
import { type Clock, type ClockHandle, isClock } from '../clock/reader.js';
import { invalid, show } from '../errors.js';
import { checkTokens } from './arguments.js';

export interface LimiterOptions {
  /** Tokens per `per`. Fractions are fine, and 0 means no refill. */
  rate: number;
  /** Default `'1s'`. */
  per?: Duration | undefined;
  /** Whole tokens that a full bucket holds. 0 refuses everything. */
  burst: number;
  algorithm?: 'token-bucket' | undefined;
  /** Shown in decisions. Default `'default'`. */
  name?: string | undefined;
  /** How many keys are sure of a bucket that is not full. Memory follows use, not this number. Default 3 million. */
  maxKeys?: number | undefined;
  /** Past `maxKeys`: forget a bucket that is at least half full if there is one (the default), or always refuse. */
  whenFull?: 'evict' | 'refuse' | undefined;
  clock?: Clock | undefined;
}

/** What is left out stays as it is. */
export interface LimitUpdate {
  rate?: number | undefined;
  per?: Duration | undefined;
  burst?: number | undefined;
}

export interface Settings {
  readonly limit: Limit;
  readonly name: string;
  readonly maxKeys: number;
  readonly evicts: boolean;
  readonly clock: ClockHandle;
}

const DEFAULT_MAX_KEYS = 3_000_000;
const MOST_KEYS = 30_000_000;
const MAX_NAME_LENGTH = 256;

export const LIMIT_OPTIONS = ['rate', 'per', 'burst'];
export const LIMITER_OPTIONS = [...LIMIT_OPTIONS, 'algorithm', 'name', 'maxKeys', 'whenFull', 'clock'];

export function checkNames(options: unknown, known: readonly string[]): void {
  if (typeof options !== 'object' || options === null || Array.isArray(options)) {
    throw invalid('options', 'an object', options);
  }
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown !== undefined)
    throw new TypeError(`Unknown option ${show(unknown)}. The options are ${known.join(', ')}`);
}

export function checkClock(clock: unknown): void {
  if (!isClock(clock)) throw invalid('clock', 'the result of manualClock(), cachedClock() or monotonicClock()', clock);
}

export function parseOptions(options: LimiterOptions): Settings {
  const algorithm: unknown = options?.algorithm;
  if (algorithm !== undefined && algorithm !== 'token-bucket')
    throw invalid('algorithm', "'token-bucket'", algorithm, 'string');
  checkNames(options, LIMITER_OPTIONS);
  const { rate, per = '1s', burst, name = 'default', maxKeys = DEFAULT_MAX_KEYS, whenFull = 'evict' } = options;
  const { clock = monotonicClock() } = options;
  if (rate === undefined) throw new TypeError('rate is required: the tokens that a bucket regains in each `per`');
  if (burst === undefined) {
    throw new TypeError(
      'burst is required: the tokens that a full bucket holds. It has no default because a bucket admits burst + rate ' +
        'in its first period. "At most N in a period" is the job of a window, such as a sliding window or a fixed window',
    );
  }
  if (typeof name !== 'string' || name === '' || name.length > MAX_NAME_LENGTH) {
    throw invalid('name', `text of 1 to ${MAX_NAME_LENGTH} characters`, name, 'string');
  }
  if (!Number.isInteger(maxKeys) || maxKeys < 1 || maxKeys > MOST_KEYS) {
    throw invalid('maxKeys', `a whole number from 1 to ${MOST_KEYS}`, maxKeys, 'number');
  }
  if (whenFull !== 'evict' && whenFull !== 'refuse')
    throw invalid('whenFull', "'evict' or 'refuse'", whenFull, 'string');
  checkClock(clock);
  return { limit: parseLimit(rate, per, burst), name, maxKeys, evicts: whenFull === 'evict', clock };
}

/** Returns the function that applies the update to a limit. */
export function parseUpdate(update: LimitUpdate): (limit: Limit) => Limit {
  checkNames(update, LIMIT_OPTIONS);
  const given = { rate: update.rate, per: update.per, burst: update.burst };
  return (limit) => {
    const { rate = limit.rate, per = limit.perMs, burst = limit.burst } = given;
    return parseLimit(rate, per, burst);
  };
}

export function parseLimit(rate: number, per: Duration, burst: number): Limit {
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
