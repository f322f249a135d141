import { Counter } from '../../native-layout/control.js';
import type { Algorithm, Limit } from '../algorithms/limit.js';
import { type Duration, durationMs, toNs } from '../clock/duration.js';
import type { ClockReader } from '../clock/reader.js';
import { HeapFullError } from '../table/heap.js';
import { BATCH, type Lookup, Slot } from '../table/lookup.js';
import { checkedBatch, checkKey, checkNames, checkTokens, type Key } from './arguments.js';
import type { ShortWay } from './bucket/short-way.js';
import { Core } from './core.js';
import type { Counters, Stats } from './counters.js';
import { type Cursor, Under, Verdict, type Way } from './cursor.js';
import type { Decision } from './decision.js';
import { Gate } from './gate.js';
import { allocate, type LimiterHandle } from './handle.js';
import { type LimitUpdate, type PlanOptions, parseUpdate } from './limits.js';
import { type LimiterOptions, parseOptions } from './options.js';
import { Views } from './views.js';
import { block } from './waiting/blocking.js';
import { Denial } from './waiting/denial.js';
import { announce, announceToAll, claim, hasLine } from './waiting/lounge.js';
import { AT_ONCE, type Reservation, reserve } from './waiting/reservation.js';
import { GRANTED, parseTimeout, parseWait, Waiter, type WaitOptions } from './waiting/waiter.js';

/** One thread's way into buckets that all threads share. */
export class Limiter {
  readonly name: string;
  /** @internal */
  readonly gate: Gate;
  private readonly lookup: Lookup;
  private readonly clock: ClockReader;
  private readonly counters: Counters;
  /** One at most. The first has a field of its own so that V8 inlines it, whatever other limiters there are. */
  private readonly bucketWay: ShortWay | undefined;
  private readonly otherWay: Way | undefined;

  /** @internal */
  constructor(
    private readonly core: Core,
    plan: Limit | undefined,
    private readonly views: Views<Limiter>,
  ) {
    this.name = core.handle.name;
    this.gate = new Gate(core, plan);
    this.lookup = core.lookup;
    this.clock = core.clock;
    this.counters = core.counters;
    this.bucketWay = plan === undefined ? core.bucketWay : undefined;
    this.otherWay = core.cursor.wayFor(this.gate.terms);
  }

  /** Pass this to a worker thread, and give it to `attachLimiter` there. */
  get handle(): LimiterHandle {
    const { handle } = this.core;
    const { plan } = this.gate;
    return plan === handle.plan ? handle : Object.freeze({ ...handle, plan });
  }

  get algorithm(): Algorithm {
    return this.core.algorithm;
  }

  /** The limit in force. For a window, `rate` and `burst` are both its limit. */
  get limit(): Limit {
    const { rate, perMs, burst } = this.gate.limit;
    return { rate, perMs, burst };
  }

  /** Takes `cost` tokens if they are there. */
  allow(key?: Key, cost = 1): boolean {
    checkKey(key);
    checkTokens('cost', cost);
    return this.record(this.admit(this.lookup.find(key), cost, this.clock.isRecent()));
  }

  /** `allow` on each key in order. Writes 1 or 0 for each into `out`, or into a new array, and returns that. */
  allowMany(keys: readonly Key[], out?: Uint8Array): Uint8Array {
    const list = checkedBatch(keys, out);
    const lookup = this.lookup;
    const results = out ?? new Uint8Array(list.length);
    this.bucketWay?.refresh();
    for (let from = 0; from < list.length; from += BATCH) {
      const count = Math.min(BATCH, list.length - from);
      lookup.prepare(list, from, count);
      for (let i = 0; i < count; i++) {
        const slot = list[from + i] === undefined ? lookup.find(undefined) : lookup.findPrepared(i);
        results[from + i] = this.record(this.admit(slot, 1, true)) ? 1 : 0;
      }
    }
    return results;
  }

  /** Like `allow`, with the reason and the times that a response needs. */
  take(key?: Key, cost = 1): Decision {
    check(key, 'cost', cost);
    const made = this.gate.take(key, cost);
    this.record(made.allowed);
    return made;
  }

  /** The decision that `take` would give, except that `remaining` is what is there now. Stores and counts nothing. */
  peek(key?: Key, cost = 1): Decision {
    check(key, 'cost', cost);
    return this.gate.peek(key, cost);
  }

  /** Takes the tokens that are there, up to `max`, and returns how many. */
  takeUpTo(key: Key, max: number): number {
    check(key, 'max', max);
    this.lookup.find(key);
    const taken = this.gate.takeSelected(Math.min(max, 1), max);
    return this.record(taken >= 0) && taken > 0 ? taken : 0;
  }

  /** Takes the tokens now, even if they are not there yet, and says how long to hold back. */
  reserve(key?: Key, cost = 1): Reservation {
    check(key, 'cost', cost);
    return this.admitNow(key, cost) ? AT_ONCE : reserve(this.gate, key, cost);
  }

