import { Counter } from '../../native-layout/control.js';
import type { Limit } from '../algorithms/limit.js';
import { sameTerms, type Terms } from '../algorithms/usage.js';
import { show, withCode } from '../errors.js';
import type { Key } from '../limiter/arguments.js';
import type { Counters } from '../limiter/counters.js';
import type { Decision } from '../limiter/decision.js';
import { Denial } from '../limiter/waiting/denial.js';
import { decide, decideWithout } from './decisions.js';
import { type Desk, deskOf } from './desk.js';
import { Verb } from './global/protocol.js';
import type { QuotaHandle } from './handle.js';
import { ASK_AGAIN_US } from './lease/leases.js';
import { LocalDecisions } from './local.js';
import { type Answer, type Ask, BEAT_TIMEOUT_MS, bareAnswer, Outcome, type Ticket, Want } from './messages.js';
import type { SharedPolicy } from './policy.js';
import { Lateness, TRIES, type Traveller, Trip } from './trip.js';

const COSTS_PER_ASK = 256;
const RECENT_KEYS = 1024;
const NO_COSTS: number[] = [];

/** One thread's trips to the global bucket, for one quota. */
export class Requests implements Traveller {
  readonly local: LocalDecisions;
  readonly lateness = new Lateness();
  private readonly desk: Desk;
  /** Takes that have not left yet, and so can take more costs. */
  private gathering = new Map<Key, Trip>();
  private departures = -1;
  /** When this thread last asked for the stock of keys that have no entry. */
  private readonly askedAtMs = new Map<Key, number>();

  constructor(
    private readonly handle: QuotaHandle,
    private readonly policy: SharedPolicy,
    private readonly counters: Pick<Counters, 'count'>,
  ) {
    this.desk = deskOf(handle.node);
    this.local = new LocalDecisions(handle, counters, (key, cost, plan) => this.notify(Want.STOCK, key, cost, plan));
  }

  take(key: Key, cost: number, plan: Terms | undefined): Promise<Decision> {
    const { desk } = this;
    // Not `clear`: a long-lived Map would carry every trip into the old generation of the heap.
    if (this.departures !== desk.departures) this.gathering = new Map();
    this.departures = desk.departures;
    const ticket = this.gathering.get(key);
    const other = ticket?.ask.plan;
    const joins = ticket !== undefined && (plan && other ? sameTerms(plan, other) : plan === other);
    return this.decide(
      Verb.TAKE,
      key,
      cost,
      plan,
      joins && ticket.resolvers.length < COSTS_PER_ASK ? ticket : undefined,
    );
  }

  peek(key: Key, cost: number, plan: Terms | undefined): Promise<Decision> {
    // Later takes must not go before this call.
    this.gathering.delete(key);
    return this.decide(Verb.PEEK, key, cost, plan, undefined);
  }

  /** For a change, a booking or a plain reading. Rejects unless the global bucket confirms it. */
  async change(want: Verb | Want, key: Key, amount: number, plan: Terms | undefined, limit?: Limit): Promise<Answer> {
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
    if (answer.outcome === Outcome.EXACT) return answer;
    if (answer.outcome === Outcome.NO_ROOM) throw Denial.noRoom(handle.name).toError();
    const message = `The global bucket of ${show(handle.name)} did not confirm the change, which it may still apply`;
    throw withCode('TOKENWELL_UNCONFIRMED', new Error(`${message}: ${answer.cause}`));
  }

  /** For what gets no answer. */
  notify(want: Want, key: Key, cost: number, plan: Terms | undefined): void {
    if (!this.desk.isClosed && !this.desk.isFull) this.post(this.ask(want, key, plan, NO_COSTS, cost));
  }

  /** For a key with no entry, in which to mark that it has been asked for. */
  stockFirst(key: Key, cost: number, plan: Terms | undefined): void {
    const { askedAtMs } = this;
    const nowMs = this.desk.loop.nowMs();
    if (nowMs - (askedAtMs.get(key) ?? Number.NEGATIVE_INFINITY) < ASK_AGAIN_US / 1000) return;
    if (askedAtMs.size === RECENT_KEYS) askedAtMs.clear();
    askedAtMs.set(key, nowMs);
    this.notify(Want.LOCAL_STOCK, key, cost, plan);
  }

  nowUs(): number {
    return this.local.leases.clock.nowUs();
  }

  submit(ticket: Ticket): void {
    this.desk.submit(ticket);
  }

  giveBack({ key, plan }: Pick<Ask, 'key' | 'plan'>, tokens: number, withdrawnAtUs: number, bookedAheadUs = 0): void {
    this.post({ ...this.ask(Verb.RETURN, key, plan, NO_COSTS, tokens), withdrawnAtUs, coverUs: bookedAheadUs });
  }

  decideAll({ want, costs, plan }: Ask, answer: Answer): Decision[] {
    const { name } = this.handle;
    const takes = want === Verb.TAKE;
    if (answer.outcome === Outcome.EXACT) return costs.map((cost) => decide(name, answer.terms, answer, cost, takes));
    const { burst } = plan ?? this.policy.terms();
    return costs.map((cost) => decideWithout(name, burst, answer, cost, takes));
  }

  conclude({ want, key, plan }: Ask, cost: number, answer: Answer, made: Decision): Decision {
    const { counters } = this;
    this.desk.waiters--;
    if (want !== Verb.TAKE) return made;
    counters.count(made.degraded ? Counter.DEGRADED : Counter.WAITED);
    const mayHaveStock = made.reason === 'limit' && !made.degraded;
    const admission = mayHaveStock ? this.local.reconsider(key, cost, answer.terms, plan, made) : undefined;
    if (admission !== undefined) return admission;
    counters.count(made.allowed ? Counter.ALLOWED : Counter.DENIED);
    if (made.reason === 'capacity') counters.count(Counter.NO_ROOM);
    return made;
  }

  private decide(want: Verb, key: Key, cost: number, plan: Terms | undefined, joined?: Trip): Promise<Decision> {
    const { desk } = this;
    this.checkOpen();
    const isFull = desk.isFull;
    const trip =
      (isFull ? undefined : joined) ?? new Trip(this, this.ask(want, key, plan, [], 0), this.handle.timeoutMs);
    const decision = new Promise<Decision>((resolve) => trip.resolvers.push(resolve));
    trip.ask.costs.push(cost);
    if (trip !== joined && !isFull) {
      if (want === Verb.TAKE) this.gathering.set(key, trip);
      desk.submit(trip);
    }
    desk.waiters++;
    if (isFull) trip.answer(bareAnswer(Outcome.BUSY));
    return decision;
  }

  /** For an ask whose outcome nobody waits for. */
  private post(ask: Ask): void {
    this.desk.submit({ ask, timeoutMs: this.handle.timeoutMs, answer() {} });
  }

  private ask(want: Verb | Want, key: Key, plan: Terms | undefined, costs: number[], amount: number): Ask {
    const coverUs = want === Verb.TAKE ? this.lateness.coverUs : 0;
    return { quota: this.handle.name, want, key, plan, costs, amount, coverUs, withdrawnAtUs: 0 };
  }

  private checkOpen(): void {
    if (this.desk.isClosed) throw closedError();
  }
}

export function closedError(): Error {
  return withCode('TOKENWELL_CLOSED', new Error('The fleet has been closed'));
}
