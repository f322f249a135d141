// The turnstiles of this thread's calls of `waitAll`.

import type { Core } from '../core.js';
import type { Demand } from '../entries.js';
import type { Gate } from '../gate.js';
import type { Hurdle } from './hurdle.js';
import { type Crowd, Turnstile } from './turnstile.js';

/** Calls for the same keys of the same limits share one, which keeps them in order. */
const ofCalls = new Map<string, Turnstile>();
/** The first of each of those then share one for the key that holds them up, so that only one at a time books on it. */
const ofKeys = new Map<string, Turnstile>();
/** For each key, how many turnstiles of calls need it. */
const needs = new Map<string, number>();
/** The calls that wait, by the id of their first limiter. */
const crowds = new Map<string, Crowd>();

function nameOf({ id, key, source }: Demand<Gate>): string {
  return JSON.stringify([id, key, source.plan]);
}

function hurdleOf({ source }: Demand<Gate>): Hurdle {
  return { name: source.name, algorithm: source.core.algorithm, limit: () => source.limit };
}

function countNeeds(names: readonly string[], change: number): void {
  for (const name of names) {
    const count = (needs.get(name) ?? 0) + change;
    if (count > 0) needs.set(name, count);
    else needs.delete(name);
  }
}

export function isAnyoneWaiting(): boolean {
  return ofCalls.size > 0;
}

/** How many different sets of keys that are waited for include this one. */
export function sharersOf(demand: Demand<Gate>): number {
  return needs.get(nameOf(demand)) ?? 0;
}

export function hasTurnstile(demand: Demand<Gate>): boolean {
  return ofKeys.size > 0 && ofKeys.has(nameOf(demand));
}

/** Its clock and its bound are those of `core`. */
export function turnstileOfCall(demands: readonly Demand<Gate>[], { id, maxWaiters, handle }: Core): Turnstile {
  const names = demands.map(nameOf);
  const name = names.join();
  if (!ofCalls.has(name)) {
    const crowd = crowds.get(id) ?? { waiters: 0, maxWaiters };
    const close = (): void => {
      ofCalls.delete(name);
      countNeeds(names, -1);
      if (crowd.waiters === 0) crowds.delete(id);
    };
    crowds.set(id, crowd);
    countNeeds(names, 1);
    ofCalls.set(name, new Turnstile(demands.map(hurdleOf), handle.clock, crowd, close));
  }
  return ofCalls.get(name)!;
}

export function turnstileOfKey(demand: Demand<Gate>): Turnstile {
  const name = nameOf(demand);
  if (!ofKeys.has(name)) {
    const unbounded = { waiters: 0, maxWaiters: Number.POSITIVE_INFINITY };
    const { clock } = demand.source.core.handle;
    ofKeys.set(name, new Turnstile([hurdleOf(demand)], clock, unbounded, () => ofKeys.delete(name)));
  }
  return ofKeys.get(name)!;
}
