import { Counter } from '../../../native-layout/control.js';
import type { Tenants } from '../../table/room.js';
import type { Slots } from '../../table/slots.js';
import type { Counters } from '../counters.js';
import { Under } from '../cursor.js';
import { Bucket } from './bucket.js';
import { type Refill, Register } from './refill.js';

const freeBound = new BigInt64Array(1);

/** A bucket as the table sees it, when another key looks for room. */
export class BucketTenant extends Bucket implements Tenants {
  constructor(
    slots: Slots,
    refill: Refill,
    private readonly counters: Counters,
    private readonly evicts: boolean,
  ) {
    super(slots, refill);
  }

  refresh(): void {
    this.refill.refresh();
  }

  isCurrent(): boolean {
    return this.refill.store.isCurrent();
  }

  freeUpTo(): BigInt64Array {
    const refill = this.refill;
    freeBound[0] = BigInt.asIntN(64, (BigInt(refill.inlineForm | 0) << 32n) + refill.registers[Register.NOW]!);
    return freeBound;
  }

  isFree(slot: number, thorough: boolean): boolean {
    const { slots, refill } = this;
    if (slots.form() === refill.inlineForm) return this.seenOwedSteps() === 0 && this.isCurrent();
    return thorough && slots.isLive() && slots.isUnchanged(slot) && refill.read() && this.weigh(slot) === 0;
  }

  weigh(slot: number): number {
    const { slots, refill } = this;
    if (slots.form() === refill.inlineForm) {
      const used = this.seenOwedSteps() / refill.stepsPerToken;
      return used <= this.evictableUse(refill.burst) ? used : Number.POSITIVE_INFINITY;
    }
    return this.msUntilEvictable(slot) > 0 ? Number.POSITIVE_INFINITY : this.used;
  }

  msUntilEvictable(slot: number): number {
    return this.decode(slot, undefined, Under.STORED) ? this.msUntil(this.evictableUse(this.limit), true) : 1;
  }

  evicted(): void {
    this.counters.count(Counter.EVICTED);
  }

  /** With more than one token in it, a leaky bucket may have a queue. */
  private evictableUse(burst: number): number {
    return this.evicts ? Math.min(burst / 2, this.isLeaky ? 1 : burst) : 0;
  }
}
