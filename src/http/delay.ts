// Holding a request until its tokens are there.

import { systemMs } from '../clock/monotonic.js';
import type { ErrorCode } from '../errors.js';
import type { Decision } from '../limiter/decision.js';
import { type Entry, withStricter } from '../limiter/entries.js';
import { Limiter } from '../limiter/limiter.js';
import { waitAll } from '../limiter/waiting/wait-all.js';
import type { WaitOptions } from '../limiter/waiting/waiter.js';
import type { Toll } from './subject.js';
import { areLocal, refundOutcome, refundToll, type Taking, take } from './taking.js';

export type Result = Pick<Taking, 'decision' | 'decider' | 'refund'>;
type Answer = Omit<Result, 'refund'>;

const DENIALS: readonly ErrorCode[] = [
  'TOKENWELL_TIMEOUT',
  'TOKENWELL_QUEUE_FULL',
  'TOKENWELL_IMPOSSIBLE',
  'TOKENWELL_TABLE_FULL',
];

export function isWorthWaiting({ reason, retryAfterMs }: Decision, timeoutMs: number): boolean {
  return (reason === 'limit' || reason === 'blocked') && retryAfterMs <= timeoutMs;
}

/** The admission that a wait has earned, with what is left after it. */
async function admission(tolls: readonly Toll[]): Promise<Answer> {
  const readings = await Promise.all(tolls.map(([subject, key]) => subject.peek(key, 0)));
  return readings
    .map(
      (each, i): Answer => ({
        decision: { ...each, allowed: true, reason: 'ok', retryAfterMs: 0 },
        decider: () => tolls[i]!,
      }),
    )
    .reduce(withStricter);
}

/** Resolves with the way to give the tokens back. */
async function waitFor(tolls: readonly Toll[], options: WaitOptions): Promise<() => Promise<unknown>> {
  const [subject, key, cost] = tolls[0]!;
  if (subject instanceof Limiter)
    await (tolls.length === 1 ? subject.wait(key, cost, options) : waitAll(tolls as readonly Entry[], options));
  else {
    const admissions: Decision[] = [];
    await subject.waitAndTell(key, cost, options, (each) => admissions.push(each));
    const [made] = admissions;
    if (made !== undefined)
      return async () =>
        refundOutcome({ demand: { source: subject.teller, id: subject.teller.id, key, cost }, made }, tolls);
  }
  return async () => Promise.all(tolls.map(refundToll));
}

/**
 * After a refusal that has not been counted. No queue spans a quota and another limit, so with those it queues at the one
 * that refused, and takes from the rest when that turn comes.
 */
export async function delay(
  tolls: readonly Toll[],
  refusal: Taking,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<Result> {
  const startMs = systemMs();
  const decider = refusal.decider();
  const isDecider = ([subject, key]: Toll): boolean => subject === decider[0] && key === decider[1];
  const [awaited, rest] = areLocal(tolls) ? [tolls, []] : [[decider], tolls.filter((toll) => !isDecider(toll))];
  let refundAwaited: () => Promise<unknown>;
  try {
    refundAwaited = await waitFor(awaited, { timeout: timeoutMs, signal });
  } catch (error) {
    const { code, retryAfterMs = 0 } = Object(error);
    if (!DENIALS.includes(code)) throw error;
    const { decision } = refusal;
    return { ...refusal, decision: { ...decision, retryAfterMs: Math.max(retryAfterMs, decision.retryAfterMs) } };
  }
  if (rest.length === 0) return { ...(await admission(awaited)), refund: refundAwaited };

  const others = await take(rest);
  if (others.decision.allowed) {
    others.count();
    const answer = withStricter<Answer>(others, await admission(awaited));
    return { ...answer, refund: () => Promise.all([refundAwaited(), (async () => others.refund())()]) };
  }
  // Tokens that cannot go back are only lost.
  await refundAwaited().catch(() => {});
  const leftMs = timeoutMs - (systemMs() - startMs);
  if (isWorthWaiting(others.decision, leftMs)) return delay(tolls, others, leftMs, signal);
  others.count();
  return others;
}
