import { threadId } from 'node:worker_threads';
import type { Tally } from '../../native-layout/adaptive.js';
import { Counter, Header32, Lanes } from '../../native-layout/control.js';

/** Totals over all threads since the limiter was made. */
export interface Stats {
  /** Decisions of `allow`, `allowMany`, `take` and `takeUpTo`. */
  allowed: number;
  denied: number;
  /** Buckets forgotten to make room for a new key. */
  evicted: number;
  /** Calls that found no room for a new key. */
  noRoom: number;
}

function claimLane(control: SharedArrayBuffer): number {
  const owners = new Int32Array(control, Header32.LANE_OWNERS * 4, Lanes.OWN);
  for (let lane = 0; lane < Lanes.OWN; lane++) {
    // A lane keeps its owner for good, since nothing runs when a thread is killed. Attaching again finds the same one.
    const owner = Atomics.compareExchange(owners, lane, 0, threadId + 1);
    if (owner === 0 || owner === threadId + 1) return lane;
  }
  return Lanes.OWN + (threadId % Lanes.SHARED);
}

/** Each thread counts on a cache line of its own, so counting never makes threads contend. */
export class Counters {
  private readonly all: BigInt64Array;
  private readonly lane: BigInt64Array;
  private readonly shared: boolean;

  constructor(control: SharedArrayBuffer) {
    const lane = claimLane(control);
    this.all = new BigInt64Array(control, Lanes.OFFSET, (Lanes.OWN + Lanes.SHARED) * Lanes.WORDS);
    this.lane = new BigInt64Array(control, Lanes.OFFSET + lane * Lanes.WORDS * 8, Lanes.WORDS);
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
      evicted: this.total(Counter.EVICTED),
      noRoom: this.total(Counter.NO_ROOM),
    };
  }

  total(counter: Counter): number {
    return Number(this.sum(counter));
  }

  sum(counter: Counter | Tally): bigint {
    let total = 0n;
    for (let at: number = counter; at < this.all.length; at += Lanes.WORDS) total += Atomics.load(this.all, at);
    return total;
  }
}
