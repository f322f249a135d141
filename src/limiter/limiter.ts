import { Counter } from '../../native-layout/control.js';
import type { Limit } from '../algorithms/limit.js';
import { type Duration, durationMs, toNs } from '../clock/duration.js';
import { ClockReader } from '../clock/reader.js';
import { show, withCode } from '../errors.js';
import { KeyHasher } from '../table/hash.js';
import { BATCH, Lookup, Slot } from '../table/lookup.js';
import { Room } from '../table/room.js';
import { Slots } from '../table/slots.js';
import { Table } from '../table/table.js';
import { checkedBatch, checkKey, checkTokens, type Key } from './arguments.js';
import { Bucket } from './bucket.js';
import { Buckets, Refusal, Verdict } from './buckets.js';
import { Counters, type Stats } from './counters.js';
import { type Decision, decision } from './decision.js';
import { allocate, type LimiterHandle, readHeader } from './handle.js';
import { type LimiterOptions, type LimitUpdate, parseOptions, parseUpdate } from './options.js';
import { Refill } from './refill.js';
import { ScheduleStore } from './schedule-store.js';
import { Updater } from './updater.js';

/** One thread's way into buckets that all threads share. */
export class Limiter {
  readonly name: string;
  /** Pass this to a worker thread, and give it to `attachLimiter` there. */
  readonly handle: LimiterHandle;
  private readonly lookup: Lookup;
  private readonly room: Room;
  private readonly refill: Refill;
  private readonly bucket: Bucket;
  private readonly buckets: Buckets;
  private readonly updater: Updater;
  private readonly counters: Counters;

  constructor(handle: LimiterHandle) {
    const { levels, evicts, seed } = readHeader(handle);
    const clock = new ClockReader(handle.clock);
    const slots = new Slots(handle.table, handle.control, levels);
    this.name = handle.name;
    this.handle = handle;
    this.counters = new Counters(handle.control);
    this.refill = new Refill(new ScheduleStore(handle.control, clock), clock);
    this.bucket = new Bucket(slots, this.refill, this.counters, evicts);
    this.lookup = new Lookup(slots, new KeyHasher(seed));
    this.room = new Room(slots, this.bucket);
    const table = new Table(slots, this.lookup, this.room);
    this.updater = new Updater(slots, this.refill, this.bucket);
    this.buckets = new Buckets(table, slots, this.refill, this.bucket, this.updater, this.counters);
  }

  /** The limit in force. */
  get limit(): Limit {
    if (!this.refill.store.isLatest()) this.refill.reload();
    const { rate, perMs, burst } = this.refill.schedule;
    return { rate, perMs, burst };
  }

  /** Takes `cost` tokens if they are there. */
  allow(key?: Key, cost = 1): boolean {
    checkKey(key);
    checkTokens('cost', cost);
    return this.admit(this.lookup.find(key), cost, this.refill.clock.isRecent());
  }

  /** `allow` on each key in order. Writes 1 or 0 for each into `out`, or into a new array, and returns that. */
  allowMany(keys: readonly Key[], out?: Uint8Array): Uint8Array {
    const list = checkedBatch(keys, out);
    const lookup = this.lookup;
    const results = out ?? new Uint8Array(list.length);
    this.refill.refresh();
    for (let from = 0; from < list.length; from += BATCH) {
      const count = Math.min(BATCH, list.length - from);
      lookup.prepare(list, from, count);
      for (let i = 0; i < count; i++) {
        const slot = list[from + i] === undefined ? lookup.find(undefined) : lookup.findPrepared(i);
        results[from + i] = this.admit(slot, 1, true) ? 1 : 0;
      }
    }
    return results;
  }

  /** Like `allow`, with the reason and the times that a response needs. */
  take(key?: Key, cost = 1): Decision {
    this.select(key, 'cost', cost);
    const taken = this.buckets.take(cost, cost);
    if (this.record(taken >= 0)) return this.admission(cost, taken);
    return taken === Refusal.NO_ROOM ? this.crowdedOut(Math.max(1, this.room.msUntilRoom())) : this.refusal(cost);
  }

  /** The decision that `take` would give, except that `remaining` is what is there now. Stores and counts nothing. */
  peek(key?: Key, cost = 1): Decision {
    this.select(key, 'cost', cost);
    this.buckets.open(false);
    if (!this.buckets.holds(cost)) return this.refusal(cost);
    const admission = this.admission(cost, 0);
    const waitMs = this.bucket.slot === Slot.NONE && cost > 0 ? this.room.msUntilRoom() : 0;
    return waitMs > 0 ? this.crowdedOut(waitMs) : admission;
  }

