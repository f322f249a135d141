import { isDeepStrictEqual } from 'node:util';
import { Ratio } from '../support/model.js';

/** The model as it is and, in a table with no room to spare, with any one key evicted that may be. */
function* evictions(model, evicts) {
  yield model;
  if (!evicts) return;
  for (const key of model.buckets.keys()) {
    if (model.used(key) === 0 || model.msUntil(key, new Ratio(model.burst, 2)) > 0) continue;
    const evicted = model.copy();
    evicted.reset(key);
    yield* evictions(evicted, evicts);
  }
}

/** The one free slot is another key's, or a call that overlaps this one may have a claim on it. */
function isCrowdedOut(model, { call, result, overlaps }) {
  const taken = [...model.buckets.keys()].some((key) => key !== call[1] && model.used(key) > 0);
  return result?.reason === 'capacity' && (taken || overlaps);
}

/**
 * Whether the calls can be put in an order that respects real time and in which the model gives their results. A call
 * whose thread stopped for good may have happened or not.
 */
export function isLinearizable(start, calls, scenario) {
  if (calls.every(({ ended }) => !ended)) return true;
  for (const model of evictions(start, scenario.evicts)) {
    for (const next of calls) {
      if (calls.some(({ id }) => next.after.includes(id))) continue;
      const [verb, ...args] = next.call;
      const after = model.copy();
      const changesNothing = verb === 'pause' || (scenario.crowded && isCrowdedOut(model, next));
      const expected = changesNothing ? next.result : after[verb](...args);
      if (next.ended && !isDeepStrictEqual(expected, next.result)) continue;
      if (
        isLinearizable(
          after,
          calls.filter((call) => call !== next),
          scenario,
        )
      )
        return true;
    }
  }
  return false;
}
