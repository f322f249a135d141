import { expect, test } from 'vitest';
import { SetOf } from '../../native-layout/table.js';
import { planLevels } from '../../src/table/levels.js';

/** A table of counts, and seeded hashes to fill it with. */
function simulate(maxKeys) {
  const levels = planLevels(maxKeys);
  const loads = new Uint8Array(levels.at(-1).end / SetOf.WORDS);
  const setsByAge = [];
  let oldest = 0;
  let state = maxKeys;
  const random = () => {
    state = (state + 0x9e3779b9) | 0;
    const once = Math.imul(state ^ (state >>> 16), 0x21f0aaad);
    const twice = Math.imul(once ^ (once >>> 15), 0x735a2d97);
    return twice ^ (twice >>> 15);
  };
  return {
    insert() {
      const [high, low] = [random(), random()];
      const level = levels.find((level) => loads[level.setOf(high, low) / SetOf.WORDS] < SetOf.WAYS);
      if (level !== undefined) setsByAge.push(level.setOf(high, low) / SetOf.WORDS);
      if (level !== undefined) loads[setsByAge.at(-1)]++;
    },
    expireDownTo(keys) {
      while (setsByAge.length - oldest > keys) loads[setsByAge[oldest++]]--;
    },
    /** The chance that a new key finds all its sets full. */
    risk() {
      const shares = levels.map(({ start, end }) => {
        const sets = loads.subarray(start / SetOf.WORDS, end / SetOf.WORDS);
        return sets.filter((load) => load === SetOf.WAYS).length / sets.length;
      });
      return shares.reduce((product, share) => product * share);
    },
  };
}

/** Holds the table at `maxKeys` while all its keys are replaced three times, and returns the highest risk on the way. */
function worstRisk(table, maxKeys) {
  let worst = 0;
  for (let i = 0; i < 3 * maxKeys; i++) {
    table.expireDownTo(maxKeys - 1);
    if (i % Math.ceil(maxKeys / 20) === 0) worst = Math.max(worst, table.risk());
    table.insert();
  }
  return worst;
}

const SIZES = [25, 50, 100, 1000, 10_000, 100_000, 500_000, 1_600_000, 3_000_000];

test.each(SIZES)('with %d keys coming and going, a new key has room', (maxKeys) => {
  expect(worstRisk(simulate(maxKeys), maxKeys)).toBeLessThan(1e-12);
});

test.each(SIZES)('back at %d keys after an overload, a new key has room', (maxKeys) => {
  const table = simulate(maxKeys);
  for (let i = 0; i < 3 * maxKeys; i++) table.insert();
  expect(table.risk()).toBeGreaterThan(0.5);
  expect(worstRisk(table, maxKeys)).toBeLessThan(1e-8);
});

test.each([...SIZES, 3e7])('a table for %d keys has about two slots for each', (maxKeys) => {
  const levels = planLevels(maxKeys);
  const slots = ((levels.at(-1).end - levels[0].start) / SetOf.WORDS) * SetOf.WAYS;
  expect(slots / maxKeys).toBeGreaterThanOrEqual(1.8);
  expect(slots / maxKeys).toBeLessThanOrEqual(2.6);
});
