// The slot protocol: finding a key's slot, and agreeing on one for a new key. docs/architecture.md gives the argument.

import { Form, Half, Prelude, SetOf, SlotOf, Word } from '../../native-layout/table.js';
import { systemNs } from '../clock/monotonic.js';
import type { KeyHash } from './hash.js';
import type { Level } from './levels.js';
import { seenWord, seenWordHalves } from './seen.js';
import type { Slots } from './slots.js';

export const enum Slot {
  NONE = -1,
  /** From `find` only: plain reads saw no slot, which proves nothing. */
  UNSEEN = -2,
}

export const BATCH = 32;

/** How long a contested claim keeps other keys away. After that, its thread may be dead. */
const CLAIM_MS = 10;

/** What the table asks of its user about live words, which are those neither vacant nor pending. */
export interface Tenants {
  /** Takes a new reading of the time, against which words are then judged. */
  refresh(): void;
  /** Whether those judgements still hold for words loaded before this call. */
  isCurrent(): boolean;
  /** Element 0 is a bound, for a quick scan: a word whose form and payload are above it is not worth a closer look. */
  freeUpTo(): BigInt64Array;
  /** A quick test of the seen word. It may say no to a free word, but never yes to one in use. */
  isFree(): boolean;
  /** For the seen word: 0 if it is free, Infinity if it must stay, and otherwise how much is lost by evicting it. */
  weigh(slot: number): number;
  /** For the seen word: how long until its weight is finite. */
  msUntilEvictable(slot: number): number;
  evicted(): void;
}

function systemMs(): number {
  return Number(systemNs() / 1_000_000n);
}

function homeOffset(hashLow: number): number {
  return (hashLow >>> 29) << 1;
}

function lowestBit(bits: number): number {
  return 31 - Math.clz32(bits & -bits);
}

const seen = seenWord;
const seenHalves = seenWordHalves;
const prepared = new Int32Array(2 * BATCH + 1);
const keyWord = new BigInt64Array(1);
const keyHalves = new Int32Array(keyWord.buffer);

/** `find` selects a key, and the other methods work on that key. Those that return a slot leave its word as seen. */
export class Table {
  /** Where the key was last seen. */
  private hint: number = Slot.NONE;
  /** A pending slot of the key, and its word, as they were before the next pass begins. */
  private rememberedSlot: number = Slot.NONE;
  private readonly remembered = new BigInt64Array(1);
  private readonly firstLevel: Level;
  private lightestWeight = Number.POSITIVE_INFINITY;

  constructor(
    private readonly slots: Slots,
    private readonly hash: KeyHash,
    private readonly tenants: Tenants,
  ) {
    this.firstLevel = slots.levels[0]!;
  }

  /** Looks with plain reads only, so both the slot and the seen word are hints. */
  find(key: string | undefined): number {
    if (key !== undefined) return this.findKey(key);
    this.slots.glance(Prelude.COMMON_SLOT);
    this.hint = Prelude.COMMON_SLOT;
    return Prelude.COMMON_SLOT;
  }

  /** Hashes up to `BATCH` keys and pulls their sets into the cache together, so that the misses overlap. */
  prepare(keys: readonly (string | undefined)[], from: number, count: number): void {
    const { slots, hash } = this;
    for (let i = 0; i < count; i++) {
      hash.compute(keys[from + i] ?? '');
      prepared[2 * i] = hash.high;
      prepared[2 * i + 1] = hash.low;
    }
    const halves = slots.halves;
    let touched = 0;
    for (let level = 0; level < slots.depth; level++) {
      const sets = slots.levels[level]!;
      for (let i = 0; i < 2 * count; i += 2) {
        const at = sets.setOf(prepared[i]!, prepared[i + 1]!) << 1;
        touched ^= halves[at]! ^ halves[at | SetOf.WORDS]!;
      }
    }
    // Stored, or the compiler would drop the reads.
    prepared[2 * BATCH] = touched;
  }

  /** `find`, for a string among the keys last prepared. */
  findPrepared(index: number): number {
    this.hash.high = prepared[2 * index]!;
    this.hash.low = prepared[2 * index + 1]!;
    return this.findHashed();
  }

  /** The key's live slot, if it has one. */
  locate(): number {
    if (this.confirmHint()) return this.hint;
    const slot = this.pass();
    return slot !== Slot.NONE && this.slots.form() !== Form.PENDING ? slot : Slot.NONE;
  }

