import type { WindowAlgorithm } from '../../algorithms/limit.js';
import { LONGEST_LOG, Tally } from '../../algorithms/tally.js';
import { grant, type Terms } from '../../algorithms/usage.js';
import { type Order, type Reading, type Receipt, Status, Verb } from './protocol.js';
import { type Account, keepsLimit, newAccount, type Rules, type Visit } from './rules.js';

/** Bookings fill a window to this size. Charges may add a whole log to it. */
export const MOST_ENTRIES = LONGEST_LOG + 500;

const tallies = new Map<string, Tally>();

/** Good until the next call. */
export function tallyOf({ entries = [], atUs }: Reading, { algorithm, bottom }: Terms, nowUs = atUs): Tally {
  if (!tallies.has(algorithm)) tallies.set(algorithm, new Tally(algorithm as WindowAlgorithm));
  return tallies.get(algorithm)!.load(bottom, nowUs, entries);
}

/** When a cost is booked for, behind any that are booked already. Undefined if it is not. */
export function bookingTime(window: Reading, terms: Terms, cost: number): number | undefined {
  const tally = tallyOf(window, terms);
  const isBookable = cost > 0 && cost <= terms.burst && window.blockedUs === 0 && tally.size < MOST_ENTRIES;
  return isBookable ? window.atUs + tally.usUntil(terms.burst - cost) : undefined;
}

function settle(window: Account, tally: Tally): void {
  window.entries = tally.entries();
  window.used = Math.max(tally.used(), tally.isQueued ? window.terms.burst + 1 : 0);
}

function broughtForward(stored: Account | undefined, order: Visit, exactUs: number): Account {
  const nowUs = Math.floor(exactUs);
  const window = newAccount(order, nowUs);
  window.entries = [];
  if (stored === undefined) return window;
  const tally = tallyOf(stored, stored.terms, nowUs);
  window.blockedUs = Math.max(0, stored.blockedUs - (nowUs - stored.atUs));
  if (keepsLimit(stored, order) && (tally.size > 0 || window.blockedUs > 0)) {
    window.terms = stored.terms;
    window.isPlan = stored.isPlan;
  }
  if (window.terms.bottom !== stored.terms.bottom) tally.rebase(window.terms.bottom, nowUs);
  if (tally.size > 0) window.wasFullUs = stored.wasFullUs;
  settle(window, tally);
  return window;
}

function change(window: Account, { verb, amount, withdrawnAtUs, coverUs }: Order): void {
  const tally = tallyOf(window, window.terms);
  const entryUs = tally.stamp(withdrawnAtUs + coverUs);
  // A booking that falls due may take the total past the most that a charge can.
  const chargeable = Math.max(0, Number.MAX_SAFE_INTEGER - window.used);
  if (verb === Verb.REFUND) tally.refund(amount);
  if (verb === Verb.CHARGE) tally.add(window.atUs, Math.min(amount, chargeable));
  if (verb === Verb.BLOCK) window.blockedUs = Math.max(window.blockedUs, amount);
  if (verb === Verb.RESET) tally.size = window.blockedUs = 0;
  if (verb === Verb.RETURN && withdrawnAtUs >= window.wasFullUs) tally.remove(amount, entryUs, entryUs);
  settle(window, tally);
}

function book(window: Account, cost: number): void {
  const atUs = bookingTime(window, window.terms, cost);
  const tally = tallyOf(window, window.terms);
  if (atUs !== undefined) tally.add(atUs, cost);
  settle(window, tally);
}

function apply(window: Account, order: Order): Receipt {
  if (order.verb >= Verb.REFUND) change(window, order);
  const { used, blockedUs, atUs, entries, terms } = window;
  if (order.verb === Verb.TAKE) {
    grant(window, order.costs, terms);
    const tally = tallyOf(window, terms);
    tally.add(atUs, window.used - used);
    settle(window, tally);
    if (order.amount > 0) book(window, order.amount);
  }
  return { status: Status.DONE, used, part: 0, blockedUs, stock: 0, atUs, entries };
}

export const WINDOW_RULES: Rules = {
  broughtForward,
  apply,
  usUntil: (window, used) => Math.max(window.blockedUs, tallyOf(window, window.terms).usUntil(used)),
};
