import { Counter } from '../../native-layout/control.js';
import { type Algorithm, isImpossible, type Limit } from '../algorithms/limit.js';
import { type Terms, toTerms } from '../algorithms/usage.js';
import { type Duration, durationMs } from '../clock/duration.js';
import { show, withCode } from '../errors.js';
import { checkKey, checkTokens, type Key } from '../limiter/arguments.js';
import { Counters } from '../limiter/counters.js';
import type { Decision } from '../limiter/decision.js';
import { type LimitUpdate, type PlanOptions, parseUpdate } from '../limiter/limits.js';
import { Views } from '../limiter/views.js';
import { RollCall } from '../limiter/waiting/roll-call.js';
import { parseWait, type WaitOptions } from '../limiter/waiting/waiter.js';
import type { Soon } from '../soon.js';
import { Verb } from './global/protocol.js';
import { checkHandle, type QuotaHandle } from './handle.js';
import { type Leases, Miss } from './lease/leases.js';
import { largestStock } from './lease/sizing.js';
import type { LocalDecisions } from './local.js';
import { Want } from './messages.js';
import { type Policy, SharedPolicy } from './policy.js';
import { Requests } from './requests.js';
import { QuietRequests, Teller } from './teller.js';
import { Waits } from './waits.js';

/** Totals over all threads of this node, for every call that asks for tokens. */
export interface QuotaStats {
  allowed: number;
  denied: number;
  /** Of those allowed, the waits whose tokens were not there at once. */
  delayed: number;
  /** Decisions that waited for the global bucket. */
  waited: number;
  /** Decisions made without it. */
  degraded: number;
  /** Refusals for `'capacity'`. */
  noRoom: number;
}

/** What a quota and its views share on one thread. */
interface Parts {
  readonly declared: Terms;
  readonly shared: SharedPolicy;
  readonly counters: Counters;
  readonly requests: Requests;
  quietRequests: QuietRequests | undefined;
  readonly waits: Waits;
  readonly views: Views<Quota>;
}

/** One thread's way into buckets that the whole fleet shares. */
export class Quota {
  readonly name: string;
  private readonly local: LocalDecisions;
  private readonly leases: Leases;
  private readonly shared: SharedPolicy;
  private readonly counters: Counters;
  private readonly requests: Requests;
  private readonly plan: Terms | undefined;
  private ownTeller: Teller | undefined = undefined;

  constructor(
    /** Pass this to a worker thread, and give it to `attachQuota` there. */
    readonly handle: QuotaHandle,
    private readonly parts: Parts,
  ) {
    this.name = handle.name;
    this.local = parts.requests.local;
    this.leases = this.local.leases;
    this.shared = parts.shared;
    this.counters = parts.counters;
    this.requests = parts.requests;
    this.plan = handle.plan && toTerms(handle.plan, handle.algorithm);
  }

  get algorithm(): Algorithm {
    return this.handle.algorithm;
  }

