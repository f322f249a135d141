import { CachedClockBuffer, ManualClockBuffer } from '../../native-layout/clock.js';
import { Half } from '../../native-layout/table.js';
import { type CachedClock, servesThisThread } from './cached.js';
import type { ManualClock } from './manual.js';
import { type MonotonicClock, systemMs, systemNs } from './monotonic.js';

export type Clock = MonotonicClock | ManualClock | CachedClock;

/** What is left of a clock once it has been sent to another thread. */
export type ClockHandle = MonotonicClock | Pick<ManualClock, 'kind' | 'buffer'> | CachedClock;

export function isClock(value: unknown): value is ClockHandle {
  const { kind, buffer } = Object(value);
  if (kind === 'monotonic') return true;
  if (!(buffer instanceof SharedArrayBuffer)) return false;
  if (kind === 'manual') return buffer.byteLength === ManualClockBuffer.BYTES;
  return kind === 'cached' && buffer.byteLength === CachedClockBuffer.BYTES;
}

/** Whether their readings can be compared. */
export function areAlike(a: ClockHandle, b: ClockHandle): boolean {
  return a.kind === 'manual' ? b.kind === 'manual' && a.buffer === b.buffer : b.kind !== 'manual';
}

/** Element 0 is this thread's last reading of any clock, in ns. In a typed array, it costs no allocation. */
export const lastReading: BigInt64Array = new BigInt64Array(new ArrayBuffer(8));

// V8 builds a module's own constants into optimised code, but not its imports or exports.
const time = lastReading;
const timeHalves = new Int32Array(lastReading.buffer);
const readSystemNs = systemNs;

export function lastReadingUs(): number {
  const high = timeHalves[Half.HIGH]!;
  // 2³² ns in two parts, so that a whole µs stays whole past 2⁵³ ns.
  return high * 4_294_967 + (high * 296 + (timeHalves[Half.LOW]! >>> 0)) / 1000;
}

/** One class reads all three clocks, so a process that mixes them keeps its call sites monomorphic. */
export class ClockReader {
  /** Whether time stands still during a call, so that nothing may be rounded to a nearby instant. */
  readonly exact: boolean;
  private readonly manual: BigInt64Array | undefined;
  private readonly ticks: Int32Array | undefined;
  private tick: number = CachedClockBuffer.NOT_STARTED;

  constructor(clock: ClockHandle) {
    this.exact = clock.kind === 'manual';
    this.manual = clock.kind === 'manual' ? new BigInt64Array(clock.buffer) : undefined;
    this.ticks = clock.kind === 'cached' && servesThisThread(clock) ? new Int32Array(clock.buffer) : undefined;
  }

  read(): void {
    if (this.manual !== undefined) time[0] = Atomics.load(this.manual, ManualClockBuffer.NOW_NS);
    else time[0] = readSystemNs();
  }

  /** Call just before a `read` whose result is kept for reuse, and before no other. */
  noteTick(): void {
    if (this.ticks !== undefined) this.tick = this.ticks[CachedClockBuffer.TICK]!;
  }

  nowNs(): bigint {
    this.read();
    return time[0]!;
  }

  nowUs(): number {
    this.read();
    return lastReadingUs();
  }

  /** What to add to a reading for the time since 1970, as of now. A manual clock starts then. */
  utcOffsetUs(): number {
    // The date is cut to the ms, and read first, so that no window begins before its time.
    return this.exact ? 0 : Date.now() * 1000 - Math.ceil(systemMs() * 1000);
  }

  /** Whether this is a cached clock that has not ticked since `noteTick`. */
  isRecent(): boolean {
    const ticks = this.ticks;
    return (
      ticks !== undefined && ticks[CachedClockBuffer.TICK] === this.tick && this.tick !== CachedClockBuffer.NOT_STARTED
    );
  }
}
