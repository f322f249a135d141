import { Page } from '../../../native-layout/quota.js';
import { grant, type Terms, type Usage, usUntil } from '../../algorithms/usage.js';
import type { Key } from '../../limiter/arguments.js';
import { type Order, type Receipt, Verb } from '../global/protocol.js';
import type { QuotaHandle } from '../handle.js';
import { type Ask, Want } from '../messages.js';
import { Demand, smoothed } from './demand.js';
import { Shelf } from './shelf.js';
import { CALM_LIVES, holdingFor, isWorthLeasing, largestStock, lifeUs, pollUs, reserveOf } from './sizing.js';

/** A refusal is cached for no longer, so that a reset elsewhere is seen within a second. */
const TRUST_US = 750_000;
/** A reconciler that keeps stalling would only burn stock, so it asks for none for this long. */
const PAUSE_US = 1_000_000;
/** A bucket that is drained as fast as it fills is left with up to three times what refills between two calls. */
const DRY_GAPS = 5;

/** The bucket once the order was carried out. */
interface Result extends Usage {
  refused: boolean;
}

function resultOf({ costs, terms }: Order, { used, part, blockedUs, stock }: Receipt): Result {
  const result = { used, part, blockedUs, refused: false };
  result.refused = !grant(result, costs, terms);
  result.used += stock;
  return result;
}

/** Decides how much stock each key of one quota gets, and when it is asked for. */
export class Stocker {
  private readonly shelf: Shelf;
  private readonly leaseMs: number | undefined;
  /** By the number of their entry. */
  private readonly demands = new Map<number, Demand>();
  private tripUs = 0;
  /** Answers in a row that came after their stock would have expired, and when the last one did. */
  private lateAnswers = 0;
  private answeredUs = 0;

  /** Unless `eager`, only `allowLocal` gets stock. */
  constructor(
    handle: QuotaHandle,
    private readonly eager: boolean,
    private readonly random: () => number,
  ) {
    this.shelf = new Shelf(handle);
    this.leaseMs = handle.leaseMs;
    // Left by a reconciler whose thread died, if any.
    this.shelf.forgetAll();
  }

  /** The stock to ask for along with a take. If there is any, `settle` or `abandon` must follow. */
  plan({ key, want, costs, amount }: Ask, terms: Terms): Pick<Order, 'costs' | 'amount' | 'reserve'> | undefined {
    const { shelf, leaseMs } = this;
    const largest = largestStock(terms, leaseMs);
    const isLocal = want === Want.LOCAL_STOCK;
    if (largest === 0 || !(isLocal || (this.eager && isWorthLeasing(terms, largest, 1)))) return undefined;
    const demand = this.open(key, terms, true)!;
    const life = lifeUs(terms, leaseMs);
    demand.advance(shelf.nowUs, life, demand.count - shelf.count() + shelf.collectMissed());
    demand.count = shelf.count();
    shelf.keepUntil(shelf.nowUs);
    for (const cost of costs) {
      demand.noteCost(cost);
      if (cost <= largest) demand.add(cost);
    }
    if (want !== Verb.TAKE) demand.noteCost(amount);
    if (isLocal) demand.noteLocal(amount, life);
    // A call has had to wait, or is one that cannot.
    if (want !== Want.STOCK) demand.calmFromUs = shelf.nowUs + CALM_LIVES * life;
    // A cost that no stock could cover is likely to be refused, and the stock with it.
    if (demand.isAsking || costs.some((cost) => cost > largest)) return undefined;
    if (this.lateAnswers > 1 && shelf.nowUs < this.answeredUs + PAUSE_US) return undefined;
    demand.holding = holdingFor(terms, shelf.read(Page.USED), this.tripUs / life, shelf.nowUs >= demand.calmFromUs);
    const stock = shelf.stockAt(shelf.nowUs + life * demand.holding.margin);
    const wanted = demand.target(terms, largest) - stock;
    demand.isAsking = wanted > 0;
    const isShort = shelf.nowUs < shelf.read(Page.SHORT_UNTIL);
    if (!demand.isAsking) {
      if (!isShort) this.arm(demand, life * demand.holding.margin);
      return undefined;
    }
    // Stock that came in pieces could expire before it covered one large cost, so that much is asked for whole.
    const whole = isLocal && amount > 1 ? Math.max(0, amount - stock) : 0;
    return { costs: whole > 0 ? [whole] : costs, amount: wanted - whole, reserve: reserveOf(terms, isShort) };
  }

