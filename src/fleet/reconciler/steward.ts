import { Counter } from '../../../native-layout/control.js';
import type { Terms } from '../../algorithms/usage.js';
import { ClockReader } from '../../clock/reader.js';
import { Counters } from '../../limiter/counters.js';
import { bucketName, escapeName } from '../global/names.js';
import {
  type Capacity,
  type GlobalBuckets,
  type NodeRecord,
  type Order,
  type Receipt,
  type Standing,
  Status,
  Verb,
} from '../global/protocol.js';
import type { QuotaHandle } from '../handle.js';
import { lifeUs, sparedBy } from '../lease/sizing.js';
import { Stocker } from '../lease/stocker.js';
import type { Loop } from '../loop.js';
import { type Answer, type Ask, bareAnswer, Outcome, type Ticket, Want } from '../messages.js';
import { type Policy, SharedPolicy } from '../policy.js';
import { published, storedPolicy } from '../published.js';
import { Sighting } from '../sighting.js';
import type { Job } from './circuit.js';
import { Fallback } from './fallback.js';

/** After Redis has lost its data, nodes return one by one. A smaller count is believed once it has held this long. */
const RECOUNT_MS = 3000;
/** So do nodes that start together, but sooner. */
const FIRST_COUNT_MS = 400;

/** The reconciler's work for one quota: it turns asks into orders, and receipts into stock and answers. */
export class Steward {
  readonly capacity: Capacity;
  readonly stocker: Stocker;
  fallback: Fallback;
  readonly policy: SharedPolicy;
  readonly sighting: Sighting;
  /** How many nodes share the quota in an outage. */
  nodes: number;
  private recountMs = FIRST_COUNT_MS;
  private fewerSinceMs: number | undefined = undefined;
  private sinceUs = 0;
  private readonly counters: Counters;

  constructor(
    public handle: QuotaHandle,
    readonly buckets: GlobalBuckets,
    private readonly loop: Loop,
    nodes: number,
  ) {
    const { name, maxKeys, evicts, node, leaseMs, memory } = handle;
    this.capacity = { name: escapeName(name), maxKeys, evicts };
    // A test on a manual clock expects each answer to the token, unless it asks for leases.
    this.stocker = new Stocker(handle, node.clock.kind !== 'manual' || leaseMs !== undefined, () => loop.random());
    this.fallback = new Fallback(handle, new ClockReader(node.clock));
    this.policy = new SharedPolicy(memory, handle.algorithm);
    this.sighting = new Sighting(handle);
    this.counters = new Counters(memory);
    this.nodes = nodes;
  }

  /** For a new handle with the same memory, and the shares and known blocks of the quota so far. */
  amend(handle: QuotaHandle, fallback: Fallback): void {
    this.handle = handle;
    this.fallback = fallback;
    fallback.settings = handle;
  }

  /** Undefined if there is nothing to ask for. */
  jobFor(ticket: Ticket): Job | undefined {
    const { ask } = ticket;
    const terms = ask.plan ?? this.policy.terms();
    if (ask.want === Want.SHARE_REFUND) {
      this.fallback.refund(this.orderFor(ask, Verb.REFUND, terms, undefined), this.nodes);
      return undefined;
    }
    const isForStock = ask.want >= Want.STOCK;
    const verb = isForStock ? Verb.TAKE : (ask.want as Verb);
    const restock = verb === Verb.TAKE ? this.stocker.plan(ask, terms) : undefined;
    if (isForStock && restock === undefined) return undefined;
    return new Errand(this, ticket, this.orderFor(ask, verb, terms, restock), !isForStock, restock !== undefined);
  }

  describe(): NodeRecord['quotas'][number] {
    return {
      name: this.capacity.name,
      ...published(this.handle.algorithm, this.handle.limit),
      allowed: this.counters.total(Counter.ALLOWED),
      denied: this.counters.total(Counter.DENIED),
    };
  }

  /** Adopts what the fleet has stored for this quota. Returns the policy if it is a new one. */
  follow(standing: Standing | undefined): Policy | undefined {
    this.sinceUs = standing?.changedUs ?? 0;
    this.sighting.notePolicy(this.sinceUs);
    const next = storedPolicy(standing, this.handle.algorithm) ?? { ...this.handle.limit, source: 'code' };
    const { rate, perMs, burst, source } = this.policy.read();
    if (next.rate === rate && next.perMs === perMs && next.burst === burst && next.source === source) return undefined;
    this.policy.write(next);
    return next;
  }

