import { createLimiter, manualClock } from '../../src/index.js';

export const DAY = 86_400_000;
export const YEAR = 365 * DAY;

export function onManualClock(options) {
  const clock = manualClock();
  return { clock, limiter: createLimiter({ rate: 0, ...options, clock }) };
}

/** How many of `tries` calls pass. */
export function admitted(limiter, key, tries) {
  let count = 0;
  for (let i = 0; i < tries; i++) if (limiter.allow(key)) count++;
  return count;
}

export function keysFrom(prefix, count) {
  return Array.from({ length: count }, (_, i) => `${prefix}${i}`);
}

export function sum(numbers) {
  return numbers.reduce((total, n) => total + n, 0);
}
