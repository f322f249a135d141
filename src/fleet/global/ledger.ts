import { elapse, grant, refill, type Terms, type Usage, usUntil } from '../../algorithms/usage.js';
import { type Order, type Receipt, Status, Verb } from './protocol.js';

/** How many buckets each new key looks at for a full one, and how many more when there is no room. */
const SWEEP = 2;
const SEARCH = 64;
const SWEEP_EACH_BEAT = 2000;

interface Bucket extends Usage {
  atUs: number;
  terms: Terms;
  isPlan: boolean;
  /** When it was last seen full. Nothing withdrawn before that is still missing from it. */
  wasFullUs: number;
}

function broughtForward(stored: Bucket | undefined, order: Order, nowUs: number): Bucket {
  if (stored === undefined)
    return { used: 0, part: 0, blockedUs: 0, atUs: nowUs, terms: order.terms, isPlan: order.isPlan, wasFullUs: nowUs };
  // Whoever blocks a key, or settles up with it through the quota itself, may not know its plan.
  const keeps = order.verb === Verb.BLOCK || (order.verb >= Verb.REFUND && stored.isPlan && !order.isPlan);
  const { terms, isPlan } = keeps && usUntil(stored, 0, stored.terms) > nowUs - stored.atUs ? stored : order;
  const bucket = { ...stored, atUs: nowUs, terms, isPlan };
  let fromUs = stored.atUs;
  if (stored.terms.top !== terms.top || stored.terms.bottom !== terms.bottom) {
    const changeUs = order.sinceUs > 0 && !stored.isPlan ? Math.min(Math.max(order.sinceUs, fromUs), nowUs) : nowUs;
    elapse(bucket, changeUs - fromUs, stored.terms);
    bucket.part = (bucket.part * terms.bottom) / stored.terms.bottom;
    fromUs = changeUs;
  }
  elapse(bucket, nowUs - fromUs, terms);
  if (bucket.used === 0) bucket.wasFullUs = nowUs;
  return bucket;
}

function take(bucket: Bucket, { terms, costs, amount, spared, reserve, coverUs }: Order): Receipt {
  const { top, bottom, burst } = terms;
  const { used, part, blockedUs, atUs } = bucket;
  const grantsAll = grant(bucket, costs, burst);
  const cover = (coverUs * top) / bottom;
  const covers = coverUs > 0 && bucket.used > used;
  // A stalled node must not drain the bucket for the others.
  if (covers && cover > 1 && bucket.used + cover > burst / 2) {
    bucket.used = used;
    return { status: Status.UNCOVERED, used, part, blockedUs, stock: 0, atUs };
  }
  const rest = burst - bucket.used;
  const stock = grantsAll ? Math.min(amount, rest - Math.floor(Math.min(spared * rest, reserve))) : 0;
  bucket.used += stock;
  if (covers) refill(bucket, -coverUs * top, bottom);
  return { status: Status.DONE, used, part, blockedUs, stock, atUs };
}

function change(bucket: Bucket, order: Order): Receipt {
  const { verb, amount } = order;
  const { top, bottom } = bucket.terms;
  if (verb === Verb.REFUND) bucket.used = Math.max(0, bucket.used - amount);
  if (verb === Verb.CHARGE) bucket.used = Math.min(bucket.used + amount, Number.MAX_SAFE_INTEGER);
  if (verb === Verb.BLOCK) bucket.blockedUs = Math.max(bucket.blockedUs, amount);
  if (verb === Verb.RESET) bucket.used = bucket.blockedUs = 0;
  if (verb === Verb.RETURN && order.withdrawnAtUs >= bucket.wasFullUs)
    refill(bucket, Math.max(0, amount * bottom - Math.max(0, bucket.atUs - order.withdrawnAtUs) * top), bottom);
  if (bucket.used === 0) bucket.part = 0;
  return receiptFor(bucket, order);
}

function receiptFor({ used, part, blockedUs, atUs, terms }: Bucket, order: Order, status = Status.DONE): Receipt {
  return { status, used, part: part * (order.terms.bottom / terms.bottom), blockedUs, stock: 0, atUs };
}

/** One quota's buckets in this thread's memory. It gives the answers that the script gives in Redis. */
export class Ledger {
  private readonly buckets = new Map<string, Bucket>();
  private cursor = this.buckets.entries();

  constructor(
    private readonly maxKeys: number,
    private readonly evicts: boolean,
  ) {}

  apply(order: Order, nowUs: number): Receipt {
    const stored = this.buckets.get(order.bucket);
    const bucket = broughtForward(stored, order, nowUs);
    if (order.verb === Verb.PEEK) return receiptFor(bucket, order);
    const receipt = order.verb === Verb.TAKE ? take(bucket, order) : change(bucket, order);
    if (bucket.used === 0 && bucket.blockedUs === 0) this.buckets.delete(order.bucket);
    else if (stored !== undefined || this.makeRoom(nowUs)) this.buckets.set(order.bucket, bucket);
    else return receiptFor(bucket, order, Status.NO_ROOM);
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
    if (usUntil(bucket, Math.floor(share * terms.burst), terms) <= nowUs - bucket.atUs) this.buckets.delete(name);
  }
}
