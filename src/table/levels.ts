import {
  EQUAL_LEVELS,
  GROWTH_LEVELS,
  KEYS_PER_SET,
  LEAST_SETS,
  Prelude,
  SetOf,
  SIZE_BITS,
} from '../../native-layout/table.js';

/** How many low bits of a level's number of sets are zero. */
function exponentOf(sets: number): number {
  return Math.max(0, 32 - Math.clz32(sets) - SIZE_BITS);
}

/** The number of sets in each level. */
function planSets(maxKeys: number): number[] {
  const total = Math.max(LEAST_SETS, Math.ceil(maxKeys / KEYS_PER_SET));
  const share = Math.ceil(total / EQUAL_LEVELS);
  const equal = (((share - 1) >> exponentOf(share)) + 1) << exponentOf(share);
  const tooLarge = GROWTH_LEVELS.findIndex((sets) => sets > equal);
  const growth = tooLarge === -1 ? GROWTH_LEVELS : GROWTH_LEVELS.slice(0, tooLarge);
  const rest = growth.reduce((left, sets) => left - sets, total);
  return [...growth, ...Array<number>(Math.round(rest / equal)).fill(equal)];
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

  constructor(index: number, start: number, sets: number) {
    const exponent = exponentOf(sets);
    this.factor = sets >> exponent;
    this.shift = HASH_BITS - exponent;
    this.salt = Number(BigInt.asIntN(31, 0x9e3779b1n ** BigInt(index + 1))) | 0;
    this.start = start;
    this.end = start + sets * SetOf.WORDS;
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

/** The slot this many words into a set, going round its end. */
export function slotAround(first: number, offset: number): number {
  return first | (offset & (SetOf.WORDS - 1));
}
