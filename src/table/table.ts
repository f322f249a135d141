// The slot protocol: finding a key's slot, and agreeing on one for a new key. docs/architecture.md gives the argument.

import { Form, Half, Prelude, SetOf, Word } from '../../native-layout/table.js';
import { systemNs } from '../clock/monotonic.js';
import type { KeyHash } from './hash.js';
import type { Slots } from './slots.js';

export const enum Slot {
  NONE = -1,
}

/** How long a contested claim keeps other keys away. After that, its thread may be dead. */
const CLAIM_MS = 10;

/** What the table asks of its user about live words, which are those neither vacant nor pending. */
export interface Tenants {
  /** Takes a new reading of the time, against which words are then judged. */
  refresh(): void;
  /** Whether those judgements still hold for words loaded before this call. */
  isCurrent(): boolean;
  /** A quick test of a state word's halves. It may say no to a free word, but never yes to one in use. */
  looksFree(high: number, low: number): boolean;
  /** For the seen word: 0 if it is free, Infinity if it must stay, and otherwise how much is lost by evicting it. */
  weigh(slot: number): number;
  /** For the seen word: how long until its weight is finite. */
  msUntilEvictable(slot: number): number;
  evicted(): void;
}

function systemMs(): number {
  return Number(systemNs() / 1_000_000n);
}

const keyWord = new BigInt64Array(1);
const keyHalves = new Int32Array(keyWord.buffer);

/** `find` selects a key, and the other methods work on that key. Those that return a slot leave its word as seen. */
export class Table {
  /** Where the key was last seen. */
  private hint: number = Slot.NONE;
  /** Whether `find` saw nothing and no pass has been made since. */
  private missed = false;
  /** A pending slot of the key, and its word, as they were before the next pass begins. */
  private rememberedSlot: number = Slot.NONE;
  private readonly remembered = new BigInt64Array(1);
  private lightestWeight = Number.POSITIVE_INFINITY;

  constructor(
    private readonly slots: Slots,
    private readonly hash: KeyHash,
    private readonly tenants: Tenants,
  ) {}

