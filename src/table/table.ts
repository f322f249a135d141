// How threads agree on one slot for a key. docs/architecture.md gives the argument.

import { Form, Half, Prelude, SetOf, SlotOf } from '../../native-layout/table.js';
import { type Lookup, NO_FENCE, Slot } from './lookup.js';
import type { Room } from './room.js';
import { keyHashHalves, seenWord } from './scratch.js';
import type { Slots } from './slots.js';

const seen = seenWord;
const hash = keyHashHalves;

/** Works on the key that the lookup last selected. Methods that return a slot leave its word as the seen one. */
export class Table {
  constructor(
    private readonly slots: Slots,
    private readonly lookup: Lookup,
    private readonly room: Room,
  ) {}

  /** The key's live slot, if it has one. */
  locate(): number {
    if (this.confirmHint()) return this.lookup.hint;
    if (this.wasAbsent()) {
      // The search counts once: a retry must look again.
      this.lookup.hint = Slot.NONE;
      return Slot.NONE;
    }
    const slot = this.pass();
    return slot !== Slot.NONE && this.slots.isLive() ? slot : Slot.NONE;
  }

  /** The key's live slot, or else a pending one that all threads agree on. `Slot.NONE` if there is no room. */
  acquire(): number {
    const { lookup, room } = this;
    if (this.confirmHint()) return lookup.hint;
    let claimed: number = Slot.UNKNOWN;
    if (lookup.hint === Slot.UNKNOWN) {
      claimed = room.claimFree();
      if (claimed < 0) claimed = room.claimAny();
    }
    if (claimed >= 0 && this.isUnopposed()) {
      lookup.hint = claimed;
      return claimed;
    }
    for (;;) {
      const slot = this.settle(claimed);
      // With no room left there is still one last pass: a rival may have given it to this very key.
      if (slot !== Slot.NONE || claimed === Slot.NONE) return slot;
      claimed = room.claimAny();
    }
  }

  private confirmHint(): boolean {
    if (this.lookup.hint < 0) return false;
    if (this.lookup.hint !== Prelude.COMMON_SLOT) return this.slots.loadIfOwn(this.lookup.hint) && this.slots.isLive();
    this.slots.load(Prelude.COMMON_SLOT);
    return true;
  }

  /** Whether the lookup has just searched every open level and met nothing like the key, so that it was not live then. */
  private wasAbsent(): boolean {
    const { slots, lookup } = this;
    const searchedDepth = slots.depth;
    return lookup.hint === Slot.UNKNOWN && lookup.clearAtFence !== NO_FENCE && slots.loadDepth() === searchedDepth;
  }

  /** After a claim: true if no other thread has worked on the key since the lookup saw nothing, which makes that a pass. */
  private isUnopposed(): boolean {
    const { slots, lookup } = this;
    const searchedDepth = slots.depth;
    return slots.crossFence() === lookup.clearAtFence && slots.loadDepth() === searchedDepth;
  }

  /** A pending slot is the key's once a whole pass, begun after it was seen, finds no other. */
  private settle(claimed: number): number {
    for (let before = claimed; ; ) {
      const wordBefore = seen[0];
      const slot = this.pass();
      if (slot === Slot.NONE || this.slots.isLive()) return slot;
      if (slot === before && seen[0] === wordBefore) return slot;
      before = slot;
    }
  }

  /** Returns the key's live slot, or else its first pending one, having cancelled all other claims of the key. */
  private pass(): number {
    const slots = this.slots;
    const high = hash[Half.HIGH]!;
    const low = hash[Half.LOW]!;
    restart: for (;;) {
      // The plain reads below see every claim whose thread crossed the fence before this.
      slots.crossFence();
      // Loaded after the claim, or a rival's claim could sit in a level that is never scanned.
      const depth = slots.loadDepth();
      let kept: number = Slot.NONE;
      for (let level = 0; level < depth; level++) {
        const first = slots.levels[level]!.setOf(high, low);
        for (let slot = first; slot < first + SetOf.WORDS; slot += SlotOf.WORDS) {
          if (!slots.mayBe(slot, low)) continue;
          if (kept === Slot.NONE) {
            if (slots.loadIfOwn(slot)) kept = slot;
          } else {
            kept = this.keepOne(kept, slot);
            if (kept === Slot.NONE) continue restart;
          }
        }
      }
      this.lookup.hint = kept;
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
    const earlierIsLive = slots.isLive();
    if (slots.loadIfOwn(later)) {
      if (slots.isLive()) {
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
}
