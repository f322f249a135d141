// A quota's decisions, from what is known of the global bucket.

import { available, isImpossible, isWindow } from '../algorithms/limit.js';
import { headroomOf, holds, type Terms, type Usage, usUntil } from '../algorithms/usage.js';
import { type Decision, decision, refusalReason } from '../limiter/decision.js';
import type { Reading } from './global/protocol.js';
import { tallyOf } from './global/window-rules.js';
import { type Answer, Outcome } from './messages.js';

/** Nobody knows when an outage ends, or room frees up. */
const UNKNOWN_WAIT_MS = 1000;

export function wholeMs(us: number): number {
  return Math.ceil(us / 1000);
}

/** Only a window needs all of a reading. */
type Known = Usage | Reading;

/** Until at most `used` tokens are in use or, if that is negative, until none are once so many more are added. */
function msUntil(known: Known, used: number, terms: Terms): number {
  if (!isWindow(terms.algorithm)) return wholeMs(usUntil(known, used, terms));
  const tally = tallyOf(known as Reading, terms);
  return wholeMs(Math.max(known.blockedUs, used < 0 ? tally.usUntilEmpty(-used) : tally.usUntil(used)));
}

function add(known: Known, cost: number, terms: Terms): void {
  known.used += cost;
  if (!isWindow(terms.algorithm)) return;
  const window = known as Reading;
  const tally = tallyOf(window, terms);
  tally.add(window.atUs, cost);
  window.entries = tally.entries();
}

/** If `takes`, an admission is added to what is known. */
export function decide(name: string, terms: Terms, known: Known, cost: number, takes: boolean): Decision {
  const { burst } = terms;
  const isLeaky = terms.algorithm === 'leaky-bucket';
  if (holds(known, cost, terms)) {
    const resetMs = msUntil(known, -cost, terms);
    if (takes) add(known, cost, terms);
    return decision(name, 'ok', burst, available(isLeaky, burst, known.used), 0, resetMs);
  }
  const isBlocked = known.blockedUs > 0;
  const remaining = isBlocked ? 0 : available(isLeaky, burst, known.used);
  const reason = refusalReason(burst, cost, isBlocked);
  const retryAfterMs = reason === 'cost' ? Number.POSITIVE_INFINITY : msUntil(known, headroomOf(terms, cost), terms);
  return decision(name, reason, burst, remaining, retryAfterMs, msUntil(known, 0, terms));
}

/** For an answer that does not come from the global bucket. `burst` is the quota's, of which a share is a part. */
export function decideWithout(name: string, burst: number, answer: Answer, cost: number, takes: boolean): Decision {
  const { outcome, terms } = answer;
  const refusal = (reason: Decision['reason']): Decision =>
    decision(name, reason, burst, 0, UNKNOWN_WAIT_MS, UNKNOWN_WAIT_MS);
  let made: Decision;
  if (isImpossible(burst, cost)) made = { ...refusal('cost'), retryAfterMs: Number.POSITIVE_INFINITY };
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
