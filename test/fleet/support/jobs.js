// What piscina workers do with a quota.

import { attachQuota } from 'tokenwell/fleet';
import { inTurn, passed } from './calls.js';

export async function take({ handle, calls, key, cost }) {
  return passed(await inTurn(attachQuota(handle), calls, key, cost));
}

export async function call({ handle, verb, args }) {
  return attachQuota(handle)[verb](...args);
}

/** Tells the main thread that it is about to call, and waits to be let go. */
export async function takeWhenStalled({ handle, gate }) {
  const quota = attachQuota(handle);
  Atomics.store(gate, 0, 1);
  Atomics.wait(gate, 0, 1);
  const decision = await quota.take('k');
  Atomics.store(gate, 1, 1);
  Atomics.notify(gate, 1);
  return decision;
}

/** Never yields. Stops once this many have passed on all threads, or at the deadline. */
export function spin({ handle, total, wanted, forMs }) {
  const quota = attachQuota(handle);
  let admitted = 0;
  for (const endMs = performance.now() + forMs; Atomics.load(total, 0) < wanted && performance.now() < endMs; ) {
    if (!quota.allowLocal('k')) continue;
    admitted++;
    Atomics.add(total, 0, 1);
  }
  return admitted;
}

/** A synchronous task, after which the worker sleeps with no turn of its loop. */
export function chargeAndForget({ handle }) {
  void attachQuota(handle).charge('k', 1);
}
