import { setImmediate as turn } from 'node:timers/promises';

/** Follows promises on a manual clock. `ends` has the time at which each resolved, or the code that it rejected with. */
export function watcher(clock) {
  const ends = [];
  return {
    ends,
    watch(promise) {
      const at = ends.push(undefined) - 1;
      promise.then(
        () => ends.splice(at, 1, clock.now()),
        (error) =>
          ends.splice(at, 1, typeof error.code === 'string' ? error.code.replace('TOKENWELL_', '') : error.name),
      );
    },
    /** Moves the clock in steps, and lets all that is due settle after each. */
    async run(ms, stepMs = 50) {
      for (let left = ms; ; left -= stepMs) {
        for (let i = 0; i < 6; i++) await turn();
        if (left <= 0) return ends;
        clock.advance(Math.min(left, stepMs));
      }
    },
  };
}

export const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
