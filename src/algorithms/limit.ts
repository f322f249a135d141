import type { ALGORITHMS } from '../../native-layout/control.js';
import { type Fraction, reduced, toFraction } from './fraction.js';

export type Algorithm = (typeof ALGORITHMS)[number];
export type BucketAlgorithm = 'token-bucket' | 'leaky-bucket';
export type WindowAlgorithm = Exclude<Algorithm, BucketAlgorithm>;

export function isWindow(algorithm: Algorithm): algorithm is WindowAlgorithm {
  return algorithm !== 'token-bucket' && algorithm !== 'leaky-bucket';
}

/** For a window, `rate` and `burst` are both its limit. */
export interface Limit {
  /** Tokens per `perMs`. */
  readonly rate: number;
  readonly perMs: number;
  readonly burst: number;
}

export const MAX_TOKENS_PER_SECOND = 1e12;

export function tokensPerMs(limit: Limit): Fraction {
  const rate = toFraction(limit.rate);
  const per = toFraction(limit.perMs);
  return reduced(rate.top * per.bottom, rate.bottom * per.top);
}

export function isImpossible(burst: number, cost: number): boolean {
  return cost > burst || burst === 0;
}

/** The most tokens that may be in use for this cost to pass. A leaky bucket passes a call only when it is idle. */
export function headroom(isLeaky: boolean, burst: number, cost: number): number {
  return isLeaky && cost > 0 && cost <= burst ? 0 : burst - cost;
}

/** The largest cost that passes now. */
export function available(isLeaky: boolean, burst: number, used: number): number {
  return isLeaky && used > 0 ? 0 : Math.max(0, burst - used);
}
