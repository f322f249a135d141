// A bucket in doubles, as a global bucket or a plan keeps it. The Lua in src/fleet/global/scripts does the same sums.

import { reduced } from './fraction.js';
import { type Algorithm, headroom, isWindow, type Limit, tokensPerMs } from './limit.js';

/**
 * A limit as whole numbers: `top` tokens every `bottom` µs. In a bucket, one token is `bottom` units, and a µs refills
 * `top`. For a window, `bottom` is its length.
 */
export interface Terms {
  readonly algorithm: Algorithm;
  readonly top: number;
  readonly bottom: number;
  readonly burst: number;
}

export function toTerms(limit: Limit, algorithm: Algorithm = 'token-bucket'): Terms {
  const { rate, perMs, burst } = limit;
  if (isWindow(algorithm)) return { algorithm, top: rate, bottom: perMs * 1000, burst };
  const tokens = tokensPerMs(limit);
  const { top, bottom } = reduced(tokens.top, tokens.bottom * 1000n);
  if (top > Number.MAX_SAFE_INTEGER || bottom > Number.MAX_SAFE_INTEGER)
    return { algorithm, top: rate / perMs / 1000, bottom: 1, burst };
  return { algorithm, top: Number(top), bottom: Number(bottom), burst };
}

export function sameTerms(a: Terms, b: Terms): boolean {
  return a.top === b.top && a.bottom === b.bottom && a.burst === b.burst;
}

export interface Usage {
  /** Tokens not yet refilled, rounded up. Past the burst, the bucket is in debt. */
  used: number;
  /** Units refilled towards the next token. */
  part: number;
  /** What is left of a block. */
  blockedUs: number;
}

/** Fewer than no units use tokens. */
export function refill(usage: Usage, units: number, bottom: number): void {
  const total = usage.part + units;
  const tokens = Math.floor(total / bottom);
  usage.part = tokens < usage.used ? Math.max(0, total - tokens * bottom) : 0;
  usage.used = Math.max(0, usage.used - tokens);
}

export function elapse(usage: Usage, us: number, terms: Terms): void {
  refill(usage, us * terms.top, terms.bottom);
  usage.blockedUs = Math.max(0, usage.blockedUs - us);
}

export function headroomOf({ algorithm, burst }: Terms, cost: number): number {
  return headroom(algorithm === 'leaky-bucket', burst, cost);
}

export function holds(usage: Usage, cost: number, terms: Terms): boolean {
  return usage.blockedUs === 0 && terms.burst > 0 && usage.used <= headroomOf(terms, cost);
}

/** Takes each cost in order, whole or not at all. True if it refused none, and would not refuse a cost of 0. */
export function grant(usage: Usage, costs: readonly number[], terms: Terms): boolean {
  let grantsAll = holds(usage, 0, terms);
  for (const cost of costs) {
    if (holds(usage, cost, terms)) usage.used += cost;
    else grantsAll = false;
  }
  return grantsAll;
}

/** Until the bucket is not blocked and at most `used` tokens are in use. */
export function usUntil(usage: Usage, used: number, terms: Terms): number {
  if (usage.used <= used) return usage.blockedUs;
  return Math.max(usage.blockedUs, ((usage.used - used) * terms.bottom - usage.part) / terms.top);
}
