import { CATCH_LEVELS, GROWTH_LEVELS, KEYS_PER_SET, Prelude, SetOf } from '../../native-layout/table.js';

/** The share of keys that find their set full, by Erlang's loss formula. */
function overflowShare(keysPerSet: number): number {
  let share = 1;
  for (let way = 1; way <= SetOf.WAYS; way++) share = (keysPerSet * share) / (way + keysPerSet * share);
  return share;
}

/** The number of sets in each level of a table that has room for any `maxKeys` keys. */
export function planLevels(maxKeys: number): number[] {
  const levels: number[] = [];
  let keys = maxKeys;
  for (const sets of GROWTH_LEVELS) {
    if (keys <= sets * KEYS_PER_SET) break;
    levels.push(sets);
    keys *= overflowShare(keys / sets);
  }
  const main = Math.ceil(keys / KEYS_PER_SET);
  return [...levels, main, ...CATCH_LEVELS.map((divisor) => Math.ceil(main / divisor))];
}

/** The length of a table buffer that holds these levels. */
export function tableBytes(levels: readonly number[]): number {
  return levels.reduce((bytes, sets) => bytes + sets * SetOf.BYTES, Prelude.BYTES);
}
