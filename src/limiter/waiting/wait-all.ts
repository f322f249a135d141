import { type Demand, type Entry, parseEntries } from '../entries.js';
import type { Gate } from '../gate.js';
import { countAdmission, GATES, tryEach } from '../take-all.js';
import { Attempt } from './attempt.js';
import { isAnyoneWaiting, turnstileOfCall } from './crowds.js';
import { GRANTED, parseWait, Waiter, type WaitOptions } from './waiter.js';

/** The same order, however the caller listed them. */
function byLimitAndKey(a: Demand<Gate>, b: Demand<Gate>): number {
  const isBefore = a.id === b.id ? a.key === undefined || (b.key !== undefined && a.key < b.key) : a.id < b.id;
  return isBefore ? -1 : 1;
}

/** Resolves when all the limits allow the call at once. Calls for the same keys are served in order. */
export function waitAll(entries: readonly Entry[], options?: WaitOptions): Promise<void> {
  try {
    const demands = parseEntries(entries, GATES);
    const { signal, timeoutMs } = parseWait(options);
    if (!isAnyoneWaiting() && tryEach(demands)) {
      countAdmission(demands, false);
      return GRANTED;
    }
    const { core } = demands[0]!.source;
    const attempt = new Attempt(demands.sort(byLimitAndKey));
    const waiter = new Waiter(signal, attempt);
    const costs = demands.map(({ cost }) => cost);
    waiter.sit(turnstileOfCall(demands, core).join(waiter, costs, timeoutMs, (turn) => attempt.run(turn)));
    return waiter.promise;
  } catch (error) {
    return Promise.reject(error);
  }
}
