// The three windows. The Lua in src/fleet/global/scripts does the same sums.

import { divideUp } from './fraction.js';
import type { WindowAlgorithm } from './limit.js';

/** The largest limit of a log, and the most entries that charges add to one. */
export const LONGEST_LOG = 1000;

/** `⌈count × part / whole⌉`, exactly. */
export function weighted(count: number, part: number, whole: number): number {
  const product = count * part;
  if (product <= Number.MAX_SAFE_INTEGER) return Math.ceil(product / whole);
  return Number(divideUp(BigInt(count) * BigInt(part), BigInt(whole)));
}

/**
 * One key's tokens at one instant, as entries of a time in whole µs and a count, oldest first. An entry counts in full
 * for one period. A log stamps it with the time of the call, and the others with the start of its window. A sliding
 * window then lets it fade over a second period. Entries in the future are those of callers who wait.
 */
export class Tally {
  size = 0;
  readonly times: number[] = [];
  readonly counts: number[] = [];
  perUs = Number.NaN;
  nowUs = Number.NaN;
  readonly isLog: boolean;
  readonly fades: boolean;

  constructor(algorithm: WindowAlgorithm) {
    this.isLog = algorithm === 'sliding-log';
    this.fades = algorithm === 'sliding-window';
  }

  get lifeUs(): number {
    return this.fades ? 2 * this.perUs : this.perUs;
  }

  get isQueued(): boolean {
    return this.size > 0 && this.times[this.size - 1]! > this.nowUs;
  }

  begin(perUs: number, nowUs: number): void {
    this.perUs = perUs;
    this.nowUs = nowUs;
    this.size = 0;
  }

  /** From `entries`. */
  load(perUs: number, nowUs: number, entries: readonly number[]): this {
    this.begin(perUs, nowUs);
    for (let at = 0; at < entries.length; at += 2) this.restore(entries[at]!, entries[at + 1]!);
    return this;
  }

  /** Each time, followed by its count. */
  entries(): number[] {
    const entries: number[] = [];
    for (let i = 0; i < this.size; i++) entries.push(this.times[i]!, this.counts[i]!);
    return entries;
  }

  stamp(timeUs: number): number {
    return this.isLog ? timeUs : Math.floor(timeUs / this.perUs) * this.perUs;
  }

  /** Appends an entry, unless it no longer counts. */
  restore(timeUs: number, count: number): void {
    if (count === 0 || timeUs + this.lifeUs <= this.nowUs) return;
    this.times[this.size] = timeUs;
    this.counts[this.size++] = count;
  }

  /** Takes on another period, or another reading for the same instant. This window's count becomes the new one's. */
  rebase(perUs: number, nowUs: number): void {
    const { times, counts, size } = this;
    const from = this.stamp(this.nowUs);
    const fromPerUs = this.perUs;
    this.begin(perUs, nowUs);
    for (let i = 0; i < size; i++) {
      const ahead = times[i]! - from;
      this.restore(this.stamp(nowUs) + (this.isLog ? ahead : (ahead / fromPerUs) * perUs), counts[i]!);
    }
  }

  /** Rounded up. */
  used(): number {
    const { times, counts, perUs, nowUs } = this;
    let used = 0;
    for (let i = 0; i < this.size && times[i]! <= nowUs; i++) {
      const leftUs = times[i]! + 2 * perUs - nowUs;
      used += leftUs < perUs ? weighted(counts[i]!, leftUs, perUs) : counts[i]!;
    }
    return used;
  }

  /** Until every waiter's turn has come and at most `used` tokens are in use. */
  usUntil(used: number): number {
    const { times, counts, perUs, nowUs } = this;
    const queueUs = this.isQueued ? times[this.size - 1]! - nowUs : 0;
    let room = used;
    for (let i = this.size - 1; i >= 0; i--) {
      const count = counts[i]!;
      if (count > room) {
        const fadeUs = this.fades ? weighted(perUs, count - room, count) : 0;
        return Math.max(queueUs, times[i]! - nowUs + perUs + fadeUs);
      }
      room -= count;
    }
    return queueUs;
  }

  /** For a sliding window: until the entry at this time fits within the limit, less its last `behind` tokens. */
  usUntilFits(timeUs: number, behind: number, limit: number): number {
    const { perUs } = this;
    const room = limit - (this.countAt(timeUs) - behind);
    const previous = this.countAt(timeUs - perUs);
    if (room < 0) return Number.POSITIVE_INFINITY;
    return timeUs - this.nowUs + (previous > room ? weighted(perUs, previous - room, previous) : 0);
  }

  /** Until nothing is in use, if this many tokens are added now. */
  usUntilEmpty(tokens: number): number {
    return Math.max(this.usUntil(0), tokens > 0 ? this.stamp(this.nowUs) - this.nowUs + this.lifeUs : 0);
  }

  add(timeUs: number, tokens: number): void {
    if (tokens === 0) return;
    const { times, counts } = this;
    const stamp = this.stamp(timeUs);
    let at = this.size;
    while (at > 0 && times[at - 1]! > stamp) at--;
    if (at > 0 && times[at - 1] === stamp) {
      counts[at - 1]! += tokens;
      return;
    }
    for (let i = this.size++; i > at; i--) {
      times[i] = times[i - 1]!;
      counts[i] = counts[i - 1]!;
    }
    times[at] = stamp;
    counts[at] = tokens;
    if (at < LONGEST_LOG || stamp > this.nowUs) return;
    // Only charges get this far. The oldest tokens then stay for as long as the next oldest.
    counts[1]! += counts[0]!;
    counts[0] = 0;
    this.compact();
  }

  /** Takes tokens out of the entries from `newestUs` back to `oldestUs`, and returns how many were not there. */
  remove(tokens: number, oldestUs: number, newestUs: number): number {
    const { times, counts } = this;
    let left = tokens;
    for (let i = this.size - 1; i >= 0 && left > 0 && times[i]! >= oldestUs; i--) {
      const removed = times[i]! > newestUs ? 0 : Math.min(left, counts[i]!);
      counts[i]! -= removed;
      left -= removed;
    }
    this.compact();
    return left;
  }

  /** The newest tokens go back first, but up to `booked` of this window's, which may be those of waiters, go last. */
  refund(tokens: number, booked = 0): void {
    const { nowUs } = this;
    const spared = booked === 0 ? 0 : booked - this.remove(booked, this.stamp(nowUs), nowUs);
    this.add(nowUs, Math.max(0, spared - this.remove(tokens, Number.NEGATIVE_INFINITY, nowUs)));
  }

  dropAfter(timeUs: number): void {
    while (this.size > 0 && this.times[this.size - 1]! > timeUs) this.size--;
  }

  countAt(timeUs: number): number {
    const at = this.times.indexOf(timeUs);
    return at >= 0 && at < this.size ? this.counts[at]! : 0;
  }

  private compact(): void {
    const { size } = this;
    this.size = 0;
    for (let i = 0; i < size; i++) this.restore(this.times[i]!, this.counts[i]!);
  }
}
