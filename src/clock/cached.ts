import { threadId, Worker } from 'node:worker_threads';
import { CachedClockBuffer } from '../../native-layout/clock.js';

export interface CachedClock {
  readonly kind: 'cached';
  readonly buffer: SharedArrayBuffer;
  /** Of the thread that started the ticker, and with which it ends. */
  readonly threadId: number;
}

// A thread, because a busy loop would stop a timer. Source text, so that a bundle needs no second file.
const TICKER = `
  const ticks = new Int32Array(require('node:worker_threads').workerData);
  const sleep = new Int32Array(new SharedArrayBuffer(4));
  for (let tick = 1; ; tick = (tick % 1e9) + 1) {
    Atomics.store(ticks, ${CachedClockBuffer.TICK}, tick);
    Atomics.wait(sleep, 0, 0, 1);
  }`;

/** A ticker that had ended would leave a reading stale for ever, so a thread uses only one that must outlive it. */
export function servesThisThread(clock: CachedClock): boolean {
  return clock.threadId === 0 || clock.threadId === threadId;
}

let running: CachedClock | undefined;

/**
 * The monotonic clock, read at most once a millisecond for the admissions of `allow`. The first call in a thread starts
 * a ticker thread, which never keeps the process alive. Until it ticks, every decision reads the system clock.
 */
export function cachedClock(): CachedClock {
  if (running === undefined) {
    const buffer = new SharedArrayBuffer(CachedClockBuffer.BYTES);
    // Without the application's flags and environment, its preloaded modules stay out of this thread.
    new Worker(TICKER, { eval: true, workerData: buffer, execArgv: [], env: {} }).unref();
    running = { kind: 'cached', buffer, threadId };
  }
  return running;
}
