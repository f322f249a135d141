import { Form, Word } from '../../../native-layout/table.js';
import { Slot } from '../../table/lookup.js';
import { seenWord } from '../../table/scratch.js';
import type { Slots } from '../../table/slots.js';
import { refusalIf, Verdict, type Way } from '../cursor.js';
import { type Refill, Register } from './refill.js';
import { isSurelyBlocked } from './wide.js';

const seen = seenWord;
/** A choice between two BigInts would allocate; a store here does not. */
const next = new BigInt64Array(new ArrayBuffer(8));

/** The short way for `allow` on a bucket under the limiter's own limit. */
export class ShortWay implements Way {
  constructor(
    private readonly slots: Slots,
    private readonly refill: Refill,
  ) {}

  /** Takes the reading that `spendUnread` goes by. */
  refresh(): void {
    this.refill.refresh();
  }

  /**
   * True if it admits the cost with no new reading. Any earlier one is safe for that, because a live word is never below
   * the reading at which it was written.
   */
  spendUnread(slot: number, cost: number): boolean {
    return this.refill.store.looksCurrent() && this.spend(slot, cost) === Verdict.ADMITTED;
  }

  /** Whether `spendUnread` would admit the cost, if the glance was right. */
  holdsUnread(cost: number): boolean {
    return this.spendUnread(Slot.NONE, cost);
  }

  /** With no slot, it only looks. */
  private spend(slot: number, cost: number): Verdict {
    const { slots, refill } = this;
    if (slots.form() !== refill.inlineForm || cost > refill.maxInlineCost || cost === 0) return Verdict.UNDECIDED;
    const registers = refill.registers;
    const word = seen[0]!;
    const price = BigInt.asIntN(64, BigInt(cost | 0) * registers[Register.STEPS_PER_TOKEN]!);
    const owed = BigInt.asIntN(64, BigInt.asUintN(Word.PAYLOAD_BITS, word) - registers[Register.NOW]!);
    if (BigInt.asIntN(64, owed + price) > registers[Register.CAPACITY]!) return Verdict.REFUSED;
    if (slot === Slot.NONE) return Verdict.ADMITTED;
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
    if (verdict === Verdict.ADMITTED) return verdict;
    if (verdict === Verdict.UNDECIDED) return this.decideBlocked(slot);
    return this.refill.burstFits && this.slots.isUnchanged(slot) ? verdict : Verdict.UNDECIDED;
  }

  /** A blocked key is often the busiest, and needs none of the wide arithmetic. */
  private decideBlocked(slot: number): Verdict {
    const { slots } = this;
    const isBlocked = slots.form() === Form.SPILLED && isSurelyBlocked(slots.glanceAtRecord());
    return refusalIf(isBlocked && slots.confirm(slot));
  }
}
