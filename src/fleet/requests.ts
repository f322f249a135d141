import { Counter } from '../../native-layout/control.js';
import type { Limit } from '../algorithms/limit.js';
import { sameTerms, type Terms } from '../algorithms/usage.js';
import { ClockReader } from '../clock/reader.js';
import { show, withCode } from '../errors.js';
import type { Key } from '../limiter/arguments.js';
import type { Counters } from '../limiter/counters.js';
import type { Decision } from '../limiter/decision.js';
import { decide, decideWithout } from './decisions.js';
import { type Desk, deskOf } from './desk.js';
import type { QuotaHandle } from './handle.js';
import { ASK_AGAIN_US } from './lease/leases.js';
import { type Answer, type Ask, BEAT_TIMEOUT_MS, bareAnswer, Outcome, type Ticket, Want } from './messages.js';
import type { SharedPolicy } from './policy.js';

const COSTS_PER_ASK = 256;
/** How often an ask is sent, if each time this thread stalls until the answer is too old to use. */
const TRIES = 4;
const RECENT_KEYS = 1024;
const NO_COSTS: number[] = [];

/** The calls of one turn of the loop that take from one key, or one that peeks. */
class Decisions implements Ticket {
  readonly resolvers: ((decision: Decision) => void)[] = [];
  private tries = 1;

  constructor(
    private readonly requests: Requests,
    readonly ask: Ask,
    readonly timeoutMs: number,
  ) {}

  answer(answer: Answer): void {
    const { requests, ask, resolvers } = this;
    const before = answer.used;
    let made = requests.decideAll(ask, answer);
    const granted = answer.used - before;
    if (answer.outcome === Outcome.AGAIN || (granted > 0 && requests.clock.nowUs() > answer.usableUntilUs)) {
      // Tokens that have waited this long would break the bound, but they count towards a new withdrawal.
      if (granted > 0) Object.assign(ask, { held: granted, heldAtUs: answer.atUs });
      if (this.tries++ < TRIES) {
        requests.desk.submit(this);
        return;
      }
      made = requests.decideAll(ask, bareAnswer(Outcome.BUSY));
    }
    requests.desk.waiters -= resolvers.length;
    for (let i = 0; i < made.length; i++) {
      if (ask.want === Want.TAKE) requests.record(made[i]!);
      resolvers[i]!(made[i]!);
    }
  }
}

/** One thread's trips to the global bucket, for one quota. */
export class Requests {
  readonly desk: Desk;
  readonly clock: ClockReader;
  /** Takes that have not left yet, and so can take more costs. */
  private readonly gathering = new Map<Key, Decisions>();
  private departures = -1;
  /** When this thread last asked for the stock of keys that have no entry. */
  private readonly askedAtMs = new Map<Key, number>();

  constructor(
    private readonly handle: QuotaHandle,
    private readonly policy: SharedPolicy,
    private readonly counters: Counters,
  ) {
    this.desk = deskOf(handle.node);
    this.clock = new ClockReader(handle.node.clock);
  }

  take(key: Key, cost: number, plan: Terms | undefined): Promise<Decision> {
    const { desk, gathering } = this;
    if (this.departures !== desk.departures) gathering.clear();
    this.departures = desk.departures;
    const ticket = gathering.get(key);
    const other = ticket?.ask.plan;
    const joins = ticket !== undefined && (plan && other ? sameTerms(plan, other) : plan === other);
    return this.decide(
      Want.TAKE,
      key,
      cost,
      plan,
      joins && ticket.resolvers.length < COSTS_PER_ASK ? ticket : undefined,
    );
  }

  peek(key: Key, cost: number, plan: Terms | undefined): Promise<Decision> {
    // Later takes must not go before this call.
    this.gathering.delete(key);
    return this.decide(Want.PEEK, key, cost, plan, undefined);
  }

