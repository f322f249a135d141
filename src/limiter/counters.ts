import type { Tally } from '../../native-layout/adaptive.js';
import { Counter, Lanes } from '../../native-layout/control.js';
import { claimLane, lanesInUse, ownersOf } from '../table/lanes.js';

/** Totals over all threads since the limiter was made. */
export interface Stats {
  /** Of every call that asks for tokens. A wait counts when it ends, unless it was aborted. */
  allowed: number;
  denied: number;
  /** Of those allowed, the waits and reservations whose tokens were not there at once. */
  delayed: number;
  /** Buckets forgotten to make room for a new key. */
  evicted: number;
  /** Calls that found no room for a new key. */
  noRoom: number;
}

/** Each thread counts on a cache line of its own, so counting never makes threads contend. */
export class Counters {
  private readonly all: BigInt64Array;
  private readonly lane: BigInt64Array;
  private readonly owners: Int32Array;
  private readonly shared: boolean;

  constructor(control: SharedArrayBuffer) {
    const lane = claimLane(control);
    this.all = new BigInt64Array(control, Lanes.OFFSET, (Lanes.OWN + Lanes.SHARED) * Lanes.WORDS);
    this.lane = new BigInt64Array(control, Lanes.OFFSET + lane * Lanes.WORDS * 8, Lanes.WORDS);
    this.owners = ownersOf(control);
    this.shared = lane >= Lanes.OWN;
  }

  count(counter: Counter | Tally): void {
    if (this.shared) Atomics.add(this.lane, counter, 1n);
    else this.lane[counter] = BigInt.asIntN(64, this.lane[counter]! + 1n);
  }

  add(counter: Tally, amount: bigint): void {
    if (this.shared) Atomics.add(this.lane, counter, amount);
    else this.lane[counter] = BigInt.asIntN(64, this.lane[counter]! + amount);
  }

  stats(): Stats {
    return {
      allowed: this.total(Counter.ALLOWED),
      denied: this.total(Counter.DENIED),
      delayed: this.total(Counter.DELAYED),
      evicted: this.total(Counter.EVICTED),
      noRoom: this.total(Counter.NO_ROOM),
    };
  }

  total(counter: Counter): number {
    return Number(this.sum(counter));
  }

  sum(counter: Counter | Tally): bigint {
    const end = lanesInUse(this.owners) * Lanes.WORDS;
    let total = 0n;
    for (let at: number = counter; at < end; at += Lanes.WORDS) total += Atomics.load(this.all, at);
    return total;
  }
}
