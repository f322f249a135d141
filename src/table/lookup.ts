import { Half, Prelude, SetOf, SlotOf } from '../../native-layout/table.js';
import type { KeyHasher } from './hash.js';
import { homeOffset, type Level, slotAround } from './levels.js';
import { keyHashHalves } from './scratch.js';
import type { Slots } from './slots.js';

export const enum Slot {
  NONE = -1,
  /** Nothing was found, and nothing is proved. */
  UNKNOWN = -2,
}

/** The most keys that `prepare` takes. */
export const BATCH = 32;

/** Fences count in twos, so none has this value. */
export const NO_FENCE = 1;

const hash = keyHashHalves;
const prepared = new Int32Array(2 * BATCH + 1);

/** Selects a key and looks for it with plain reads, so both the slot found and the seen word are only hints. */
export class Lookup {
  /** Where the selected key was last seen. */
  hint: number = Slot.NONE;
  /** The value of the key's fence before the last search, if that search met nothing like the key. */
  clearAtFence: number = NO_FENCE;
  /** The deepest level searched since the last `prepare`, which is as deep as the next one goes. */
  private deepest = 0;
  private readonly firstLevel: Level;

  constructor(
    private readonly slots: Slots,
    private readonly hasher: KeyHasher,
  ) {
    this.firstLevel = slots.levels[0]!;
  }

  find(key: string | undefined): number {
    if (key === undefined) return this.findCommon();
    this.hasher.compute(key);
    return this.findHashed();
  }

  /** Hashes up to `BATCH` keys and pulls their sets into the cache together, so that the misses overlap. */
  prepare(keys: readonly (string | undefined)[], from: number, count: number): void {
    const { slots, hasher } = this;
    for (let i = 0; i < count; i++) {
      hasher.compute(keys[from + i] ?? '');
      prepared[2 * i] = hash[Half.HIGH]!;
      prepared[2 * i + 1] = hash[Half.LOW]!;
    }
    const halves = slots.halves;
    let touched = 0;
    for (let level = 0; level <= this.deepest; level++) {
      const sets = slots.levels[level]!;
      for (let i = 0; i < 2 * count; i += 2) {
        const at = sets.setOf(prepared[i]!, prepared[i + 1]!) << 1;
        touched ^= halves[at]! ^ halves[at | SetOf.WORDS]!;
      }
    }
    this.deepest = 0;
    // Stored, or the compiler would drop the reads.
    prepared[2 * BATCH] = touched;
  }

  /** `find`, for a string among the keys last prepared. */
  findPrepared(index: number): number {
    hash[Half.HIGH] = prepared[2 * index]!;
    hash[Half.LOW] = prepared[2 * index + 1]!;
    return this.findHashed();
  }

  private findCommon(): number {
    this.slots.glance(Prelude.COMMON_SLOT);
    this.hint = Prelude.COMMON_SLOT;
    return Prelude.COMMON_SLOT;
  }

  private findHashed(): number {
    const low = hash[Half.LOW]!;
    const slots = this.slots;
    const first = this.firstLevel.setOf(hash[Half.HIGH]!, low);
    // Most keys of a small limiter are in their home slot, and nearly all the rest are just after it.
    let slot = first | homeOffset(low);
    for (let tries = 0; tries < 2 && !slots.mayBe(slot, low); tries++) slot = slotAround(first, slot + SlotOf.WORDS);
    if (!slots.glanceIfOwn(slot)) slot = this.search();
    this.hint = slot;
    return slot;
  }

  private search(): number {
    const slots = this.slots;
    const high = hash[Half.HIGH]!;
    const low = hash[Half.LOW]!;
    // Loaded first, so that the reads below see every claim that this value counts.
    let fence = slots.loadFence();
    const { halves, levels, depth } = slots;
    for (let level = 0; level < depth; level++) {
      const first = levels[level]!.setOf(high, low);
      const at = (first | SlotOf.KEY) << 1;
      if (level > this.deepest) this.deepest = level;
      // `mayBe` for all eight slots. Written out, it lets the cache misses of several levels overlap.
      // biome-ignore format: the columns show the pattern
      if (
        halves[at] !== low && halves[at | 4] !== low && halves[at | 8] !== low && halves[at | 12] !== low &&
        halves[at | 16] !== low && halves[at | 20] !== low && halves[at | 24] !== low && halves[at | 28] !== low
      ) continue;
      for (let slot = first; slot < first + SetOf.WORDS; slot += SlotOf.WORDS) {
        if (slots.mayBe(slot, low) && slots.glanceIfOwn(slot)) return slot;
      }
      fence = NO_FENCE;
    }
    this.clearAtFence = fence;
    return Slot.UNKNOWN;
  }
}
