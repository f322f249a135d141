import { type CircuitBreakerPolicy, CircuitState, ConsecutiveBreaker, circuitBreaker, handleAll } from 'cockatiel';
import { isWindow } from '../../algorithms/limit.js';
import type { Deadline, Deadlines } from '../deadlines.js';
import { type GlobalBuckets, type Order, type Receipt, Verb } from '../global/protocol.js';
import type { Loop } from '../loop.js';
import type { BreakerSettings } from '../options.js';

/** Small enough that Redis works on one call while this thread prepares the next, and never blocks for long. */
const ORDERS_PER_CALL = 64;
/** More would only queue inside Redis, where this node's own flood would look like an outage. */
const ORDERS_IN_FLIGHT = 4096;
/** Fewer with a short timeout. Redis works off this many in about a sixth of a millisecond. */
const ORDERS_PER_MS = 41;
/** An order on a window counts as this many, and one more for each so many entries that a log may have. */
const WINDOW_ORDERS = 2;
const ENTRIES_PER_ORDER = 8;

function weightOf({ terms: { algorithm, burst } }: Order): number {
  if (!isWindow(algorithm)) return 1;
  return WINDOW_ORDERS + (algorithm === 'sliding-log' ? Math.floor(burst / ENTRIES_PER_ORDER) : 0);
}

/** An order, and what to do with its outcome. Exactly one of the last three is called. */
export interface Job {
  readonly order: Order;
  readonly isAwaited: boolean;
  done(receipt: Receipt, sentUs: number): void;
  failed(error: Error): void;
  /** It waited on this node for too long, through no fault of the global bucket. */
  crowdedOut(): void;
}

export interface Wiring {
  readonly buckets: GlobalBuckets;
  readonly breaker: BreakerSettings;
  readonly deadlines: Deadlines;
  readonly loop: Loop;
  nowUs(): number;
  /** For a call that was sent at this time of the loop. */
  onAnswer(sentMs: number): void;
  onFailure(error: Error): void;
}

interface Batch {
  readonly jobs: Job[];
  /** Only for one that had to wait its turn. */
  deadline: Deadline | undefined;
}

/** The calls that share a route and a timeout, and so a fate: their batching, their deadline and their breaker. */
export class Circuit {
  /** Why the last call failed, until one succeeds. */
  error: Error | undefined = undefined;
  private breaker!: CircuitBreakerPolicy;
  private gathered: Job[] = [];
  private gatheredWeight = 0;
  private readonly waiting = new Set<Batch>();
  private inFlight = 0;
  private failedOrder: Order | undefined = undefined;
  private probeAtMs = 0;

  constructor(
    private readonly wiring: Wiring,
    readonly timeoutMs: number,
    /** What an order on this route costs, beside one in a script with many others. */
    private readonly weight: number,
  ) {
    this.reconnect();
  }

  get isIdle(): boolean {
    return this.inFlight === 0 && this.waiting.size === 0 && this.gathered.length === 0;
  }

  /** Also while a probe tests it. */
  get isOpen(): boolean {
    return this.breaker.state !== CircuitState.Closed;
  }

  private get hasRoom(): boolean {
    return this.inFlight * this.weight < Math.min(ORDERS_IN_FLIGHT, ORDERS_PER_MS * this.timeoutMs);
  }

  /** A new connection owes nothing for the failures of the last. */
  reconnect(): void {
    const breaker = new ConsecutiveBreaker(this.wiring.breaker.failures);
    // The library would time its pause by the wall clock, which may step back. `probe` times it instead.
    this.breaker = circuitBreaker(handleAll, { breaker, halfOpenAfter: Number.NEGATIVE_INFINITY });
    this.probeAtMs = 0;
  }

  add(job: Job): void {
    this.gathered.push(job);
    this.gatheredWeight += weightOf(job.order);
    if (this.gatheredWeight >= ORDERS_PER_CALL) this.flush();
  }

  flush(): void {
    if (this.gathered.length === 0) return;
    const batch: Batch = { jobs: this.gathered, deadline: undefined };
    this.gathered = [];
    this.gatheredWeight = 0;
    if (this.hasRoom || this.isOpen) {
      this.send(batch);
      return;
    }
    this.waiting.add(batch);
    batch.deadline = this.wiring.deadlines.set(this.timeoutMs, true, () => {
      this.waiting.delete(batch);
      for (const job of batch.jobs) this.error === undefined ? job.crowdedOut() : job.failed(this.error);
    });
  }

  /** Tries a failed route again with a block of no time, so that no caller has to wait for the test. */
  probe(): void {
    if (this.error === undefined || this.wiring.loop.nowMs() < this.probeAtMs) return;
    this.probeAtMs = Number.POSITIVE_INFINITY;
    const order = { ...this.failedOrder!, verb: Verb.BLOCK, costs: [], amount: 0 };
    // The failure is recorded by then.
    this.call([order], false).catch(() => {});
  }

  private send({ jobs, deadline }: Batch): void {
    const { wiring } = this;
    const isUnanswered = (): boolean => deadline === undefined || wiring.deadlines.clear(deadline);
    const fail = (error: Error): void => {
      // The next test uses the latest key, in case the last one's fault was its own.
      this.failedOrder = jobs[0]!.order;
      if (isUnanswered()) for (const job of jobs) job.failed(error);
    };
    if (this.isOpen) {
      const error = this.error ?? new Error('the circuit breaker is open');
      // Not sooner, or a caller in a loop would keep the heartbeat from ever ending the outage.
      wiring.loop.soon(() => fail(error));
      return;
    }
    const sentUs = wiring.nowUs();
    const orders = jobs.map((job) => job.order);
    this.call(
      orders,
      jobs.some((job) => job.isAwaited),
    ).then((receipts) => {
      if (isUnanswered()) for (let i = 0; i < jobs.length; i++) jobs[i]!.done(receipts[i]!, sentUs);
    }, fail);
  }

  private async call(orders: readonly Order[], keepsAlive: boolean): Promise<Receipt[]> {
    const { wiring, timeoutMs, breaker } = this;
    const weight = orders.reduce((sum, order) => sum + weightOf(order), 0);
    const sentMs = wiring.loop.nowMs();
    this.inFlight += weight;
    try {
      const receipts = await breaker.execute(() =>
        wiring.deadlines.race(wiring.buckets.exchange(orders, timeoutMs), timeoutMs, keepsAlive),
      );
      if (!this.isOpen) this.error = undefined;
      wiring.onAnswer(sentMs);
      return receipts;
    } catch (error) {
      this.error = error as Error;
      this.probeAtMs = this.isOpen ? wiring.loop.nowMs() + wiring.breaker.retryAfterMs : 0;
      wiring.onFailure(this.error);
      throw error;
    } finally {
      this.inFlight -= weight;
      for (const batch of this.waiting) {
        if (!this.hasRoom) break;
        this.waiting.delete(batch);
        this.send(batch);
      }
    }
  }
}