  /** The key's live slot, or else a pending one that all threads agree on. `Slot.NONE` if there is no room. */
  acquire(): number {
    if (this.confirmHint()) return this.hint;
    this.rememberedSlot = Slot.NONE;
    if (this.hint === Slot.UNSEEN) this.claimFree();
    for (;;) {
      const slot = this.settle();
      if (slot !== Slot.NONE) return slot;
      // A rival may have given the last room to this very key.
      if (!this.claimAny()) return this.settle();
    }
  }

  /** 0 if `acquire` would find room for a key that has no slot. */
  msUntilRoom(): number {
    const { slots, hash, tenants } = this;
    if (slots.loadDepth() < slots.levels.length) return 0;
    let soonest: number;
    do {
      tenants.refresh();
      soonest = Number.POSITIVE_INFINITY;
      for (let level = 0; level < slots.depth && soonest > 0; level++) {
        const first = slots.levels[level]!.setOf(hash.high, hash.low);
        for (let slot = first; slot < first + SetOf.WORDS; slot += SlotOf.WORDS) {
          slots.load(slot);
          soonest = Math.min(soonest, this.isLive() ? tenants.msUntilEvictable(slot) : this.msUntilUnclaimed());
        }
      }
    } while (!tenants.isCurrent());
    return soonest;
  }

  private findKey(key: string): number {
    this.hash.compute(key);
    return this.findHashed();
  }

  private findHashed(): number {
    const { high, low } = this.hash;
    // Most keys of a small limiter are in their home slot, and a branch that says so lets the processor run ahead.
    const home = this.firstLevel.setOf(high, low) | homeOffset(low);
    const slot = this.glanceIfOwn(home) ? home : this.search();
    this.hint = slot;
    return slot;
  }

  private search(): number {
    const slots = this.slots;
    const { high, low } = this.hash;
    for (let level = 0; level < slots.depth; level++) {
      const first = slots.levels[level]!.setOf(high, low);
      for (let ways = slots.matches(first, low); ways !== 0; ways &= ways - 1) {
        const slot = first + lowestBit(ways) * SlotOf.WORDS;
        if (this.glanceIfOwn(slot)) return slot;
      }
    }
    return Slot.UNSEEN;
  }

  private glanceIfOwn(slot: number): boolean {
    const slots = this.slots;
    const at = (slot + SlotOf.KEY) << 1;
    slots.glance(slot);
    return slots.halves[at | Half.HIGH] === this.keyHigh() && slots.halves[at] === this.hash.low;
  }

  /** The high half of the key word that makes the seen word this key's. */
  private keyHigh(): number {
    return (seenHalves[Half.HIGH]! & Word.GENERATION_MASK) | (this.hash.high & Word.FINGERPRINT_MASK);
  }

  private isLive(): boolean {
    return this.slots.form() > Form.PENDING;
  }

  private confirmHint(): boolean {
    if (this.hint < 0) return false;
    if (this.hint !== Prelude.COMMON_SLOT) return this.loadIfOwn(this.hint) && this.isLive();
    this.slots.load(Prelude.COMMON_SLOT);
    return true;
  }

  private loadIfOwn(slot: number): boolean {
    this.slots.load(slot);
    // The key word names the owner of this state word only if their generations agree.
    keyWord[0] = Atomics.load(this.slots.words, slot + SlotOf.KEY);
    return (
      keyHalves[Half.LOW] === this.hash.low &&
      keyHalves[Half.HIGH] === this.keyHigh() &&
      this.slots.form() !== Form.VACANT
    );
  }

  /** A pending slot is the key's once a whole pass, begun after it was seen, finds no other. */
  private settle(): number {
    for (;;) {
      const slot = this.pass();
      if (slot === Slot.NONE || this.isLive()) return slot;
      if (slot === this.rememberedSlot && seen[0] === this.remembered[0]) return slot;
      this.remember(slot);
    }
  }

  /** Returns the key's live slot, or else its first pending one, having cancelled all other claims of the key. */
  private pass(): number {
    const { slots, hash } = this;
    const { high, low } = hash;
    restart: for (;;) {
      // All passes for a key are ordered by this one word, so the plain reads below see every claim made before it.
      Atomics.add(slots.halves, Prelude.FENCES + (low & (Prelude.FENCE_COUNT - 1)), 1);
      // Loaded after the claim, or a rival's claim could sit in a level that is never scanned.
      const depth = slots.loadDepth();
      let kept: number = Slot.NONE;
      for (let level = 0; level < depth; level++) {
        const first = slots.levels[level]!.setOf(high, low);
        for (let ways = slots.matches(first, low); ways !== 0; ways &= ways - 1) {
          const slot = first + lowestBit(ways) * SlotOf.WORDS;
          if (kept === Slot.NONE) {
            if (this.loadIfOwn(slot)) kept = slot;
          } else {
            kept = this.keepOne(kept, slot);
            if (kept === Slot.NONE) continue restart;
          }
        }
      }
      this.hint = kept;
      return kept;
    }
  }

