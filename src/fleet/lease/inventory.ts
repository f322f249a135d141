import { Stocked } from '../../../native-layout/quota.js';
import type { QuotaHandle } from '../handle.js';
import { Leases } from './leases.js';

/** The leases, with a way to those entries that have stock which spares a look at all the others. */
export class Inventory extends Leases {
  private readonly stocked: Int32Array;

  constructor(handle: QuotaHandle) {
    super(handle);
    this.stocked = new Int32Array(handle.memory, Stocked.OFFSET, Stocked.WORDS);
  }

  /** Over all keys. Tokens that have expired are among them until they are dropped. */
  stock(): number {
    let tokens = 0;
    this.openEachStocked(() => {
      tokens += this.count();
    });
    return tokens;
  }

  protected openEachStocked(visit: (way: number) => void): void {
    const { stocked } = this;
    for (let at = 0; at < Stocked.WORDS; at++) {
      for (let bits = stocked[at]!; bits !== 0; bits &= bits - 1) {
        const way = 32 * at + 31 - Math.clz32(bits & -bits);
        this.open(way);
        visit(way);
      }
    }
  }

  /** Only for the reconciler. */
  protected markStocked(way: number, hasStock: boolean): void {
    if (hasStock) this.stocked[way >> 5]! |= 1 << way;
    else this.stocked[way >> 5]! &= ~(1 << way);
  }
}
