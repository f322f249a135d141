import { isImpossible } from '../algorithms/limit.js';

export interface Decision {
  allowed: boolean;
  /** Of the limit that decided. */
  name: string;
  reason: 'ok' | 'limit' | 'blocked' | 'cost' | 'capacity' | 'outage';
  /** The burst. */
  limit: number;
  /** Whole tokens left, never negative. A blocked key has none. */
  remaining: number;
  /** 0 if allowed; else the first whole ms at which this cost passes; Infinity if it never can. */
  retryAfterMs: number;
  /** Until the bucket is full and not blocked. */
  resetMs: number;
  /** Whether a quota decided without its global bucket. */
  degraded: boolean;
}

/** Why a key's own state refuses a cost. */
export function refusalReason(limit: number, cost: number, isBlocked: boolean): 'cost' | 'blocked' | 'limit' {
  if (isImpossible(limit, cost)) return 'cost';
  return isBlocked ? 'blocked' : 'limit';
}

export function decision(
  name: string,
  reason: Decision['reason'],
  limit: number,
  remaining: number,
  retryAfterMs: number,
  resetMs: number,
): Decision {
  return { allowed: reason === 'ok', name, reason, limit, remaining, retryAfterMs, resetMs, degraded: false };
}
