import { Change } from '../../../native-layout/records.js';
import type { Limit } from '../../algorithms/limit.js';
import type { Schedule } from '../../algorithms/schedule.js';
import { type ClockReader, lastReading, lastReadingUs } from '../../clock/reader.js';
import type { ScheduleStore } from '../schedule-store.js';

/** How often a thread looks for a change that another agreed on, and died before it started. */
const LOOK_EVERY_US = 268_000;

const time = lastReading;
const readingUs = lastReadingUs;

/** One thread's reading of the time, and of where it falls among the limiter's own windows. */
export class Grid {
  schedule!: Schedule;
  limit = Number.NaN;
  perUs = Number.NaN;
  /** Whole µs since 1970, as of the last `read` or `measure`. */
  nowUs = Number.NaN;
  /** The present window's index and end. */
  index = Number.NaN;
  endUs = Number.NaN;
  readonly utcOffsetUs: number;
  private readonly clock: ClockReader;
  /** Element 0 is the reading from which the window must be worked out again. */
  private readonly goodUntilNs = new BigInt64Array(1);

  constructor(readonly store: ScheduleStore) {
    this.clock = store.clock;
    this.utcOffsetUs = store.charter.utcOffsetUs;
    this.reload();
    this.refresh();
  }

  /** Takes a new reading. False if the schedule has changed, so that words loaded before must be loaded again. */
  read(): boolean {
    if (!this.readIndex()) return false;
    this.measure();
    return true;
  }

  /** The same, for a caller who may need only to know which window it is. */
  readIndex(): boolean {
    this.clock.read();
    if (!this.store.isCurrent()) return this.reload();
    return time[0]! < this.goodUntilNs[0]! || this.locate();
  }

  measure(): void {
    this.nowUs = Math.floor(readingUs()) + this.utcOffsetUs;
  }

  refresh(): void {
    while (!this.read());
  }

  /** Loads the schedule again. Until the next `read`, no window has passed. */
  reload(): false {
    this.schedule = this.store.load();
    this.limit = this.schedule.burst;
    this.perUs = this.schedule.perMs * 1000;
    this.index = 0;
    this.goodUntilNs[0] = 0n;
    return false;
  }

  update(revise: (limit: Limit) => Limit): void {
    do this.reload();
    while (!this.store.propose(this.schedule, revise(this.schedule), Change.SAME_FRAME));
    this.reload();
  }

  startOf(index: number): number {
    return (index + this.schedule.origin) * this.perUs;
  }

  indexOf(startUs: number): number {
    return startUs / this.perUs - this.schedule.origin;
  }

  private locate(): boolean {
    if (!this.store.isLatest()) return this.reload();
    this.measure();
    const { nowUs, perUs } = this;
    const startUs = Math.floor(nowUs / perUs) * perUs;
    this.index = this.indexOf(startUs);
    this.endUs = startUs + perUs;
    const goodForUs = Math.min(this.endUs - nowUs, this.clock.exact ? 0 : LOOK_EVERY_US);
    this.goodUntilNs[0] = (time[0]! / 1000n + BigInt(goodForUs)) * 1000n;
    return true;
  }
}
