import { clearInterval, setInterval } from 'node:timers';
import { Roll } from '../../../native-layout/control.js';
import { systemMs } from '../../clock/monotonic.js';

/** A thread with waiters answers this often. */
export const ANSWER_EVERY_MS = 1000;

function presentPeriod(): number {
  return Math.floor(systemMs() / Roll.PERIOD_MS);
}

/**
 * Counts the callers who wait on one limit, over all threads. Nothing runs when a thread is terminated, so each period
 * has a count of its own, and a thread enters its waiters for this period and the next only.
 */
export class RollCall {
  private readonly words: BigInt64Array;
  /** This object's part of the count, which every period up to `lastPeriod` includes. */
  private waiters = 0;
  private lastPeriod = -1;
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(buffer: SharedArrayBuffer) {
    this.words = new BigInt64Array(buffer, Roll.OFFSET, Roll.WORDS);
  }

  /** With how many waiters have come since the last answer, or gone if negative. */
  answer(change: number): void {
    const period = presentPeriod();
    this.waiters += change;
    for (let each = period; each <= period + 1; each++) this.add(each, each <= this.lastPeriod ? change : this.waiters);
    this.lastPeriod = period + 1;
    if (this.waiters > 0) this.timer ??= setInterval(() => this.answer(0), ANSWER_EVERY_MS).unref();
    else {
      clearInterval(this.timer);
      this.timer = undefined;
    }
  }

  total(): number {
    const period = presentPeriod();
    const word = Atomics.load(this.words, period % Roll.WORDS);
    return word >> 32n === BigInt(period) ? Number(BigInt.asUintN(32, word)) : 0;
  }

  private add(period: number, waiters: number): void {
    if (waiters === 0) return;
    const at = period % Roll.WORDS;
    const empty = BigInt(period) << 32n;
    for (;;) {
      const word = Atomics.load(this.words, at);
      // The period is in the word, so a thread that was paused here cannot change the count of a later one.
      if (word >> 32n > period) return;
      const next = (word < empty ? empty : word) + BigInt(waiters);
      if (Atomics.compareExchange(this.words, at, word, next) === word) return;
    }
  }
}
