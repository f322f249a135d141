// A quota's decisions, from what is known of the global bucket.

import { holds, type Terms, type Usage, usUntil } from '../algorithms/usage.js';
import { type Decision, decision } from '../limiter/decision.js';
import { type Answer, Outcome } from './messages.js';

/** Nobody knows when an outage ends, or room frees up. */
const UNKNOWN_WAIT_MS = 1000;

export function wholeMs(us: number): number {
  return Math.ceil(us / 1000);
}

/** If `takes`, an admission is added to the usage. */
export function decide(name: string, terms: Terms, usage: Usage, cost: number, takes: boolean): Decision {
  const { burst } = terms;
  if (holds(usage, cost, burst)) {
    const resetMs = wholeMs(usUntil(usage, -cost, terms));
    if (takes) usage.used += cost;
    return decision(name, 'ok', burst, burst - usage.used, 0, resetMs);
  }
  const isBlocked = usage.blockedUs > 0;
  const remaining = isBlocked ? 0 : Math.max(0, burst - usage.used);
  const resetMs = wholeMs(usUntil(usage, 0, terms));
  if (cost > burst || burst === 0) return decision(name, 'cost', burst, remaining, Number.POSITIVE_INFINITY, resetMs);
  const retryAfterMs = wholeMs(usUntil(usage, burst - cost, terms));
  return decision(name, isBlocked ? 'blocked' : 'limit', burst, remaining, retryAfterMs, resetMs);
}

/** For an answer that does not come from the global bucket. `burst` is the quota's, of which a share is a part. */
export function decideWithout(name: string, burst: number, answer: Answer, cost: number, takes: boolean): Decision {
  const { outcome, terms } = answer;
  const refusal = (reason: Decision['reason']): Decision =>
    decision(name, reason, burst, 0, UNKNOWN_WAIT_MS, UNKNOWN_WAIT_MS);
  let made: Decision;
  if (cost > burst || burst === 0) made = { ...refusal('cost'), retryAfterMs: Number.POSITIVE_INFINITY };
  else if (outcome !== Outcome.SHARE && outcome !== Outcome.ALLOW && outcome !== Outcome.DENY)
    made = refusal('capacity');
  else {
    made = decide(name, terms, answer, cost, takes && outcome === Outcome.SHARE);
    // A cost larger than the share must wait for the global bucket.
    if (made.reason === 'cost' || (made.allowed && outcome === Outcome.DENY)) made = refusal('outage');
  }
  made.limit = burst;
  made.degraded = outcome !== Outcome.NO_ROOM;
  return made;
}