  /** Takes the tokens that are there, up to `max`, and returns how many. */
  takeUpTo(key: Key, max: number): number {
    this.select(key, 'max', max);
    const taken = this.buckets.take(Math.min(max, 1), max);
    return this.record(taken >= 0) && taken > 0 ? taken : 0;
  }

  /** Gives tokens back, never above the burst. */
  refund(key: Key, n: number): void {
    this.select(key, 'n', n);
    this.buckets.change(false, (bucket) => bucket.used === 0 || bucket.add(-n));
  }

  /** Takes tokens even into debt, for a cost that is known only afterwards. */
  charge(key: Key, n: number): void {
    this.select(key, 'n', n);
    if (n === 0) return;
    this.store((bucket) => {
      if (n > Number.MAX_SAFE_INTEGER - bucket.used) throw new RangeError('n would put over 2^53 - 1 tokens in use');
      return bucket.add(n);
    });
  }

  /** Refuses the key for this long. A block only lengthens, and only `reset` lifts it. */
  block(key: Key, duration: Duration): void {
    checkKey(key);
    const durationNs = toNs(durationMs('duration', duration));
    if (durationNs === 0n) return;
    this.lookup.find(key);
    this.store((bucket) => bucket.block(durationNs));
  }

  /** Makes the key as new: full, and not blocked. */
  reset(key?: Key): void {
    checkKey(key);
    this.lookup.find(key);
    this.buckets.change(false, (bucket) => bucket.reset());
  }

  /** Changes the limit for all threads and keys. Tokens already used stay used. */
  update(update: LimitUpdate): void {
    this.updater.update(parseUpdate(update));
  }

  stats(): Stats {
    return this.counters.stats();
  }

  /** With `reuse`, an admission may rest on the last reading of the clock. A refusal or a new key never does. */
  private admit(slot: number, cost: number, reuse: boolean): boolean {
    const buckets = this.buckets;
    if (slot !== Slot.UNKNOWN) {
      if (reuse && this.refill.store.looksCurrent() && buckets.spend(slot, cost) === Verdict.ADMITTED)
        return this.record(true);
      const verdict = buckets.decide(slot, cost);
      if (verdict !== Verdict.UNDECIDED) return this.record(verdict === Verdict.ADMITTED);
    }
    return this.record(buckets.take(cost, cost) >= 0);
  }

  private select(key: Key, argument: string, tokens: number): void {
    checkKey(key);
    checkTokens(argument, tokens);
    this.lookup.find(key);
  }

  private record(allowed: boolean): boolean {
    this.counters.count(allowed ? Counter.ALLOWED : Counter.DENIED);
    return allowed;
  }

  private store(write: (bucket: Bucket) => boolean): void {
    if (this.buckets.change(true, write)) return;
    const message = `Limiter ${show(this.name)} has no room to record this key: more than maxKeys are in use`;
    throw withCode('TOKENWELL_TABLE_FULL', new Error(message));
  }

  private admission(cost: number, taken: number): Decision {
    return this.decision('ok', this.refill.burst - this.bucket.used - taken, 0, this.bucket.msUntil(-cost));
  }

  private refusal(cost: number): Decision {
    const { bucket } = this;
    const burst = this.refill.burst;
    const remaining = bucket.blocked ? 0 : Math.max(0, burst - bucket.used);
    if (cost > burst || burst === 0)
      return this.decision('cost', remaining, Number.POSITIVE_INFINITY, bucket.msUntil(0));
    return this.decision(
      bucket.blocked ? 'blocked' : 'limit',
      remaining,
      bucket.msUntil(burst - cost),
      bucket.msUntil(0),
    );
  }

  private crowdedOut(waitMs: number): Decision {
    return this.decision('capacity', 0, waitMs, waitMs);
  }

  private decision(reason: Decision['reason'], remaining: number, retryAfterMs: number, resetMs: number): Decision {
    return decision(this.name, reason, this.refill.burst, remaining, retryAfterMs, resetMs);
  }
}

/** Makes a limiter with memory of its own. */
export function createLimiter(options: LimiterOptions): Limiter {
  return new Limiter(allocate(parseOptions(options)));
}

/** Joins the limiter that a handle came from, in any thread of its process. */
export function attachLimiter(handle: LimiterHandle): Limiter {
  return new Limiter(handle);
}
