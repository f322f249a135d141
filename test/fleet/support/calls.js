import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../support/servers.js';

/** Refills too slowly to matter. */
export const slow = (burst) => ({ rate: 1, per: '1d', burst });

/** Leases, and is never the limit. */
export const HOT = { rate: 1e6, burst: 1e6 };

export const passed = (decisions) => decisions.filter(({ allowed }) => allowed).length;

/** Makes the calls all at once, in turn over the quotas. */
export function rush(quotas, calls, key, cost) {
  const list = [quotas].flat();
  return Promise.all(Array.from({ length: calls }, (_, call) => list[call % list.length].take(key, cost)));
}

/** Makes each call when the last is answered. */
export async function inTurn(quota, calls, key, cost) {
  const decisions = [];
  while (decisions.length < calls) decisions.push(await quota.take(key, cost));
  return decisions;
}

/** Leaves the node with stock for the key. */
export async function stockUp(quota, key) {
  for (let round = 0; round < 4; round++) {
    for (let call = 0; call < 20; call++) quota.allowLocal(key);
    await sleep(2);
  }
  await until(() => quota.allowLocal(key));
}
