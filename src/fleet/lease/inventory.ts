import { Entry, LeaseTable, Stocked } from '../../../native-layout/quota.js';
import { Half } from '../../../native-layout/table.js';
import type { QuotaHandle } from '../handle.js';
import { Leases } from './leases.js';

/** The leases, with a way to those entries that have stock which spares a look at all the others. */
export class Inventory extends Leases {
  private readonly stocked: Int32Array;
  private readonly halves: Int32Array;

  constructor(handle: QuotaHandle) {
    super(handle);
    this.stocked = new Int32Array(handle.memory, Stocked.OFFSET, Stocked.WORDS);
    this.halves = new Int32Array(handle.memory, LeaseTable.ENTRIES_OFFSET);
  }

  /** Of the entries that these words of the bitmap cover. Tokens that have expired count until they are dropped. */
  stock(from: number, to: number): number {
    let tokens = 0;
    this.eachStocked(from, to, (way) => {
      tokens += this.halves[2 * (way * Entry.WORDS + Entry.STOCK) + Half.LOW]!;
    });
    return tokens;
  }

  protected eachStocked(from: number, to: number, visit: (way: number) => void): void {
    const { stocked } = this;
    for (let at = from; at < to; at++) {
      for (let bits = stocked[at]!; bits !== 0; bits &= bits - 1) visit(32 * at + 31 - Math.clz32(bits & -bits));
    }
  }

  /** Only for the reconciler. */
  protected markStocked(way: number, hasStock: boolean): void {
    if (hasStock) this.stocked[way >> 5]! |= 1 << way;
    else this.stocked[way >> 5]! &= ~(1 << way);
  }
}
