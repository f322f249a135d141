import { expect, test } from 'vitest';
import { SetOf } from '../../native-layout/table.js';
import { planLevels } from '../../src/table/levels.js';

/** Keeps `maxKeys` keys with seeded hashes in a table, replacing the oldest. Returns the fullest last-level set. */
function worstLastSet(maxKeys, arrivals) {
  const levels = planLevels(maxKeys);
  const last = levels.at(-1);
  const loads = new Uint8Array(last.end / SetOf.WORDS);
  const setOfKey = new Int32Array(maxKeys);
  let state = maxKeys;
  const random = () => {
    state = (state + 0x9e3779b9) | 0;
    const once = Math.imul(state ^ (state >>> 16), 0x21f0aaad);
    const twice = Math.imul(once ^ (once >>> 15), 0x735a2d97);
    return twice ^ (twice >>> 15);
  };
  let worst = 0;
  for (let i = 0; i < arrivals; i++) {
    if (i >= maxKeys) loads[setOfKey[i % maxKeys]]--;
    const [high, low] = [random(), random()];
    const setIn = (level) => level.setOf(high, low) / SetOf.WORDS;
    const level = levels.find((level) => level === last || loads[setIn(level)] < SetOf.WAYS);
    setOfKey[i % maxKeys] = setIn(level);
    loads[setIn(level)]++;
    if (level === last) worst = Math.max(worst, loads[setIn(level)]);
  }
  return worst;
}

test.each([25, 32, 48, 64, 100, 256, 1024, 4096, 16_384, 16_385, 50_000, 290_000, 1e6, 1.25e6, 1.3e6, 3e6])(
  'with %d keys coming and going, no set of the last level comes near to full',
  (maxKeys) => {
    expect(worstLastSet(maxKeys, Math.max(2e6, 4 * maxKeys))).toBeLessThanOrEqual(5);
  },
);

test.each([64, 1000, 20_000, 3e6, 3e7])('a table for %d keys has 1.5 to 3 slots for each', (maxKeys) => {
  const levels = planLevels(maxKeys);
  const slots = ((levels.at(-1).end - levels[0].start) / SetOf.WORDS) * SetOf.WAYS;
  expect(slots / maxKeys).toBeGreaterThanOrEqual(1.5);
  expect(slots / maxKeys).toBeLessThanOrEqual(3);
});