  /** Looks with plain reads only, so both the slot and the seen word are hints. */
  find(key: string | undefined): number {
    if (key !== undefined) return this.findKey(key);
    this.slots.glance(Prelude.COMMON_SLOT);
    this.hint = Prelude.COMMON_SLOT;
    return Prelude.COMMON_SLOT;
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
    // Nearly every claim is uncontested, so the first saves a clock read and has no deadline.
    if (this.missed) this.claimFree(0);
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
        const first = slots.setOf(level, hash.high, hash.low);
        for (let slot = first; slot < first + SetOf.WAYS; slot++) {
          slots.load(slot);
          soonest = Math.min(soonest, this.isLive() ? tenants.msUntilEvictable(slot) : this.msUntilUnclaimed());
        }
      }
    } while (!tenants.isCurrent());
    return soonest;
  }

  private findKey(key: string): number {
    const { slots, hash } = this;
    hash.compute(key);
    const { high, low } = hash;
    const halves = slots.halves;
    for (let level = 0; level < slots.depth; level++) {
      const first = slots.setOf(level, high, low);
      for (let slot = first; slot < first + SetOf.WAYS; slot++) {
        const at = (slot - SetOf.WAYS) << 1;
        if (halves[at + Half.LOW] !== low) continue;
        slots.glance(slot);
        if (halves[at + Half.HIGH] === this.keyHigh() && halves[at + Half.LOW] === low) {
          this.hint = slot;
          this.missed = false;
          return slot;
        }
      }
    }
    this.hint = Slot.NONE;
    this.missed = true;
    return Slot.NONE;
  }

  /** The high half of the key word that makes the seen word this key's. */
  private keyHigh(): number {
    return this.slots.generation() | (this.hash.high & Word.FINGERPRINT_MASK);
  }

  private isLive(): boolean {
    return this.slots.form() > Form.PENDING;
  }

  private confirmHint(): boolean {
    if (this.hint === Slot.NONE) return false;
    if (this.hint !== Prelude.COMMON_SLOT) return this.loadIfOwn(this.hint) && this.isLive();
    this.slots.load(Prelude.COMMON_SLOT);
    return true;
  }

  private loadIfOwn(slot: number): boolean {
    this.slots.load(slot);
    // The key word names the owner of this state word only if their generations agree.
    keyWord[0] = Atomics.load(this.slots.words, slot - SetOf.WAYS);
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
      if (slot === this.rememberedSlot && this.slots.seen[0] === this.remembered[0]) return slot;
      this.remember(slot);
    }
  }

  /** Returns the key's live slot, or else its first pending one, having cancelled all other claims of the key. */
  private pass(): number {
    const { slots, hash } = this;
    const { high, low } = hash;
    this.missed = false;
    restart: for (;;) {
      // All passes for a key are ordered by this one word, so the plain reads below see every claim made before it.
      Atomics.add(slots.halves, Prelude.FENCES + (low & (Prelude.FENCE_COUNT - 1)), 1);
      // Loaded after the claim, or a rival's claim could sit in a level that is never scanned.
      const depth = slots.loadDepth();
      const halves = slots.halves;
      let kept: number = Slot.NONE;
      for (let level = 0; level < depth; level++) {
        const first = slots.setOf(level, high, low);
        for (let slot = first; slot < first + SetOf.WAYS; slot++) {
          if (halves[((slot - SetOf.WAYS) << 1) + Half.LOW] !== low) continue;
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
    const earlierWord = slots.seen[0]!;
    const earlierIsLive = this.isLive();
    if (this.loadIfOwn(later)) {
      if (this.isLive()) {
        const laterWord = slots.seen[0]!;
        slots.seen[0] = earlierWord;
        // Two live words were never live at once: the earlier has ended since it was loaded.
        if (earlierIsLive || !slots.turnOver(earlier, Form.VACANT, 0)) return Slot.NONE;
        slots.seen[0] = laterWord;
        return later;
      }
      if (!slots.turnOver(later, Form.VACANT, 0)) return Slot.NONE;
    }
    slots.seen[0] = earlierWord;
    return earlier;
  }

  private remember(slot: number): void {
    this.rememberedSlot = slot;
    this.remembered[0] = this.slots.seen[0]!;
  }

  /** Tries to claim the first slot that looks free. False if none does. */
  private claimFree(deadlineMs: number): boolean {
    const { slots, hash, tenants } = this;
    const halves = slots.halves;
    for (let level = 0; level < slots.depth; level++) {
      const first = slots.setOf(level, hash.high, hash.low);
      for (let slot = first; slot < first + SetOf.WAYS; slot++) {
        if (!this.looksFree(halves[(slot << 1) + Half.HIGH]!, halves[(slot << 1) + Half.LOW]!)) continue;
        slots.glance(slot);
        if (!this.looksFree(slots.seenHalves[Half.HIGH]!, slots.seenHalves[Half.LOW]!)) continue;
        if (this.isLive() && !tenants.isCurrent()) return false;
        this.claim(slot, deadlineMs);
        return true;
      }
    }
    return false;
  }

  private looksFree(high: number, low: number): boolean {
    return (high & Word.FORM_MASK) === Form.VACANT || this.tenants.looksFree(high, low);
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
      const first = slots.setOf(level, hash.high, hash.low);
      for (let slot = first; slot < first + SetOf.WAYS && least > 0; slot++) {
        slots.load(slot);
        const weight = this.isLive() ? tenants.weigh(slot) : this.msUntilUnclaimed() > 0 ? Number.POSITIVE_INFINITY : 0;
        if (weight < least) {
          lightest = slot;
          least = weight;
          word = slots.seen[0]!;
        }
      }
    }
    slots.seen[0] = word;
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
    const previousKey = slots.words[slot - SetOf.WAYS]!;
    // The state word goes first: until it turns over, the old tenant may still come back to life.
    if (!slots.turnOver(slot, Form.PENDING, deadlineMs)) return false;
    const ownKey = BigInt.asIntN(64, (BigInt(this.keyHigh()) << 32n) + BigInt(this.hash.low >>> 0));
    // A CAS, so that a claimer who was paused here cannot rename a later tenant.
    if (Atomics.compareExchange(slots.words, slot - SetOf.WAYS, previousKey, ownKey) === previousKey)
      this.remember(slot);
    return true;
  }
}
