import { Counter } from '../../native-layout/control.js';
import { Page } from '../../native-layout/quota.js';
import type { Limit } from '../algorithms/limit.js';
import { type Terms, toTerms, usUntil } from '../algorithms/usage.js';
import { type Duration, durationMs } from '../clock/duration.js';
import { show, withCode } from '../errors.js';
import { checkKey, checkTokens, type Key } from '../limiter/arguments.js';
import { Counters } from '../limiter/counters.js';
import type { Decision } from '../limiter/decision.js';
import { checkNames, LIMIT_OPTIONS, type LimitUpdate, parseUpdate } from '../limiter/options.js';
import { decide, decision, wholeMs } from './decisions.js';
import { checkHandle, type QuotaHandle } from './handle.js';
import { Leases, Miss } from './lease/leases.js';
import { largestStock } from './lease/sizing.js';
import { Want } from './messages.js';
import { type Policy, SharedPolicy } from './policy.js';
import { Requests } from './requests.js';

export interface PlanOptions {
  rate: number;
  /** Default: the quota's. */
  per?: Duration | undefined;
  burst: number;
}

/** Totals over all threads of this node, for `take` and `allowLocal`. */
export interface QuotaStats {
  allowed: number;
  denied: number;
  /** Decisions that waited for the global bucket. */
  waited: number;
  /** Decisions made without it. */
  degraded: number;
  /** Refusals for `'capacity'`. */
  noRoom: number;
}

const MOST_VIEWS = 1024;

/** What a quota and its views share on one thread. */
interface Parts {
  readonly leases: Leases;
  readonly shared: SharedPolicy;
  readonly counters: Counters;
  readonly requests: Requests;
  /** Recent views by their burst, since a server asks for the same few with every request. */
  readonly views: Map<number, Omit<PlanOptions, 'burst'> & { view: Quota }>;
}

/** One thread's way into buckets that the whole fleet shares. */
export class Quota {
  readonly name: string;
  private readonly leases: Leases;
  private readonly shared: SharedPolicy;
  private readonly counters: Counters;
  private readonly requests: Requests;
  private readonly plan: Terms | undefined;
  private readonly canLease: boolean;

  constructor(
    /** Pass this to a worker thread, and give it to `attachQuota` there. */
    readonly handle: QuotaHandle,
    private readonly parts: Parts,
  ) {
    this.name = handle.name;
    this.leases = parts.leases;
    this.shared = parts.shared;
    this.counters = parts.counters;
    this.requests = parts.requests;
    this.plan = handle.plan && toTerms(handle.plan);
    this.canLease = largestStock(this.plan ?? toTerms(handle.limit), handle.leaseMs) > 0;
  }

  /** The limit in force, and where it comes from. */
  get policy(): Policy {
    const { plan } = this.handle;
    return plan === undefined ? this.shared.read() : { ...plan, source: 'code' };
  }

