import { CATCH_LEVELS, GROWTH_LEVELS, KEYS_PER_SET, Prelude, SetOf, SIZE_BITS } from '../../native-layout/table.js';

/** The share of keys that find their set full, by Erlang's loss formula. */
function overflowShare(keysPerSet: number): number {
  let share = 1;
  for (let way = 1; way <= SetOf.WAYS; way++) share = (keysPerSet * share) / (way + keysPerSet * share);
  return share;
}

/** The number of sets in each level of a table that has room for any `maxKeys` keys. */
function planSets(maxKeys: number): number[] {
  const sizes: number[] = [];
  let keys = maxKeys;
  for (const sets of GROWTH_LEVELS) {
    if (keys <= sets * KEYS_PER_SET) break;
    sizes.push(sets);
    keys *= overflowShare(keys / sets);
  }
  // The formula is for steady traffic. Keys that come and go in waves overflow more.
  const main = Math.ceil(Math.min(maxKeys, keys + maxKeys / 32) / KEYS_PER_SET);
  // The root is for chance: the overflow of a small level strays far from its mean.
  const margin = Math.floor(Math.sqrt(main - 1));
  return [...sizes, main, ...CATCH_LEVELS.map((divisor) => Math.ceil(main / divisor) + margin)];
}

const HASH_BITS = 28;

/** An array of sets, of which each key has one. */
export class Level {
  /** The 64-bit indexes of its first word, and of the word after its last. */
  readonly start: number;
  readonly end: number;
  /** It has `factor × 2^(HASH_BITS - shift)` sets. */
  private readonly factor: number;
  private readonly shift: number;
  /** Unrelated between levels, so that keys which share a set in two of them still part in the third. */
  private readonly salt: number;

  constructor(index: number, start: number, leastSets: number) {
    const exponent = Math.max(0, 32 - Math.clz32(leastSets) - SIZE_BITS);
    this.factor = ((leastSets - 1) >> exponent) + 1;
    this.shift = HASH_BITS - exponent;
    this.salt = Number(BigInt.asIntN(31, 0x9e3779b1n ** BigInt(index + 1))) | 0;
    this.start = start;
    this.end = start + (this.factor << exponent) * SetOf.WORDS;
  }

  /** The first slot of a key's set. */
  setOf(high: number, low: number): number {
    const hash = (high + Math.imul(this.salt, low)) >>> 4;
    return (this.start + ((Math.imul(hash, this.factor) >>> this.shift) << 4)) | 0;
  }
}

export function planLevels(maxKeys: number): Level[] {
  const levels: Level[] = [];
  for (const sets of planSets(maxKeys))
    levels.push(new Level(levels.length, levels.at(-1)?.end ?? Prelude.BYTES / 8, sets));
  return levels;
}

/** Where in a set a key tries first, in words. */
export function homeOffset(low: number): number {
  return (low >>> 29) << 1;
}