  /** Rejects unless the global bucket confirms it. */
  async change(want: Want, key: Key, amount: number, plan: Terms | undefined, limit?: Limit): Promise<void> {
    const { desk, handle } = this;
    this.checkOpen();
    this.gathering.delete(key);
    const ask = { ...this.ask(want, key, plan, NO_COSTS, amount), limit };
    const timeoutMs = want === Want.OVERRIDE ? BEAT_TIMEOUT_MS : handle.timeoutMs;
    let answer = bareAnswer(Outcome.AGAIN, 'too many calls are waiting');
    for (let tries = 0; tries < TRIES && answer.outcome === Outcome.AGAIN && !desk.isFull; tries++) {
      answer = await new Promise<Answer>((resolve) => {
        const settle = (given: Answer): void => {
          desk.waiters--;
          resolve(given);
        };
        desk.submit({ ask, timeoutMs, answer: settle });
        desk.waiters++;
      });
    }
    if (answer.outcome === Outcome.EXACT) return;
    if (answer.outcome === Outcome.NO_ROOM) {
      const message = `Quota ${show(handle.name)} has no room to record this key: more than maxKeys are in use`;
      throw withCode('TOKENWELL_TABLE_FULL', new Error(message));
    }
    const message = `The global bucket of ${show(handle.name)} did not confirm the change, which it may still apply`;
    throw withCode('TOKENWELL_UNCONFIRMED', new Error(`${message}: ${answer.cause}`));
  }

  restock(want: Want, key: Key, cost: number, plan: Terms | undefined): void {
    const { desk } = this;
    if (desk.isClosed || desk.isFull) return;
    desk.submit({ ask: this.ask(want, key, plan, NO_COSTS, cost), timeoutMs: this.handle.timeoutMs, answer() {} });
  }

  /** For a key with no entry, in which to mark that it has been asked for. */
  stockFirst(key: Key, cost: number, plan: Terms | undefined): void {
    const { askedAtMs } = this;
    const nowMs = this.desk.loop.nowMs();
    if (nowMs - (askedAtMs.get(key) ?? Number.NEGATIVE_INFINITY) < ASK_AGAIN_US / 1000) return;
    if (askedAtMs.size === RECENT_KEYS) askedAtMs.clear();
    askedAtMs.set(key, nowMs);
    this.restock(Want.LOCAL_STOCK, key, cost, plan);
  }

  /** Adds what is admitted to the answer's usage. */
  decideAll({ want, costs, plan }: Ask, answer: Answer): Decision[] {
    const { name } = this.handle;
    const takes = want === Want.TAKE;
    if (answer.outcome === Outcome.EXACT) return costs.map((cost) => decide(name, answer.terms, answer, cost, takes));
    const { burst } = plan ?? this.policy.terms();
    return costs.map((cost) => decideWithout(name, burst, answer, cost, takes));
  }

  record({ allowed, degraded, reason }: Decision): void {
    const { counters } = this;
    counters.count(allowed ? Counter.ALLOWED : Counter.DENIED);
    counters.count(degraded ? Counter.DEGRADED : Counter.WAITED);
    if (reason === 'capacity') counters.count(Counter.NO_ROOM);
  }

  private decide(want: Want, key: Key, cost: number, plan: Terms | undefined, joined?: Decisions): Promise<Decision> {
    const { desk } = this;
    this.checkOpen();
    const ticket = joined ?? new Decisions(this, this.ask(want, key, plan, [], 0), this.handle.timeoutMs);
    if (desk.isFull) {
      const refusal = this.decideAll({ ...ticket.ask, costs: [cost] }, bareAnswer(Outcome.BUSY))[0]!;
      if (want === Want.TAKE) this.record(refusal);
      return Promise.resolve(refusal);
    }
    ticket.ask.costs.push(cost);
    if (joined === undefined) {
      if (want === Want.TAKE) this.gathering.set(key, ticket);
      desk.submit(ticket);
    }
    desk.waiters++;
    return new Promise((resolve) => ticket.resolvers.push(resolve));
  }

  private ask(want: Want, key: Key, plan: Terms | undefined, costs: number[], amount: number): Ask {
    return { quota: this.handle.name, want, key, plan, costs, amount, held: 0, heldAtUs: 0 };
  }

  private checkOpen(): void {
    if (this.desk.isClosed) throw closedError();
  }
}

export function closedError(): Error {
  return withCode('TOKENWELL_CLOSED', new Error('The fleet has been closed'));
}
