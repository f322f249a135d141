import { isWindow } from '../../algorithms/limit.js';
import type { Terms } from '../../algorithms/usage.js';
import { BUCKET_RULES } from './bucket-rules.js';
import { type Order, type Receipt, Status, Verb } from './protocol.js';
import type { Account, Rules } from './rules.js';
import { WINDOW_RULES } from './window-rules.js';

/** How many buckets each new key looks at for a full one, and how many more when there is no room. */
const SWEEP = 2;
const SEARCH = 64;
const SWEEP_EACH_BEAT = 2000;

export function rulesOf({ algorithm }: Terms): Rules {
  return isWindow(algorithm) ? WINDOW_RULES : BUCKET_RULES;
}

/** One quota's buckets in this thread's memory. */
export class Ledger {
  private readonly buckets = new Map<string, Account>();
  private cursor = this.buckets.entries();

  constructor(
    private readonly maxKeys: number,
    private readonly evicts: boolean,
  ) {}

  apply(order: Order, nowUs: number): Receipt {
    const stored = this.buckets.get(order.bucket);
    const rules = rulesOf(order.terms);
    const bucket = rules.broughtForward(stored, order, nowUs);
    const receipt = rules.apply(bucket, order);
    // A call that a window refuses leaves it on its plan, or a shorter period would wipe out what it has used.
    const isRefused =
      order.verb === Verb.TAKE && isWindow(order.terms.algorithm) && order.amount === 0 && bucket.used === receipt.used;
    if (order.verb === Verb.PEEK || (isRefused && stored?.isPlan)) return receipt;
    if (bucket.used === 0 && bucket.blockedUs === 0) this.buckets.delete(order.bucket);
    else if (stored !== undefined || this.makeRoom(nowUs)) this.buckets.set(order.bucket, bucket);
    else return { ...receipt, status: Status.NO_ROOM, stock: 0 };
    return receipt;
  }

  /** For each heartbeat, so that full buckets go even when no new key comes. */
  tidy(nowUs: number): void {
    this.sweep(SWEEP_EACH_BEAT, nowUs);
  }

  /** Looks at this many buckets, and forgets those that are full. */
  private sweep(count: number, nowUs: number): void {
    // A cursor that never moves keeps every table that the Map has outgrown.
    if (this.buckets.size === 0) this.cursor = this.buckets.entries();
    for (let left = Math.min(count, this.buckets.size); left > 0; left--) this.forgetNextIfBelow(0, nowUs);
  }

  private makeRoom(nowUs: number): boolean {
    const { buckets, maxKeys } = this;
    this.sweep(buckets.size < maxKeys ? SWEEP : SEARCH, nowUs);
    for (let left = this.evicts ? Math.min(SEARCH, maxKeys) : 0; left > 0 && buckets.size >= maxKeys; left--)
      this.forgetNextIfBelow(1 / 2, nowUs);
    return buckets.size < maxKeys;
  }

  /** Forgets the next bucket in turn if it is not blocked, and no more than this share of it is in use. */
  private forgetNextIfBelow(share: number, nowUs: number): void {
    let next = this.cursor.next();
    if (next.done) {
      this.cursor = this.buckets.entries();
      next = this.cursor.next();
    }
    const [name, bucket] = next.value!;
    const { terms } = bucket;
    if (rulesOf(terms).usUntil(bucket, Math.floor(share * terms.burst)) <= nowUs - bucket.atUs)
      this.buckets.delete(name);
  }
}
