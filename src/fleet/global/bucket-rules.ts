import { elapse, grant, refill, usUntil } from '../../algorithms/usage.js';
import { type Order, type Receipt, Status, Verb } from './protocol.js';
import { type Account, keepsLimit, newAccount, type Rules, type Visit } from './rules.js';

function broughtForward(stored: Account | undefined, order: Visit, nowUs: number): Account {
  if (stored === undefined) return newAccount(order, nowUs);
  const { terms, isPlan } =
    keepsLimit(stored, order) && usUntil(stored, 0, stored.terms) > nowUs - stored.atUs ? stored : order;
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

function take(bucket: Account, { terms, costs, amount, spared, reserve, coverUs }: Order): Receipt {
  const { top, bottom, burst } = terms;
  const { used, part, blockedUs, atUs } = bucket;
  const grantsAll = grant(bucket, costs, terms);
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

function change(bucket: Account, order: Order): Receipt {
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

function receiptFor({ used, part, blockedUs, atUs, terms }: Account, order: Order): Receipt {
  return { status: Status.DONE, used, part: part * (order.terms.bottom / terms.bottom), blockedUs, stock: 0, atUs };
}

export const BUCKET_RULES: Rules = {
  broughtForward,
  apply(bucket, order) {
    if (order.verb === Verb.PEEK) return receiptFor(bucket, order);
    return order.verb === Verb.TAKE ? take(bucket, order) : change(bucket, order);
  },
  usUntil: (bucket, used) => usUntil(bucket, used, bucket.terms),
};
