import { Counter } from '../../native-layout/control.js';
import { Word } from '../../native-layout/table.js';
import { Slot } from '../table/lookup.js';
import { seenWord } from '../table/scratch.js';
import type { Slots } from '../table/slots.js';
import type { Table } from '../table/table.js';
import type { Bucket } from './bucket.js';
import type { Counters } from './counters.js';
import { type Refill, Register } from './refill.js';
import type { Updater } from './updater.js';

export const enum Verdict {
  ADMITTED,
  REFUSED,
  UNDECIDED,
}

/** What `take` returns in place of a number of tokens. */
export const enum Refusal {
  NO_TOKENS = -1,
  NO_ROOM = -2,
}

const seen = seenWord;
/** A choice between two BigInts would allocate; a store here does not. */
const next = new BigInt64Array(new ArrayBuffer(8));

/** The CAS loops. Each works on the key that the lookup last selected, and leaves `bucket` as it was before the write. */
export class Buckets {
  constructor(
    private readonly table: Table,
    private readonly slots: Slots,
    private readonly refill: Refill,
    private readonly bucket: Bucket,
    private readonly updater: Updater,
    private readonly counters: Counters,
  ) {}

  /**
   * The short way for `allow`: one try on a word that the lookup glanced at. Any earlier reading of the refill clock is
   * safe for an admission, because a live word is never below the reading at which it was written.
   */
  spend(slot: number, cost: number): Verdict {
    const { slots, refill } = this;
    if (slots.form() !== refill.inlineForm || cost > refill.maxInlineCost || cost === 0) return Verdict.UNDECIDED;
    const registers = refill.registers;
    const word = seen[0]!;
    const price = BigInt.asIntN(64, BigInt(cost | 0) * registers[Register.STEPS_PER_TOKEN]!);
    const owed = BigInt.asIntN(64, BigInt.asUintN(Word.PAYLOAD_BITS, word) - registers[Register.NOW]!);
    if (BigInt.asIntN(64, owed + price) > registers[Register.CAPACITY]!) return Verdict.REFUSED;
    next[0] = word + price;
    if (owed < 0n) next[0] = word + price - owed;
    // Succeeds only if the glance was right, generation and all.
    const found = Atomics.compareExchange(slots.words, slot, word, next[0]!);
    return found === word ? Verdict.ADMITTED : Verdict.UNDECIDED;
  }

  /** Decides on the glanced word with a new reading, so that a refusal is final too. */
  decide(slot: number, cost: number): Verdict {
    if (!this.refill.read()) return Verdict.UNDECIDED;
    const verdict = this.spend(slot, cost);
    if (verdict !== Verdict.REFUSED) return verdict;
    return this.refill.burstFits && this.slots.isUnchanged(slot) ? verdict : Verdict.UNDECIDED;
  }

  /** Takes as many tokens as there are, up to `most`, if there are `least`. Returns how many, or a `Refusal`. */
  take(least: number, most: number): number {
    const { bucket, refill } = this;
    let insert = most > 0 && least <= refill.burst;
    for (;;) {
      this.open(insert);
      if (!this.holds(least)) return Refusal.NO_TOKENS;
      if (most === 0) return 0;
      if (bucket.slot === Slot.NONE) {
        if (insert) return this.noRoom();
        // The burst was raised since this thread last looked.
        insert = true;
        continue;
      }
      const tokens = Math.min(most, refill.burst - bucket.used);
      if (bucket.add(tokens)) return tokens;
    }
  }

  /** Whether the open bucket would admit this cost. */
  holds(cost: number): boolean {
    const burst = this.refill.burst;
    return !this.bucket.blocked && burst > 0 && cost <= burst - this.bucket.used;
  }

  /** Retries `write` on the key's bucket until it returns true. False if the key has no slot and gets none. */
  change(insert: boolean, write: (bucket: Bucket) => boolean): boolean {
    for (;;) {
      this.open(insert);
      if (this.bucket.slot === Slot.NONE) {
        if (insert) this.noRoom();
        return false;
      }
      if (write(this.bucket)) return true;
    }
  }

  /** Reads the key's bucket. */
  open(insert: boolean): void {
    const { table, refill } = this;
    for (;;) {
      const slot = insert ? table.acquire() : table.locate();
      // The clock is read after the word, or a key could start afresh at a time already spent.
      if (!refill.read()) continue;
      if (refill.exhausted) this.updater.renewFrame();
      else if (this.bucket.decode(slot)) return;
    }
  }

  private noRoom(): Refusal {
    this.counters.count(Counter.NO_ROOM);
    return Refusal.NO_ROOM;
  }
}