  /** Takes `cost` tokens if they are there. No fault of the global bucket makes it reject. */
  take(key?: Key, cost = 1): Promise<Decision> {
    try {
      checkKey(key);
      checkTokens('cost', cost);
      const terms = this.plan ?? this.shared.terms();
      const left = this.leases.spend(key, cost, terms);
      if (left >= 0) return Promise.resolve(this.admission(key, cost, terms, left));
      const refusal = left === Miss.NO_STOCK ? this.knownRefusal(key, cost, terms) : undefined;
      return refusal === undefined ? this.requests.take(key, cost, this.plan) : Promise.resolve(refusal);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Spends leased tokens only, at once. With none at hand it says false, and asks for more in the background. */
  allowLocal(key?: Key, cost = 1): boolean {
    checkKey(key);
    checkTokens('cost', cost);
    if (!this.canLease) throw this.cannotLease();
    const { leases } = this;
    const terms = this.plan ?? this.shared.terms();
    const left = leases.spend(key, cost, terms);
    this.counters.count(left >= 0 ? Counter.ALLOWED : Counter.DENIED);
    if (left === Miss.NO_ENTRY) {
      if (cost <= terms.burst) this.requests.stockFirst(key, cost, this.plan);
    } else if (cost <= terms.burst) {
      if (left < 0 && cost <= leases.read(Page.LARGEST)) leases.noteMissed(cost);
      if (leases.claimAsk(Math.max(0, left))) this.requests.restock(Want.LOCAL_STOCK, key, cost, this.plan);
    }
    return left >= 0;
  }

  /** The global bucket's answer to a `take`, except that `remaining` is what is there now. Stores and counts nothing. */
  async peek(key?: Key, cost = 1): Promise<Decision> {
    checkKey(key);
    checkTokens('cost', cost);
    return this.requests.peek(key, cost, this.plan);
  }

  /** Gives tokens back, never above the burst. */
  async refund(key: Key, n: number): Promise<void> {
    checkTokens('n', n);
    return this.change(Want.REFUND, key, n);
  }

  /** Takes tokens even into debt, for a cost that is known only afterwards. */
  async charge(key: Key, n: number): Promise<void> {
    checkTokens('n', n);
    return this.change(Want.CHARGE, key, n);
  }

  /** Refuses the key for this long. A block only lengthens, and only `reset` lifts it. */
  async block(key: Key, duration: Duration): Promise<void> {
    return this.change(Want.BLOCK, key, durationMs('duration', duration) * 1000);
  }

  /** Makes the key as new: full, and not blocked. */
  async reset(key?: Key): Promise<void> {
    return this.change(Want.RESET, key, 0);
  }

  /** A view with another limit, for one customer's plan. It has the same name, buckets and stats. */
  withLimit(options: PlanOptions): Quota {
    checkNames(options, LIMIT_OPTIONS);
    const { rate, per, burst } = options;
    const { views } = this.parts;
    const known = views.get(burst);
    if (known !== undefined && known.rate === rate && known.per === per) return known.view;
    if (rate === undefined || burst === undefined)
      throw new TypeError(`${rate === undefined ? 'rate' : 'burst'} is required in withLimit`);
    const plan = parseUpdate({ rate, per, burst })(this.handle.limit);
    const view = new Quota(Object.freeze({ ...this.handle, plan }), this.parts);
    if (views.size === MOST_VIEWS) views.clear();
    views.set(burst, { rate, per, view });
    return view;
  }

  /** Replaces the limit on every node. What is left out is as this node's code declares it. */
  async override(limit: LimitUpdate): Promise<void> {
    return this.setOverride(parseUpdate(limit)(this.handle.limit));
  }

  async clearOverride(): Promise<void> {
    return this.setOverride(undefined);
  }

  stats(): QuotaStats {
    const { counters } = this;
    const { allowed, denied, noRoom } = counters.stats();
    return {
      allowed,
      denied,
      waited: counters.total(Counter.WAITED),
      degraded: counters.total(Counter.DEGRADED),
      noRoom,
    };
  }

  private admission(key: Key, cost: number, terms: Terms, left: number): Decision {
    const { leases } = this;
    const remaining = Math.max(0, Math.min(terms.burst - leases.read(Page.USED) + left, terms.burst - cost));
    const made = decision(this.name, 'ok', terms.burst, remaining, 0, this.msUntilFull());
    this.counters.count(Counter.ALLOWED);
    if (leases.claimAsk(left)) this.requests.restock(Want.STOCK, key, cost, this.plan);
    return made;
  }

  /** A refusal that the open entry justifies without a trip. */
  private knownRefusal(key: Key, cost: number, terms: Terms): Decision | undefined {
    const { leases } = this;
    const { nowUs } = leases;
    const tripUs = leases.read(Page.TRIP);
    const isShort = nowUs < leases.read(Page.SHORT_UNTIL) && cost > 0 && cost <= leases.read(Page.LARGEST);
    let made: Decision;
    if (isShort) {
      const retryAfterMs = Math.max(1, wholeMs(leases.read(Page.RESTOCK_AT) + tripUs - nowUs));
      const resetMs = Math.max(retryAfterMs, this.msUntilFull());
      made = decision(this.name, 'limit', terms.burst, leases.stockAt(nowUs), retryAfterMs, resetMs);
    } else {
      if (nowUs >= leases.read(Page.TRUSTED_UNTIL)) return undefined;
      const usage = leases.usage(terms);
      // The reading may be older than it looks, by as much as its trip.
      if (usUntil(usage, terms.burst - cost, terms) <= tripUs) return undefined;
      made = decide(this.name, terms, usage, cost, false);
    }
    if (!leases.isIntact()) return undefined;
    this.counters.count(Counter.DENIED);
    if (isShort) {
      leases.noteMissed(cost);
      if (leases.claimAsk(0)) this.requests.restock(Want.STOCK, key, cost, this.plan);
    }
    return made;
  }

  private msUntilFull(): number {
    return Math.max(1, wholeMs(this.leases.read(Page.FULL_AT) - this.leases.nowUs));
  }

  private change(want: Want, key: Key, amount: number): Promise<void> {
    checkKey(key);
    return this.requests.change(want, key, amount, this.plan);
  }

  private setOverride(limit: Limit | undefined): Promise<void> {
    if (this.plan !== undefined)
      throw new TypeError('A withLimit view keeps its own limit. Override the quota that it came from');
    return this.requests.change(Want.OVERRIDE, undefined, 0, undefined, limit);
  }

  private cannotLease(): Error {
    const message =
      `Quota ${show(this.name)} never leases, so allowLocal could never admit. Leasing needs a lease above 0, a ` +
      'burst of 50 or more, and a rate that refills 2 tokens within a lease. Use `await quota.take()`';
    return withCode('TOKENWELL_CANNOT_LEASE', new Error(message));
  }
}

/** Joins the quota that a handle came from, in any thread of its process. */
export function attachQuota(handle: QuotaHandle): Quota {
  checkHandle(handle);
  const shared = new SharedPolicy(handle.memory);
  const counters = new Counters(handle.memory);
  return new Quota(handle, {
    leases: new Leases(handle),
    shared,
    counters,
    requests: new Requests(handle, shared, counters),
    views: new Map(),
  });
}
