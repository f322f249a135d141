import { Counter } from '../../native-layout/control.js';
import { isWindow, type Limit } from '../algorithms/limit.js';
import type { Terms } from '../algorithms/usage.js';
import type { Key } from '../limiter/arguments.js';
import type { Counters } from '../limiter/counters.js';
import type { Decision } from '../limiter/decision.js';
import type { Soon } from '../soon.js';
import { BucketBooking, type RemoteBooking, WindowBooking } from './bookings.js';
import { Verb } from './global/protocol.js';
import { bookingTime } from './global/window-rules.js';
import type { QuotaHandle } from './handle.js';
import { type Answer, type Ask, Outcome, Want } from './messages.js';
import type { SharedPolicy } from './policy.js';
import { Requests } from './requests.js';

/** Requests that count nothing, and remember which decisions were the global bucket's, and when. */
export class QuietRequests extends Requests {
  readonly decidedAtUs = new WeakMap<Decision, number>();
  /** Refusals that rested on this node's stock alone. */
  readonly shortages = new WeakSet<Decision>();

  constructor(handle: QuotaHandle, policy: SharedPolicy) {
    super(handle, policy, { count() {} });
  }

  override conclude(ask: Ask, cost: number, answer: Answer, made: Decision): Decision {
    if (answer.outcome === Outcome.EXACT) this.decidedAtUs.set(made, answer.atUs);
    return super.conclude(ask, cost, answer, made);
  }
}

/** A quota or a view, for the calls that take several steps: `wait` and `takeAll`. Only `count` counts. */
export class Teller {
  /** The same for a quota and its views. */
  readonly id: string;

  constructor(
    readonly handle: QuotaHandle,
    readonly plan: Terms | undefined,
    private readonly policy: SharedPolicy,
    private readonly counters: Counters,
    private readonly requests: QuietRequests,
  ) {
    this.id = handle.node.id + handle.name;
  }

  get terms(): Terms {
    return this.plan ?? this.policy.terms();
  }

  get limit(): Limit {
    return this.handle.plan ?? this.policy.read();
  }

  /** Undefined if it needs a trip. */
  takeLocally(key: Key, cost: number): Decision | undefined {
    const { local, shortages } = this.requests;
    const made = local.take(key, cost, this.terms, this.plan);
    if (made?.allowed === false && local.wasShort) shortages.add(made);
    return made;
  }

  take(key: Key, cost: number): Soon<Decision> {
    return this.takeLocally(key, cost) ?? this.requests.take(key, cost, this.plan);
  }

  hasStock(key: Key, cost: number): boolean {
    return this.requests.local.leases.spend(key, 0, this.terms) >= cost;
  }

  async peek(key: Key, cost: number): Promise<Decision> {
    return this.requests.peek(key, cost, this.plan);
  }

  /** A bucket is charged into debt, and a window gets an entry in the future. Undefined unless that is confirmed. */
  async book(key: Key, cost: number): Promise<RemoteBooking | undefined> {
    const { requests, plan } = this;
    const verb = isWindow(this.terms.algorithm) ? Verb.TAKE : Verb.CHARGE;
    const answer = await requests.change(verb, key, cost, plan).catch(() => undefined);
    if (answer === undefined || answer.blockedUs > 0) return undefined;
    if (verb === Verb.CHARGE) return new BucketBooking(answer, cost, requests.nowUs());
    const atUs = bookingTime(answer, answer.terms, cost);
    if (atUs === undefined) return undefined;
    const giveBack = (): void => requests.giveBack({ key, plan }, cost, answer.atUs, atUs - answer.atUs);
    return new WindowBooking(answer, cost, atUs, requests.nowUs(), giveBack);
  }

  /** The global bucket as it is, or undefined if it does not say. It throws if the fleet is closed. */
  read(key: Key): Promise<Answer | undefined> {
    return this.requests.change(Verb.PEEK, key, 0, this.plan).catch((error) => {
      if (error.code === 'TOKENWELL_CLOSED') throw error;
      return undefined;
    });
  }

  /** For an admission that is not wanted. Tokens from stock, or from a share, are lost. */
  giveBack(key: Key, cost: number, admission: Decision): void {
    const atUs = this.requests.decidedAtUs.get(admission);
    if (atUs !== undefined && cost > 0) this.requests.giveBack({ key, plan: this.plan }, cost, atUs);
  }

  /** For a degraded admission, which the global bucket never heard of. */
  refundShare(key: Key, tokens: number): void {
    this.requests.notify(Want.SHARE_REFUND, key, tokens, this.plan);
  }

  /** With the decision that settled the call, if one did. */
  count(allowed: boolean, wasDelayed: boolean, made: Decision | undefined): void {
    const { counters } = this;
    counters.count(allowed ? Counter.ALLOWED : Counter.DENIED);
    if (allowed && wasDelayed) counters.count(Counter.DELAYED);
    if (made === undefined) return;
    if (made.degraded) counters.count(Counter.DEGRADED);
    else if (this.requests.decidedAtUs.has(made)) counters.count(Counter.WAITED);
    if (!allowed && this.requests.shortages.has(made)) counters.count(Counter.OUT_OF_STOCK);
    if (made.reason === 'capacity') counters.count(Counter.NO_ROOM);
  }
}
