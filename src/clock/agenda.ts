import TinyQueue from 'tinyqueue';
import { ManualClockBuffer } from '../../native-layout/clock.js';
import { toNs } from './duration.js';
import { type Alarm, Timer } from './timer.js';

/** Past the end of any manual clock. */
const NEVER_MS = 2 ** 53;
/** Cancelled entries stay in the queue until they outnumber the rest by this many. */
const MOST_CANCELLED = 1024;

interface Entry {
  readonly dueNs: bigint;
  readonly serial: number;
  readonly keepsAlive: boolean;
  /** Undefined once it has rung or been cancelled. */
  ring: (() => void) | undefined;
}

function byTime(a: Entry, b: Entry): number {
  return Number(a.dueNs - b.dueNs) || a.serial - b.serial;
}

const agendas = new WeakMap<SharedArrayBuffer, Agenda>();

/** One thread's alarms on one manual clock. */
export class Agenda {
  private readonly time: BigInt64Array;
  private entries = new TinyQueue<Entry>([], byTime);
  private serial = 0;
  private pending = 0;
  private keepers = 0;
  private keeper: Alarm | undefined = undefined;
  private isWatching = false;

  private constructor(buffer: SharedArrayBuffer) {
    this.time = new BigInt64Array(buffer);
  }

  static of(buffer: SharedArrayBuffer): Agenda {
    if (!agendas.has(buffer)) agendas.set(buffer, new Agenda(buffer));
    return agendas.get(buffer)!;
  }

  nowNs(): bigint {
    return Atomics.load(this.time, ManualClockBuffer.NOW_NS);
  }

  set(fromNs: bigint, delayMs: number, ring: () => void, keepsAlive: boolean): Alarm {
    const dueNs = fromNs + (toNs(Math.min(delayMs, NEVER_MS)) || 1n);
    const entry: Entry = { dueNs, serial: this.serial++, keepsAlive, ring };
    this.entries.push(entry);
    this.pending++;
    if (keepsAlive && this.keepers++ === 0) this.keeper = new Timer(Number.POSITIVE_INFINITY, ring, true);
    if (dueNs <= this.nowNs()) queueMicrotask(() => this.ringDue());
    if (!this.isWatching) void this.watch();
    return { cancel: () => this.close(entry) };
  }

  /** Moves the clock, and stops at each of this thread's alarms on the way to ring it. */
  advance(stepNs: bigint): void {
    let leftNs = stepNs;
    do {
      this.ringDue();
      const gapNs = (this.next()?.dueNs ?? this.nowNs() + leftNs) - this.nowNs();
      const movedNs = gapNs > 0n && gapNs < leftNs ? gapNs : leftNs;
      Atomics.add(this.time, ManualClockBuffer.NOW_NS, movedNs);
      leftNs -= movedNs;
    } while (leftNs > 0n);
    Atomics.notify(this.time, ManualClockBuffer.NOW_NS);
    this.ringDue();
  }

  private next(): Entry | undefined {
    while (this.entries.length > 0 && this.entries.peek()!.ring === undefined) this.entries.pop();
    return this.entries.peek();
  }

  private ringDue(): void {
    for (let entry = this.next(); entry !== undefined && entry.dueNs <= this.nowNs(); entry = this.next()) {
      const ring = entry.ring!;
      this.close(entry);
      ring();
    }
  }

  private close(entry: Entry): void {
    if (entry.ring === undefined) return;
    entry.ring = undefined;
    if (entry.keepsAlive && --this.keepers === 0) this.keeper!.cancel();
    // Ends `watch`, which would otherwise hold the clock for ever.
    if (--this.pending === 0) Atomics.notify(this.time, ManualClockBuffer.NOW_NS);
    if (this.entries.length <= 2 * this.pending + MOST_CANCELLED) return;
    const live = this.entries.data.filter(({ ring }) => ring !== undefined);
    this.entries = new TinyQueue(live, byTime);
  }

  /** Follows what other threads do to the clock. */
  private async watch(): Promise<void> {
    this.isWatching = true;
    for (let seenNs = -1n; this.pending > 0; ) {
      await Atomics.waitAsync(this.time, ManualClockBuffer.NOW_NS, seenNs).value;
      seenNs = this.nowNs();
      this.ringDue();
    }
    this.isWatching = false;
  }
}
