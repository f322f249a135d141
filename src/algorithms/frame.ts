// A frame lets 49 bits stand for a reading of the refill clock: a base, plus a count of steps. This file picks the
// number of steps in a token. More steps tell time more finely; fewer hold more tokens and last longer.

import { TOKEN } from '../../native-layout/records.js';
import { Word } from '../../native-layout/table.js';
import { gcd } from './fraction.js';
import { type Limit, tokensPerMs } from './limit.js';

/** Half of a payload's range is for the clock to run through, and half for tokens in use. */
export const FRAME_STEPS = (Word.MAX_PAYLOAD + 1) / 2;

const MOST_STEPS = 2 ** 40;

/** How long a step takes to refill. */
const enum StepNs {
  /** A new frame aims at the time that one call takes. */
  PREFERRED = 32,
  /** An update keeps the frame while its step stays between these two. */
  SHORTEST = 1 / 1024,
  LONGEST = 1000,
  /** A huge, slow bucket gets longer steps so that it fits in a word, but only up to this. */
  LONGEST_TO_FIT = 1e6,
}

function tokenNs(limit: Limit): number {
  return (limit.perMs * 1e6) / limit.rate;
}

function stepsNeeded(limit: Limit, stepNs: number): number {
  const fitting = FRAME_STEPS / 2 / Math.max(limit.burst, 1);
  if (limit.rate === 0) return Math.min(fitting, MOST_STEPS);
  return Math.min(tokenNs(limit) / stepNs, Math.max(fitting, tokenNs(limit) / StepNs.LONGEST_TO_FIT), MOST_STEPS);
}

/** Steps in a token for a new frame: a divisor of `TOKEN`. On an exact clock, a millisecond is whole steps if it can be. */
export function planSteps(limit: Limit, exact: boolean): number {
  const grid = exact ? Number(gcd(TOKEN, tokensPerMs(limit).bottom)) : 1;
  const needed = stepsNeeded(limit, StepNs.PREFERRED);
  let steps = grid <= MOST_STEPS ? grid : 1;
  while (steps < needed) steps *= 2;
  return steps;
}

/** Whether a frame with this many steps in a token still serves the limit. */
export function suits(steps: number, limit: Limit, exact: boolean): boolean {
  const planned = planSteps(limit, exact);
  if (steps <= planned) return limit.rate === 0 || steps >= stepsNeeded(limit, StepNs.LONGEST);
  return limit.burst * steps <= FRAME_STEPS && tokenNs(limit) / steps >= StepNs.SHORTEST;
}