  /** Resolves once the tokens are the caller's. Callers are served in the order that they came, over all threads. */
  wait(key?: Key, cost = 1, options?: WaitOptions): Promise<void> {
    try {
      check(key, 'cost', cost);
      const { signal, timeoutMs } = parseWait(options);
      if (!hasLine(this.core, key) && this.admitNow(key, cost)) return GRANTED;
      const waiter = new Waiter(signal, this.gate);
      waiter.sit(claim(this.gate, key, cost, timeoutMs, waiter));
      return waiter.promise;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** `wait` for a worker thread with nothing else to do. It holds the thread, and throws where `wait` rejects. */
  waitSync(key: Key, cost: number, options: { timeout: Duration }): void {
    check(key, 'cost', cost);
    checkNames(options ?? {}, ['timeout']);
    const timeout = options?.timeout;
    if (timeout === undefined) throw new TypeError('timeout is required in waitSync, which nothing can abort');
    const timeoutMs = parseTimeout(timeout);
    if (this.admitNow(key, cost)) return;
    const denial = block(this.gate, key, cost, timeoutMs);
    this.gate.count(denial === undefined, true);
    if (denial !== undefined) throw denial.toError();
  }

  /** Gives tokens back, never above the burst. */
  refund(key: Key, n: number): void {
    check(key, 'n', n);
    if (this.gate.change(key, Under.PLAN_IF_ANY, false, (cursor) => cursor.refund(n))) announce(this.core, key, true);
  }

  /** Takes tokens even into debt, for a cost that is known only afterwards. */
  charge(key: Key, n: number): void {
    check(key, 'n', n);
    if (n === 0) return;
    this.change(key, Under.PLAN_IF_ANY, true, (cursor) => {
      if (n > Number.MAX_SAFE_INTEGER - cursor.used) throw new RangeError('n would put over 2^53 - 1 tokens in use');
      return cursor.add(n);
    });
  }

  /** Refuses the key for this long. A block only lengthens, and only `reset` lifts it. */
  block(key: Key, duration: Duration): void {
    checkKey(key);
    const durationNs = toNs(durationMs('duration', duration));
    if (durationNs > 0n) this.change(key, Under.STORED, true, (cursor) => cursor.block(durationNs));
  }

  /** Makes the key as new: full, and not blocked. */
  reset(key?: Key): void {
    checkKey(key);
    this.change(key, Under.STORED, false, (cursor) => {
      this.core.signals.noteReset();
      return cursor.reset();
    });
  }

  /** Changes the limit for all threads and keys. Tokens already used stay used. */
  update(update: LimitUpdate): void {
    const { core } = this;
    if (this.gate.plan !== undefined)
      throw new TypeError('update is not for a withLimit view, which keeps its own limit. Update its limiter');
    core.cursor.update(parseUpdate(core.algorithm, update));
    announceToAll(core);
  }

  /** A view with another limit, for one customer's plan. It has the same name, keys and stats. */
  withLimit(options: PlanOptions): Limiter {
    return this.views.get(options, this.core.cursor.ownLimit(true).perMs);
  }

  stats(): Stats {
    return this.counters.stats();
  }

  /** With `reuse`, an admission may rest on the last reading of the clock. A refusal or a new key never does. */
  private admit(slot: number, cost: number, reuse: boolean): boolean {
    return (reuse && slot !== Slot.UNKNOWN && this.bucketWay?.spendUnread(slot, cost)) || this.admitAnew(slot, cost);
  }

  private admitAnew(slot: number, cost: number): boolean {
    if (slot !== Slot.UNKNOWN) {
      const { bucketWay } = this;
      const verdict = bucketWay !== undefined ? bucketWay.decide(slot, cost) : this.decideOther(slot, cost);
      if (verdict !== Verdict.UNDECIDED) return verdict === Verdict.ADMITTED;
    }
    return this.gate.takeSelected(cost, cost) >= 0;
  }

  private decideOther(slot: number, cost: number): Verdict {
    try {
      return this.otherWay === undefined ? Verdict.UNDECIDED : this.otherWay.decide(slot, cost);
    } catch (error) {
      // The general loop meets the same, and counts it.
      if (error instanceof HeapFullError) return Verdict.UNDECIDED;
      throw error;
    }
  }

  /** Counts only an admission, since the caller goes on to wait. */
  private admitNow(key: Key, cost: number): boolean {
    return this.admit(this.lookup.find(key), cost, this.clock.isRecent()) && this.record(true);
  }

  private record(allowed: boolean): boolean {
    this.counters.count(allowed ? Counter.ALLOWED : Counter.DENIED);
    return allowed;
  }

  private change(key: Key, under: Under, insert: boolean, write: (cursor: Cursor) => boolean): void {
    if (this.gate.change(key, under, insert, write)) announce(this.core, key, false);
    else if (insert) throw Denial.noRoom(this.name).toError();
  }
}

function check(key: Key, argument: string, tokens: number): void {
  checkKey(key);
  checkTokens(argument, tokens);
}

/** Joins the limiter that a handle came from, in any thread of its process. */
export function attachLimiter(handle: LimiterHandle): Limiter {
  const core = new Core(handle);
  const views: Views<Limiter> = new Views(core.algorithm, (plan) => new Limiter(core, plan, views));
  return new Limiter(core, handle.plan, views);
}

/** Makes a limiter with memory of its own. */
export function createLimiter(options: LimiterOptions): Limiter {
  const settings = parseOptions(options);
  const limiter = attachLimiter(allocate(settings));
  // The common bucket always has a word, which must not be below the floor.
  if (settings.start.initial < settings.limit.burst)
    limiter.gate.change(undefined, Under.CALLER, false, (cursor) => cursor.add(0));
  return limiter;
}
