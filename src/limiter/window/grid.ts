import { Change } from '../../../native-layout/records.js';
import type { Limit } from '../../algorithms/limit.js';
import type { Schedule } from '../../algorithms/schedule.js';
import { type ClockReader, lastReadingUs } from '../../clock/reader.js';
import type { ScheduleStore } from '../schedule-store.js';

/** How often a thread looks for a change that another agreed on, and died before it started. */
const LOOK_EVERY_US = 268_000;

const readingUs = lastReadingUs;

/** One thread's reading of the time, and of where it falls among the limiter's own windows. */
export class Grid {
  schedule!: Schedule;
  limit = Number.NaN;
  perUs = Number.NaN;
  /** Whole µs since 1970. */
  nowUs = Number.NaN;
  /** The present window's index and end. */
  index = Number.NaN;
  endUs = Number.NaN;
  readonly utcOffsetUs: number;
  private readonly clock: ClockReader;
  private goodUntilUs = Number.NaN;

  constructor(readonly store: ScheduleStore) {
    this.clock = store.clock;
    this.utcOffsetUs = store.charter.utcOffsetUs;
    this.reload();
    this.refresh();
  }

  /** Takes a new reading. False if the schedule has changed, so that words loaded before must be loaded again. */
  read(): boolean {
    this.clock.read();
    if (!this.store.isCurrent()) return this.reload();
    this.nowUs = Math.floor(readingUs()) + this.utcOffsetUs;
    return this.nowUs < this.goodUntilUs || this.locate();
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
    this.goodUntilUs = Number.NEGATIVE_INFINITY;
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
    const { nowUs, perUs } = this;
    const startUs = Math.floor(nowUs / perUs) * perUs;
    this.index = this.indexOf(startUs);
    this.endUs = startUs + perUs;
    this.goodUntilUs = Math.min(this.endUs, nowUs + (this.clock.exact ? 0 : LOOK_EVERY_US));
    return true;
  }
}
