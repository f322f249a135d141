import { Form, Half, SetOf, SlotOf, Word } from '../../native-layout/table.js';
import { systemMs } from '../clock/monotonic.js';
import { homeOffset, slotAround } from './levels.js';
import { Slot } from './lookup.js';
import { keyHashHalves, seenWord } from './scratch.js';
import type { Slots } from './slots.js';

/** How long a contested claim keeps other keys away. After that, its thread may be dead. */
const CLAIM_MS = 10;
/** After a thorough look at a set has found nothing, this many claims make do with a quick one at its level. */
const QUICK_CLAIMS = 32;

/** What the table asks of its user about live words, which are those neither vacant nor pending. */
export interface Tenants {
  /** Takes a new reading of the time, against which words are then judged. */
  refresh(): void;
  /** Whether those judgements still hold for words loaded before this call. */
  isCurrent(): boolean;
  /** Element 0 is a bound, for a quick scan: a word whose form and payload are above it is not worth a closer look. */
  freeUpTo(): BigInt64Array;
  /** Whether the seen word is free. Unless `thorough`, it may say no to a word that would take long to judge. */
  isFree(slot: number, thorough: boolean): boolean;
  /** For the seen word: 0 if it is free, Infinity if it must stay, and otherwise how much is lost by evicting it. */
  weigh(slot: number): number;
  /** For the seen word: how long until its weight is finite. */
  msUntilEvictable(slot: number): number;
  evicted(): void;
}

const seen = seenWord;
const hash = keyHashHalves;
const lightestWord = new BigInt64Array(new ArrayBuffer(8));

/**
 * Finds room for the selected key among its candidates, which are its sets in the open levels. A claim returns the
 * slot, with its pending word as the seen one, or `Slot.UNKNOWN` if it must be tried again.
 */
export class Room {
  private lightestWeight = Number.POSITIVE_INFINITY;
  private readonly quickClaims: number[];

  constructor(
    private readonly slots: Slots,
    private readonly tenants: Tenants,
  ) {
    this.quickClaims = slots.levels.map(() => 0);
  }

  /** Claims the first slot that is plainly free, going round each set from the key's home slot. */
  claimFree(): number {
    const { slots, tenants, quickClaims } = this;
    const low = hash[Half.LOW]!;
    const words = slots.words;
    const freeUpTo = tenants.freeUpTo();
    for (let level = 0; level < slots.depth; level++) {
      const first = slots.levels[level]!.setOf(hash[Half.HIGH]!, low);
      const isThorough = quickClaims[level] === 0;
      for (let i = 0; i < SetOf.WORDS; i += SlotOf.WORDS) {
        const slot = slotAround(first, homeOffset(low) + i);
        if (i > 0 && BigInt.asUintN(Word.STATE_BITS, words[slot]!) > freeUpTo[0]!) continue;
        slots.glance(slot);
        // Nearly every such claim is uncontested, so it saves a clock read and has no deadline.
        if (slots.form() === Form.VACANT || tenants.isFree(slot, isThorough || i === 0))
          return this.claim(slot, 0, false);
      }
      // Ended records must be recycled before a deeper level is touched, but looking is slow beside many live ones.
      quickClaims[level] = isThorough ? QUICK_CLAIMS : quickClaims[level]! - 1;
    }
    return Slot.UNKNOWN;
  }

  /** Tries a free slot, then a new level, then an eviction. `Slot.NONE` if there is no room. */
  claimAny(): number {
    const { slots, tenants } = this;
    tenants.refresh();
    // A full table is weighed for every new key. Glances will do to pick a slot, since the claim's CAS proves its word.
    let slot = slots.depth === slots.levels.length ? this.lightest(true) : Slot.NONE;
    if (slot === Slot.NONE) slot = this.lightest(false);
    if (!tenants.isCurrent()) return Slot.UNKNOWN;
    const evicts = this.lightestWeight > 0;
    if (evicts && slots.deepen()) return Slot.UNKNOWN;
    return slot === Slot.NONE ? slot : this.claim(slot, Math.floor(systemMs()) + CLAIM_MS, evicts);
  }

  /** 0 if `claimAny` would find room now. */
  msUntilRoom(): number {
    const { slots, tenants } = this;
    if (slots.loadDepth() < slots.levels.length) return 0;
    let soonest: number;
    do {
      tenants.refresh();
      soonest = Number.POSITIVE_INFINITY;
      this.loadEach(false, (slot) => {
        soonest = Math.min(soonest, slots.isLive() ? tenants.msUntilEvictable(slot) : this.msUntilUnclaimed());
        return soonest > 0;
      });
    } while (!tenants.isCurrent());
    return soonest;
  }

  private lightest(glances: boolean): number {
    let lightest: number = Slot.NONE;
    this.lightestWeight = Number.POSITIVE_INFINITY;
    this.loadEach(glances, (slot) => {
      const weight = this.weigh(slot);
      if (weight < this.lightestWeight) {
        lightest = slot;
        this.lightestWeight = weight;
        lightestWord[0] = seen[0]!;
      }
      return weight > 0;
    });
    seen[0] = lightestWord[0]!;
    return lightest;
  }

  /** Loads each candidate in turn, for as long as `visit` returns true. */
  private loadEach(glances: boolean, visit: (slot: number) => boolean): void {
    const slots = this.slots;
    for (let level = 0; level < slots.depth; level++) {
      const first = slots.levels[level]!.setOf(hash[Half.HIGH]!, hash[Half.LOW]!);
      for (let slot = first; slot < first + SetOf.WORDS; slot += SlotOf.WORDS) {
        slots.glance(slot);
        if (!glances || slots.form() === Form.SPILLED) slots.load(slot);
        if (!visit(slot)) return;
      }
    }
  }

  private weigh(slot: number): number {
    if (this.slots.isLive()) return this.tenants.weigh(slot);
    return this.msUntilUnclaimed() > 0 ? Number.POSITIVE_INFINITY : 0;
  }

  /** For a seen word that is not live. */
  private msUntilUnclaimed(): number {
    const deadlineMs = this.slots.payload();
    return deadlineMs === 0 ? 0 : Math.max(0, deadlineMs - Math.floor(systemMs()));
  }

  private claim(slot: number, deadlineMs: number, evicts: boolean): number {
    const slots = this.slots;
    const previousKey = slots.words[slot | SlotOf.KEY]!;
    // The state word goes first: until it turns over, the old tenant may still come back to life.
    if (!slots.turnOver(slot, Form.PENDING, deadlineMs)) return Slot.UNKNOWN;
    if (evicts) this.tenants.evicted();
    if (slots.rename(slot, previousKey)) return slot;
    // A claim with no name serves nobody.
    slots.turnOver(slot, Form.VACANT, 0);
    return Slot.UNKNOWN;
  }
}