  /** Stores what the global bucket answered. */
  settle({ key, want }: Ask, order: Order, receipt: Receipt, sentUs: number, isRestock: boolean): void {
    const { shelf, leaseMs } = this;
    const { terms, verb } = order;
    if (leaseMs === 0 || verb === Verb.PEEK) return;
    const result = resultOf(order, receipt);
    const isShut = result.blockedUs > 0 || result.used > terms.burst;
    const demand = this.open(key, terms, result.refused || isRestock);
    if (verb !== Verb.TAKE || isShut) shelf.forgetOthers(demand !== undefined);
    if (demand === undefined) return;

    const { nowUs } = shelf;
    const life = lifeUs(terms, leaseMs);
    const usUntilToken = usUntil(result, terms.burst - 1, terms);
    this.tripUs = smoothed(this.tripUs, nowUs - sentUs);
    demand.noteTrip(sentUs, nowUs);
    // Answers to calls that were out together tell of one stall.
    if (nowUs < sentUs + life) this.lateAnswers = 0;
    else if (sentUs >= this.answeredUs) this.lateAnswers++;
    this.answeredUs = nowUs;
    let restockAtUs = shelf.read(Page.RESTOCK_AT);
    let shortUntilUs = shelf.read(Page.SHORT_UNTIL);
    if (isRestock) {
      const poll = pollUs(terms);
      const gapRefill = (Math.min(nowUs - demand.stockedUs, poll) * terms.top) / terms.bottom;
      const wasShort = sentUs < shortUntilUs;
      const left = terms.burst - result.used;
      const isLow = wasShort || left <= DRY_GAPS * gapRefill || left < demand.typicalCost;
      const isDry = isLow && (result.refused || receipt.stock < order.amount);
      // A caller may have been told to come back for this stock. If there is none, that caller makes the next poll.
      const isOwed = want === Want.STOCK && receipt.stock === 0;
      const pollAtUs = isOwed ? sentUs : this.nextPollUs(wasShort ? restockAtUs : sentUs, sentUs, poll);
      restockAtUs = Math.max(pollAtUs, sentUs + Math.min(usUntilToken, TRUST_US / 2));
      // A rush that only just empties the bucket gets exact answers to its end. `allowLocal` has no such choice.
      const isShort = isDry && (demand.noteDry(nowUs, life) >= poll || want === Want.LOCAL_STOCK);
      shortUntilUs = isShort ? Math.max(restockAtUs, nowUs) + poll + 2 * this.tripUs : 0;
      demand.isAsking = false;
      demand.stockedUs = nowUs;
    } else if (!demand.isAsking && verb === Verb.TAKE && nowUs >= restockAtUs) {
      // A poll that wanted no stock: the overload has left this node.
      shortUntilUs = 0;
    }
    if (isShut || verb === Verb.REFUND || verb === Verb.RESET) shortUntilUs = 0;
    const met = shelf.deliver(terms, result, {
      sentUs,
      stock: want === Verb.TAKE ? receipt.stock : result.used - receipt.used,
      // From when the call was sent: the tokens were withdrawn no earlier, however late their answer is read.
      expiresUs: sentUs + life,
      keeps: !isShut && verb !== Verb.RESET,
      trustedUntilUs: result.refused ? sentUs + TRUST_US : 0,
      shortUntilUs,
      restockAtUs,
      largest: largestStock(terms, leaseMs),
    });
    demand.add(demand.count - met);
    demand.count = shelf.count();
    if (isShut) shelf.arm(0, nowUs + Math.min(usUntilToken, TRUST_US));
    else if (isRestock && (shortUntilUs > 0 || result.refused)) shelf.arm(0, restockAtUs);
    else if (nowUs >= shortUntilUs && !demand.isAsking) this.arm(demand, life * (1 - demand.holding.margin));
  }

  /** After a call for stock that brought no answer. */
  abandon(key: Key, terms: Terms): void {
    const demand = this.open(key, terms, false);
    if (demand !== undefined) demand.isAsking = false;
  }

  /** For each heartbeat. */
  sweep(): void {
    this.shelf.dropExpired((way, tokens) => {
      // Or they would pass for demand.
      const demand = this.demands.get(way);
      if (demand !== undefined) demand.count -= tokens;
    });
  }

  close(): void {
    this.shelf.forgetAll();
  }

  private open(key: Key, terms: Terms, create: boolean): Demand | undefined {
    const { shelf } = this;
    shelf.select(key);
    const isThere = shelf.find(terms);
    if (!isThere && !create) return undefined;
    shelf.nowUs = shelf.clock.nowUs();
    if (!isThere) {
      shelf.claim(terms);
      this.demands.set(shelf.way(), new Demand(shelf.nowUs));
    }
    return this.demands.get(shelf.way());
  }

  /**
   * At a random time, or some nodes would always come just after others. Exactly one poll in each period is fairer
   * still, but only while a trip is too short to push one poll into the next.
   */
  private nextPollUs(dueUs: number, sentUs: number, poll: number): number {
    const startUs = this.tripUs < poll / 4 ? (Math.floor(dueUs / poll) + 1) * poll : sentUs + poll / 2;
    return startUs + poll * this.random();
  }

  /** Asks again when only the margin of the stock is left, or after this long. */
  private arm({ holding }: Demand, afterUs: number): void {
    const { shelf } = this;
    shelf.arm(Math.max(1, shelf.stockAt(shelf.nowUs) * holding.margin), shelf.nowUs + afterUs);
  }
}
