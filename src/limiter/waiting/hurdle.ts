// What a turnstile can tell of a limit without looking at its keys.

import { type Algorithm, headroom, isImpossible, isWindow, type Limit } from '../../algorithms/limit.js';
import { Denial } from './denial.js';

/** A bucket that is full again sooner than this after a caller's time would lose rate to a late timer, or a trip. */
export const TIGHT_US = 10_000;

/** One of the limits that a turnstile's callers need. */
export interface Hurdle {
  readonly name: string;
  readonly algorithm: Algorithm;
  limit(): Limit;
}

/** For a tight bucket, what a token takes to refill. */
export function tightUsPerToken({ algorithm, limit }: Hurdle, cost: number): number | undefined {
  const { rate, perMs, burst } = limit();
  const usPerToken = (1000 * perMs) / rate;
  const isTight = (headroom(algorithm === 'leaky-bucket', burst, cost) + cost) * usPerToken < TIGHT_US;
  return isTight && !isWindow(algorithm) ? usPerToken : undefined;
}

/** Why a call cannot queue, however long it may wait. `queued` counts its own cost and all before it. */
export function denialOfPlace(hurdle: Hurdle, cost: number, queued: number): Denial | undefined {
  const { burst } = hurdle.limit();
  if (isImpossible(burst, cost)) return Denial.impossible(hurdle.name, cost, burst);
  return hurdle.algorithm === 'leaky-bucket' && queued > burst ? Denial.queueFull(hurdle.name) : undefined;
}

/** The least time in which a limit can pass these tokens, the last `cost` of them in one call, if it has `atHand` now. */
export function leastMs(hurdle: Hurdle, tokens: number, cost: number, atHand: number | undefined): number {
  const { rate, perMs, burst } = hurdle.limit();
  const periods = Math.max(0, Math.floor((tokens - 1) / burst));
  if (hurdle.algorithm === 'sliding-log') return periods * perMs;
  if (hurdle.algorithm === 'fixed-window') return Math.max(0, periods - Number(atHand === undefined)) * perMs;
  const missing = tokens - (hurdle.algorithm === 'leaky-bucket' ? cost : (atHand ?? burst));
  return missing > 0 ? (missing * perMs) / rate : 0;
}
