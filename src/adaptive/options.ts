import { isWindow, MAX_TOKENS_PER_SECOND } from '../algorithms/limit.js';
import { type Duration, durationMs } from '../clock/duration.js';
import { invalid } from '../errors.js';
import { checkNames, checkWhole } from '../limiter/arguments.js';
import { largestLimit } from '../limiter/limits.js';
import type { ErrorRuleSettings } from './error-rule.js';
import type { Bounds } from './law.js';
import type { PidSettings } from './pid.js';
import type { Target } from './target.js';

export interface ControllerOptions {
  /** The lowest rate, above 0, in the target's `per`. */
  min: number;
  /** The highest rate. */
  max: number;
  /** How often it looks at the reports. */
  interval?: Duration | undefined;
  /** With fewer reports than this, it waits for more. Default 20. */
  minSamples?: number | undefined;
  /** Raise the rate only while demand presses on it (the default), or whenever the backend is well. */
  raise?: 'on-demand' | 'always' | undefined;
}

export interface LatencyControllerOptions extends ControllerOptions {
  /** The mean latency to hold. */
  latency: Duration;
  /** A failure counts as at least this slow. Default: 5 times `latency`. */
  failureLatency?: Duration | undefined;
  /** The gains, which have no unit. Defaults 0.4, 0.06 and 0. */
  kp?: number | undefined;
  ki?: number | undefined;
  kd?: number | undefined;
}

export interface ErrorControllerOptions extends ControllerOptions {
  /** The share of failures that is too many. Default 0.05. */
  threshold?: number | undefined;
  /** How long it must be exceeded before each cut. Default `'3m'`. */
  after?: Duration | undefined;
  /** The share of the rate that a cut takes. Default 0.2. */
  decrease?: number | undefined;
  /** The share of the rate that a step of recovery adds. Default 0.01. */
  increase?: number | undefined;
  /** The time between such steps. Default: a ninth of `after`. */
  recoverEvery?: Duration | undefined;
  /** The largest share of failures at which the rate recovers. Default: 0.4 times `threshold`. */
  recoverBelow?: number | undefined;
}

export interface ControllerSettings extends Bounds {
  readonly intervalMs: number;
  readonly minSamples: number;
  readonly raisesUnused: boolean;
}

const COMMON_OPTIONS = ['min', 'max', 'interval', 'minSamples', 'raise'];
const LATENCY_OPTIONS = [...COMMON_OPTIONS, 'latency', 'failureLatency', 'kp', 'ki', 'kd'];
const ERROR_OPTIONS = [...COMMON_OPTIONS, 'threshold', 'after', 'decrease', 'increase', 'recoverEvery', 'recoverBelow'];

const LONGEST_TARGET_MS = 300_000;
const LIMITER_INTERVAL_MS = 100;
/** An override takes up to this long to reach every node. */
const QUOTA_INTERVAL_MS = 1000;

function checkNumber(argument: string, value: number, expected: string, fits: boolean): void {
  if (!Number.isFinite(value) || !fits) throw invalid(argument, expected, value, 'number');
}

function checkShare(argument: string, value: number): void {
  checkNumber(argument, value, 'a share above 0 and below 1', value > 0 && value < 1);
}

function periodMs(argument: string, value: Duration): number {
  const ms = durationMs(argument, value);
  if (ms < 1) throw new RangeError(`${argument} must be at least 1 ms, but got ${ms} ms`);
  return ms;
}

function parseCommon(options: ControllerOptions, target: Target, defaultIntervalMs: number): ControllerSettings {
  const { min, max, interval = Math.ceil(defaultIntervalMs), minSamples = 20, raise = 'on-demand' } = options;
  checkNumber('min', min, 'a rate above 0, since at 0 no outcome would be reported', min > 0);
  checkNumber('max', max, `a finite rate of at least min (${min})`, max >= min);
  if (isWindow(target.algorithm)) {
    const most = largestLimit(target.algorithm);
    checkWhole('min', min, 1, most, ' for a window');
    checkWhole('max', max, 1, most, ' for a window');
  } else checkNumber('max', max, 'at most 10^12 per second', max / target.perMs <= MAX_TOKENS_PER_SECOND / 1000);
  checkNumber('minSamples', minSamples, 'a whole number, 1 or more', Number.isInteger(minSamples) && minSamples > 0);
  if (raise !== 'on-demand' && raise !== 'always') throw invalid('raise', "'on-demand' or 'always'", raise, 'string');
  return { min, max, intervalMs: periodMs('interval', interval), minSamples, raisesUnused: raise === 'always' };
}

export function parseLatencyOptions(
  options: LatencyControllerOptions,
  target: Target,
): ControllerSettings & PidSettings & { readonly failureMs: number } {
  checkNames(options, LATENCY_OPTIONS);
  const targetMs = durationMs('latency', options.latency);
  if (targetMs < 0.01 || targetMs > LONGEST_TARGET_MS)
    throw new RangeError(`latency must be from 0.01 ms to 5 minutes, but got ${targetMs} ms`);
  const { failureLatency = 5 * targetMs, kp = 0.4, ki = 0.06, kd = 0 } = options;
  for (const [name, gain] of Object.entries({ kp, ki, kd }))
    checkNumber(name, gain, 'from 0 to 100', gain >= 0 && gain <= 100);
  const intervalMs = Math.max(4 * targetMs, target.isQuota ? QUOTA_INTERVAL_MS : LIMITER_INTERVAL_MS);
  const failureMs = durationMs('failureLatency', failureLatency);
  return { ...parseCommon(options, target, intervalMs), targetMs, failureMs, kp, ki, kd };
}

export function parseErrorOptions(
  options: ErrorControllerOptions,
  target: Target,
): ControllerSettings & ErrorRuleSettings {
  checkNames(options, ERROR_OPTIONS);
  const { threshold = 0.05, after = '3m', decrease = 0.2, increase = 0.01 } = options;
  checkShare('threshold', threshold);
  checkShare('decrease', decrease);
  checkShare('increase', increase);
  const afterMs = periodMs('after', after);
  const { recoverEvery = Math.ceil(afterMs / 9), recoverBelow = 0.4 * threshold } = options;
  const recoverEveryMs = periodMs('recoverEvery', recoverEvery);
  const fits = recoverBelow >= 0 && recoverBelow <= threshold;
  checkNumber('recoverBelow', recoverBelow, `a share from 0 to threshold (${threshold})`, fits);
  const common = parseCommon(options, target, Math.min(10_000, afterMs / 10, recoverEveryMs));
  return { ...common, threshold, afterMs, decrease, increase, recoverEveryMs, recoverBelow };
}
