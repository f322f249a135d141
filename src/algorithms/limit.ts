import { type Fraction, reduced, toFraction } from './fraction.js';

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