  /** Takes a count of nodes that includes this one. */
  count(nodes: number): void {
    const nowMs = this.loop.nowMs();
    this.fewerSinceMs = nodes < this.nodes ? (this.fewerSinceMs ?? nowMs) : undefined;
    if (this.fewerSinceMs !== undefined && nowMs - this.fewerSinceMs < this.recountMs) return;
    this.nodes = nodes;
    this.fewerSinceMs = undefined;
    this.recountMs = RECOUNT_MS;
  }

  /** For each heartbeat. */
  sweep(): void {
    this.fallback.sweep();
    this.stocker.sweep();
  }

  /** A heartbeat failed, so the time since the last count shows nothing. */
  doubtCount(): void {
    this.fewerSinceMs = undefined;
  }

  private orderFor(ask: Ask, verb: Verb, terms: Terms, restock: ReturnType<Stocker['plan']>): Order {
    return {
      quota: this.capacity,
      bucket: bucketName(this.capacity.name, terms.algorithm, ask.key),
      verb,
      terms,
      isPlan: ask.plan !== undefined,
      sinceUs: ask.plan === undefined ? this.sinceUs : 0,
      costs: restock?.costs ?? ask.costs,
      amount: restock?.amount ?? ask.amount,
      spared: sparedBy(this.nodes),
      reserve: restock?.reserve ?? 0,
      coverUs: ask.coverUs,
      withdrawnAtUs: ask.withdrawnAtUs,
    };
  }
}

class Errand implements Job {
  constructor(
    private readonly steward: Steward,
    private readonly ticket: Ticket,
    readonly order: Order,
    readonly isAwaited: boolean,
    private readonly isRestock: boolean,
  ) {}

  done(receipt: Receipt, sentUs: number): void {
    const { steward, order } = this;
    const { status, used, part, blockedUs, atUs, entries } = receipt;
    const { terms } = order;
    const { leaseMs, timeoutMs } = steward.handle;
    // The other algorithms count a call when the global bucket decides it, however late its caller hears of that.
    const keepsUs = terms.algorithm === 'token-bucket' ? timeoutMs * 1000 : Number.POSITIVE_INFINITY;
    const usableUntilUs = sentUs + Math.max(lifeUs(terms, leaseMs), keepsUs);
    if (status === Status.NO_ROOM) this.giveUp(bareAnswer(Outcome.NO_ROOM));
    else if (status === Status.EXPIRED) this.giveUp(bareAnswer(Outcome.AGAIN));
    else if (status === Status.OVERTAKEN) this.giveUp(bareAnswer(Outcome.BUSY, 'a later change overtook it'));
    else if (status === Status.UNCOVERED) this.giveUp({ ...bareAnswer(Outcome.UNCOVERED), usableUntilUs });
    else {
      steward.stocker.settle(this.ticket.ask, order, receipt, sentUs, this.isRestock);
      steward.fallback.learn(order.bucket, blockedUs);
      if (this.ticket.ask.key === undefined) steward.sighting.note(order, receipt);
      if (this.isAwaited)
        this.ticket.answer({
          outcome: Outcome.EXACT,
          terms,
          used,
          part,
          blockedUs,
          atUs,
          entries,
          usableUntilUs,
          cause: '',
        });
    }
  }

  failed({ message }: Error): void {
    const { steward, order } = this;
    const followsRule = this.isAwaited && order.verb <= Verb.PEEK && steward.buckets.started;
    this.giveUp(
      followsRule
        ? steward.fallback.decide(order, steward.nodes, message)
        : bareAnswer(Outcome.DENY, message, order.terms),
    );
  }

  crowdedOut(): void {
    this.giveUp(bareAnswer(Outcome.BUSY, 'too many calls were ahead of it'));
  }

  private giveUp(answer: Answer): void {
    const { order, ticket } = this;
    if (this.isRestock) this.steward.stocker.abandon(ticket.ask.key, order.terms);
    if (this.isAwaited) ticket.answer(answer);
  }
}