  /**
   * Of the slot whose word is seen and a later one, keeps the live one or else the earlier, and cancels the other.
   * `Slot.NONE` if that one changed first.
   */
  private keepOne(earlier: number, later: number): number {
    const slots = this.slots;
    const earlierWord = seen[0]!;
    const earlierIsLive = this.isLive();
    if (this.loadIfOwn(later)) {
      if (this.isLive()) {
        const laterWord = seen[0]!;
        seen[0] = earlierWord;
        // Two live words were never live at once: the earlier has ended since it was loaded.
        if (earlierIsLive || !slots.turnOver(earlier, Form.VACANT, 0)) return Slot.NONE;
        seen[0] = laterWord;
        return later;
      }
      if (!slots.turnOver(later, Form.VACANT, 0)) return Slot.NONE;
    }
    seen[0] = earlierWord;
    return earlier;
  }

  private remember(slot: number): void {
    this.rememberedSlot = slot;
    this.remembered[0] = seen[0]!;
  }

  /** Tries to claim the first slot that looks free, going round each set from the key's home way. */
  private claimFree(): void {
    const { slots, tenants } = this;
    const { high, low } = this.hash;
    const words = slots.words;
    const freeUpTo = tenants.freeUpTo();
    for (let level = 0; level < slots.depth; level++) {
      const first = slots.levels[level]!.setOf(high, low);
      for (let i = 0; i < SetOf.WORDS; i += SlotOf.WORDS) {
        const slot = first | ((homeOffset(low) + i) & (SetOf.WORDS - 1));
        if (BigInt.asUintN(Word.STATE_BITS, words[slot]!) > freeUpTo[0]!) continue;
        slots.glance(slot);
        if (slots.form() === Form.VACANT || tenants.isFree()) {
          // Nearly every such claim is uncontested, so it saves a clock read and has no deadline.
          this.claim(slot, 0);
          return;
        }
      }
    }
  }

  /** Tries a free slot, then a new level, then an eviction. False if there is no room. */
  private claimAny(): boolean {
    const { slots, tenants } = this;
    tenants.refresh();
    const slot = this.lightest();
    if (!tenants.isCurrent()) return true;
    const evicts = this.lightestWeight > 0;
    if (evicts && slots.deepen()) return true;
    if (slot === Slot.NONE) return false;
    if (this.claim(slot, systemMs() + CLAIM_MS) && evicts) tenants.evicted();
    return true;
  }

  private lightest(): number {
    const { slots, hash, tenants } = this;
    let lightest: number = Slot.NONE;
    let least = Number.POSITIVE_INFINITY;
    let word = 0n;
    for (let level = 0; level < slots.depth && least > 0; level++) {
      const first = slots.levels[level]!.setOf(hash.high, hash.low);
      for (let slot = first; slot < first + SetOf.WORDS && least > 0; slot += SlotOf.WORDS) {
        slots.load(slot);
        const weight = this.isLive() ? tenants.weigh(slot) : this.msUntilUnclaimed() > 0 ? Number.POSITIVE_INFINITY : 0;
        if (weight < least) {
          lightest = slot;
          least = weight;
          word = seen[0]!;
        }
      }
    }
    seen[0] = word;
    this.lightestWeight = least;
    return lightest;
  }

  /** For a seen word that is not live. */
  private msUntilUnclaimed(): number {
    const deadlineMs = this.slots.payload();
    return deadlineMs === 0 ? 0 : Math.max(0, deadlineMs - systemMs());
  }

  /** Takes the slot from its seen word. True if that word is gone, even if the claim was then lost. */
  private claim(slot: number, deadlineMs: number): boolean {
    const slots = this.slots;
    const previousKey = slots.words[slot + SlotOf.KEY]!;
    // The state word goes first: until it turns over, the old tenant may still come back to life.
    if (!slots.turnOver(slot, Form.PENDING, deadlineMs)) return false;
    const ownKey = BigInt.asIntN(64, (BigInt(this.keyHigh() | 0) << 32n) + BigInt(this.hash.low >>> 0));
    // A CAS, so that a claimer who was paused here cannot rename a later tenant.
    if (Atomics.compareExchange(slots.words, slot + SlotOf.KEY, previousKey, ownKey) === previousKey)
      this.remember(slot);
    return true;
  }
}
