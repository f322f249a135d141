import { Counter } from '../../native-layout/control.js';
import { Page } from '../../native-layout/quota.js';
import { type Terms, usUntil } from '../algorithms/usage.js';
import type { Key } from '../limiter/arguments.js';
import type { Counters } from '../limiter/counters.js';
import { type Decision, decision } from '../limiter/decision.js';
import { decide, wholeMs } from './decisions.js';
import type { QuotaHandle } from './handle.js';
import { Leases, Miss } from './lease/leases.js';

/** The decisions of `take` that one thread can make from shared memory, with no trip. Each is counted. */
export class LocalDecisions {
  readonly leases: Leases;
  /** Whether the last refusal rested on this node's stock alone, and not on a reading of the global bucket. */
  wasShort = false;
  private readonly name: string;

  constructor(
    handle: QuotaHandle,
    private readonly counters: Pick<Counters, 'count'>,
    private readonly restock: (key: Key, cost: number, plan: Terms | undefined) => void,
  ) {
    this.leases = new Leases(handle);
    this.name = handle.name;
  }

  take(key: Key, cost: number, terms: Terms, plan: Terms | undefined): Decision | undefined {
    const left = this.leases.spend(key, cost, terms);
    if (left >= 0) return this.admission(key, cost, terms, plan, left);
    return left === Miss.NO_STOCK ? this.knownRefusal(cost, terms) : undefined;
  }

  /**
   * For a call that the global bucket has refused, perhaps because this node's own stock had just emptied it. Returns
   * an admission from that stock, or else puts off the refusal's retry until this node will ask again.
   */
  reconsider(key: Key, cost: number, terms: Terms, plan: Terms | undefined, refusal: Decision): Decision | undefined {
    const left = this.leases.spend(key, cost, terms);
    if (left >= 0) return this.admission(key, cost, terms, plan, left);
    if (left === Miss.NO_STOCK && this.isShortOf(cost)) {
      refusal.retryAfterMs = Math.max(refusal.retryAfterMs, this.msUntil(this.nextChanceUs()));
      refusal.resetMs = Math.max(refusal.resetMs, refusal.retryAfterMs);
    }
    return undefined;
  }

  private admission(key: Key, cost: number, terms: Terms, plan: Terms | undefined, left: number): Decision {
    const { leases } = this;
    const remaining = Math.max(0, Math.min(terms.burst - leases.read(Page.USED) + left, terms.burst - cost));
    const made = decision(this.name, 'ok', terms.burst, remaining, 0, this.msUntil(leases.read(Page.FULL_AT)));
    this.counters.count(Counter.ALLOWED);
    if (leases.claimAsk(left)) this.restock(key, cost, plan);
    return made;
  }

  /** A refusal that the open entry justifies. */
  private knownRefusal(cost: number, terms: Terms): Decision | undefined {
    this.wasShort = this.isShortOf(cost);
    const made = this.wasShort ? this.shortage(cost, terms) : this.cachedRefusal(cost, terms);
    if (made === undefined || !this.leases.isIntact()) return undefined;
    this.counters.count(Counter.DENIED);
    if (this.wasShort) this.counters.count(Counter.OUT_OF_STOCK);
    return made;
  }

  private isShortOf(cost: number): boolean {
    const { leases } = this;
    return leases.nowUs < leases.read(Page.SHORT_UNTIL) && cost > 0 && cost <= leases.read(Page.LARGEST);
  }

  private shortage(cost: number, terms: Terms): Decision | undefined {
    const { leases } = this;
    // The call that finds a poll due makes it, and waits, so that a caller who came back when told is not refused again.
    if (leases.claimAsk(0)) return undefined;
    leases.noteMissed(cost);
    const fullAtUs = leases.read(Page.FULL_AT);
    const readyAtUs = fullAtUs - ((terms.burst - cost) * terms.bottom) / terms.top;
    const retryAfterMs = this.msUntil(Math.max(this.nextChanceUs(), readyAtUs));
    const resetMs = Math.max(retryAfterMs, this.msUntil(fullAtUs));
    return decision(this.name, 'limit', terms.burst, leases.stockAt(leases.nowUs), retryAfterMs, resetMs);
  }

  private cachedRefusal(cost: number, terms: Terms): Decision | undefined {
    const { leases } = this;
    if (leases.nowUs >= leases.read(Page.TRUSTED_UNTIL)) return undefined;
    const usage = leases.usage(terms);
    // The reading may be older than it looks, by as much as its trip.
    if (usUntil(usage, terms.burst - cost, terms) <= leases.read(Page.TRIP)) return undefined;
    return decide(this.name, terms, usage, cost, false);
  }

  /** When the next poll is due or, if it has been made, answered. */
  private nextChanceUs(): number {
    const { leases } = this;
    const dueUs = leases.read(Page.RESTOCK_AT);
    return dueUs > leases.nowUs ? dueUs : leases.nowUs + leases.read(Page.TRIP);
  }

  private msUntil(us: number): number {
    return Math.max(1, wholeMs(us - this.leases.nowUs));
  }
}