  /** @internal */
  get teller(): Teller {
    const { handle, parts, shared } = this;
    parts.quietRequests ??= new QuietRequests(handle, shared);
    this.ownTeller ??= new Teller(handle, this.plan, shared, this.counters, parts.quietRequests);
    return this.ownTeller;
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
      return Promise.resolve(this.takeSoon(key, cost));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** @internal */
  takeSoon(key: Key, cost: number): Soon<Decision> {
    const { plan } = this;
    return this.local.take(key, cost, plan ?? this.shared.terms(), plan) ?? this.requests.take(key, cost, plan);
  }

  /** Resolves once the tokens are the caller's. The callers of one thread are served in order. */
  wait(key?: Key, cost = 1, options?: WaitOptions): Promise<void> {
    return this.waitAndTell(key, cost, options, undefined);
  }

  /** @internal */
  waitAndTell(key: Key, cost: number, options?: WaitOptions, onAdmission?: (made: Decision) => void): Promise<void> {
    try {
      checkKey(key);
      checkTokens('cost', cost);
      return this.parts.waits.wait(this.teller, key, cost, parseWait(options), onAdmission);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Spends leased tokens only, at once. With none at hand it says false, and asks for more in the background. */
  allowLocal(key?: Key, cost = 1): boolean {
    checkKey(key);
    checkTokens('cost', cost);
    const { leases } = this;
    const terms = this.plan ?? this.shared.terms();
    const left = leases.spend(key, cost, terms);
    if (left < 0) this.noteMiss(key, cost, terms, left);
    else if (leases.claimAsk(left)) this.requests.notify(Want.LOCAL_STOCK, key, cost, this.plan);
    this.counters.count(left >= 0 ? Counter.ALLOWED : Counter.DENIED);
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
    return this.change(Verb.REFUND, key, n);
  }

  /** Takes tokens even into debt, for a cost that is known only afterwards. */
  async charge(key: Key, n: number): Promise<void> {
    checkTokens('n', n);
    return this.change(Verb.CHARGE, key, n);
  }

  /** Refuses the key for this long. A block only lengthens, and only `reset` lifts it. */
  async block(key: Key, duration: Duration): Promise<void> {
    return this.change(Verb.BLOCK, key, durationMs('duration', duration) * 1000);
  }

  /** Makes the key as new: full, and not blocked. */
  async reset(key?: Key): Promise<void> {
    return this.change(Verb.RESET, key, 0);
  }

  /** A view with another limit, for one customer's plan. It has the same name, buckets and stats. */
  withLimit(options: PlanOptions): Quota {
    return this.parts.views.get(options, this.handle.limit.perMs);
  }

  /** Replaces the limit on every node. What is left out is as this node's code declares it. */
  async override(limit: LimitUpdate): Promise<void> {
    return this.setOverride(parseUpdate(this.algorithm, limit)(this.handle.limit));
  }

  async clearOverride(): Promise<void> {
    return this.setOverride(undefined);
  }

  stats(): QuotaStats {
    const { counters } = this;
    const { allowed, denied, delayed, noRoom } = counters.stats();
    return {
      allowed,
      denied,
      delayed,
      waited: counters.total(Counter.WAITED),
      degraded: counters.total(Counter.DEGRADED),
      noRoom,
    };
  }

  /** Has stock fetched for an `allowLocal` that found none. */
  private noteMiss(key: Key, cost: number, terms: Terms, miss: Miss): void {
    const { handle, leases, requests, plan } = this;
    const largest = largestStock(terms, handle.leaseMs);
    // An operator's override must not make the application throw.
    if (largest === 0 && largestStock(plan ?? this.parts.declared, handle.leaseMs) === 0) throw this.cannotLease();
    if (isImpossible(terms.burst, cost)) return;
    this.counters.count(Counter.OUT_OF_STOCK);
    if (largest === 0) return;
    if (miss === Miss.NO_ENTRY) {
      requests.stockFirst(key, cost, plan);
      return;
    }
    if (cost <= largest) leases.noteMissed(cost);
    if (leases.claimAsk(0)) requests.notify(Want.LOCAL_STOCK, key, cost, plan);
  }

  private async change(want: Verb, key: Key, amount: number): Promise<void> {
    checkKey(key);
    await this.requests.change(want, key, amount, this.plan);
    this.parts.waits.wake(key, want === Verb.RESET);
  }

  private async setOverride(limit: Limit | undefined): Promise<void> {
    if (this.plan !== undefined)
      throw new TypeError('A withLimit view keeps its own limit. Override the quota that it came from');
    await this.requests.change(Want.OVERRIDE, undefined, 0, undefined, limit);
    this.parts.waits.wakeAll();
  }

  private cannotLease(): Error {
    const message =
      `Quota ${show(this.name)} never leases, so allowLocal could never admit. Leasing needs a token bucket, a lease ` +
      'above 0, a burst of 50 or more, and a rate that refills 2 tokens within a lease. Use `await quota.take()`';
    return withCode('TOKENWELL_CANNOT_LEASE', new Error(message));
  }
}

/** Joins the quota that a handle came from, in any thread of its process. */
export function attachQuota(handle: QuotaHandle): Quota {
  checkHandle(handle);
  const { memory, algorithm } = handle;
  const shared = new SharedPolicy(memory, algorithm);
  const counters = new Counters(memory);
  const parts: Parts = {
    declared: toTerms(handle.limit, algorithm),
    shared,
    counters,
    requests: new Requests(handle, shared, counters),
    quietRequests: undefined,
    waits: new Waits(handle.maxWaiters, new RollCall(memory)),
    views: new Views(algorithm, (plan) => new Quota(Object.freeze({ ...handle, plan }), parts)),
  };
  return new Quota(handle, parts);
}
