import { type Algorithm, isWindow } from '../../algorithms/limit.js';
import type { PlanOptions } from '../../limiter/limits.js';

/** The plan that a stored bucket or window is on, by the layouts in docs/redis.md. Undefined if it is on none. */
export function storedPlan(algorithm: Algorithm, stored: Buffer | null): PlanOptions | undefined {
  const at = (offset: number): number => (stored && stored.length >= offset + 8 ? stored.readDoubleLE(offset) : 0);
  if (isWindow(algorithm)) return at(32) % 2 === 1 ? { limit: at(24), per: at(16) / 1000 } : undefined;
  return at(56) % 2 === 1 ? { rate: at(32), per: at(40) / 1000, burst: at(48) } : undefined;
}
