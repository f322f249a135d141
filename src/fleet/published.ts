// Limits as a fleet stores them, and which of those is in force.

import { type Algorithm, isWindow, type Limit } from '../algorithms/limit.js';
import { type LimitUpdate, parseLimit } from '../limiter/limits.js';
import type { PublishedLimit, Standing } from './global/protocol.js';
import type { Policy } from './policy.js';

export function published(algorithm: Algorithm, { rate, perMs, burst }: Limit): PublishedLimit {
  return isWindow(algorithm) ? { algorithm, limit: burst, perMs } : { algorithm, rate, perMs, burst };
}

/** As a caller would write it. */
export function asOptions(stored: PublishedLimit): LimitUpdate {
  const { algorithm, rate, perMs, burst, limit } = Object(stored);
  return isWindow(algorithm) ? { limit, per: perMs } : { rate, per: perMs, burst };
}

/** Undefined for none, for one of another algorithm, and for one that this release cannot enforce. */
export function usable(stored: unknown, wanted: Algorithm, source: Policy['source']): Policy | undefined {
  if (Object(stored).algorithm !== wanted) return undefined;
  try {
    return { ...parseLimit(wanted, asOptions(stored as PublishedLimit), Number.NaN), source };
  } catch {
    return undefined;
  }
}

/** The stored limit that beats the one in code, if there is one. */
export function storedPolicy(
  standing: Pick<Standing, 'override' | 'file'> | undefined,
  algorithm: Algorithm,
): Policy | undefined {
  return usable(standing?.override, algorithm, 'override') ?? usable(standing?.file, algorithm, 'file');
}
