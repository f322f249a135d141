import { ALGORITHMS } from '../../native-layout/control.js';
import {
  type Algorithm,
  type BucketAlgorithm,
  isWindow,
  type Limit,
  type WindowAlgorithm,
} from '../algorithms/limit.js';
import { type Duration, durationMs } from '../clock/duration.js';
import { monotonicClock } from '../clock/monotonic.js';
import { type Clock, type ClockHandle, isClock } from '../clock/reader.js';
import { invalid } from '../errors.js';
import { checkNames, checkWhole } from './arguments.js';
import { type BucketLimit, LIMIT_OPTIONS, parseLimit, refuseOptions, type WindowLimit } from './limits.js';

/** `per` defaults to `'1s'`. */
export type AlgorithmOptions =
  (BucketLimit & { algorithm?: BucketAlgorithm | undefined }) | (WindowLimit & { algorithm: WindowAlgorithm });

export interface CommonOptions {
  /** Shown in decisions. Default `'default'`. */
  name?: string | undefined;
  /** How many keys are sure of a bucket that is not full. Memory follows use, not this number. Default 3 million. */
  maxKeys?: number | undefined;
  /** Past `maxKeys`: forget a bucket that is at least half full if there is one (the default), or always refuse. */
  whenFull?: 'evict' | 'refuse' | undefined;
  /** How many calls may wait in one thread. Default 500,000. */
  maxWaiters?: number | undefined;
}

export interface StartOptions {
  /** For a token bucket: the tokens that every key has when the limiter is made. Default: the burst. */
  initial?: number | undefined;
  /** For a bucket: how long the rate takes to rise to its full value, from when the limiter is made. */
  warmUp?: Duration | undefined;
  /** The share of the rate at which a warm-up starts, from 0 to 1. Default 0.1. */
  warmUpFrom?: number | undefined;
}

export type LimiterOptions = AlgorithmOptions & CommonOptions & StartOptions & { clock?: Clock | undefined };

export interface Start {
  /** Infinity if buckets start full. */
  readonly initial: number;
  readonly warmUpMs: number;
  readonly warmUpFrom: number;
}

export interface Settings {
  readonly algorithm: Algorithm;
  readonly limit: Limit;
  readonly name: string;
  readonly maxKeys: number;
  readonly evicts: boolean;
  readonly maxWaiters: number;
  readonly start: Start;
  readonly clock: ClockHandle;
}

const DEFAULT_MAX_KEYS = 3_000_000;
const MOST_KEYS = 30_000_000;
const DEFAULT_MAX_WAITERS = 500_000;
const MOST_WAITERS = 10_000_000;
const MAX_NAME_LENGTH = 256;

export const COMMON_OPTIONS = [...LIMIT_OPTIONS, 'algorithm', 'name', 'maxKeys', 'whenFull', 'maxWaiters'];
export const START_OPTIONS = ['initial', 'warmUp', 'warmUpFrom'];

export function checkClock(clock: unknown): void {
  if (!isClock(clock)) throw invalid('clock', 'the result of manualClock(), cachedClock() or monotonicClock()', clock);
}

function parseStart(algorithm: Algorithm, options: StartOptions, burst: number): Start {
  if (isWindow(algorithm)) refuseOptions(algorithm, options, START_OPTIONS, 'only a bucket fills at a rate');
  if (algorithm === 'leaky-bucket') refuseOptions(algorithm, options, ['initial'], 'it saves up no tokens');
  const { initial, warmUp = 0, warmUpFrom = 0.1 } = options;
  if (initial !== undefined) checkWhole('initial', initial, 0, burst);
  if (options.warmUpFrom !== undefined && options.warmUp === undefined)
    throw new TypeError('warmUpFrom needs warmUp: how long the rate takes to rise');
  if (typeof warmUpFrom !== 'number' || !(warmUpFrom >= 0 && warmUpFrom <= 1))
    throw invalid('warmUpFrom', 'a share of the rate, from 0 to 1', warmUpFrom, 'number');
  return { initial: initial ?? Number.POSITIVE_INFINITY, warmUpMs: durationMs('warmUp', warmUp), warmUpFrom };
}

export function parseOptions(options: LimiterOptions): Settings {
  checkNames(options, [...COMMON_OPTIONS, ...START_OPTIONS, 'clock']);
  const { algorithm = 'token-bucket', name = 'default', maxKeys = DEFAULT_MAX_KEYS, whenFull = 'evict' } = options;
  const { maxWaiters = DEFAULT_MAX_WAITERS, clock = monotonicClock() } = options;
  if (!ALGORITHMS.includes(algorithm))
    throw invalid('algorithm', `one of '${ALGORITHMS.join("', '")}'`, algorithm, 'string');
  const limit = parseLimit(algorithm, options, 1000);
  if (typeof name !== 'string' || name === '' || name.length > MAX_NAME_LENGTH) {
    throw invalid('name', `text of 1 to ${MAX_NAME_LENGTH} characters`, name, 'string');
  }
  checkWhole('maxKeys', maxKeys, 1, MOST_KEYS);
  checkWhole('maxWaiters', maxWaiters, 0, MOST_WAITERS);
  if (whenFull !== 'evict' && whenFull !== 'refuse')
    throw invalid('whenFull', "'evict' or 'refuse'", whenFull, 'string');
  checkClock(clock);
  const start = parseStart(algorithm, options, limit.burst);
  return { algorithm, limit, name, maxKeys, evicts: whenFull === 'evict', maxWaiters, start, clock };
}
