import { Header32, Header64 } from '../../native-layout/control.js';
import { Change, Reference, SCHEDULE_FIELDS } from '../../native-layout/records.js';
import type { Charter } from '../algorithms/charter.js';
import type { Limit } from '../algorithms/limit.js';
import { firstSchedule, type Schedule, startChange, withChange } from '../algorithms/schedule.js';
import type { ClockReader } from '../clock/reader.js';
import { packFields, unpackFields } from '../table/fields.js';
import type { Heap } from '../table/heap.js';

/**
 * The schedule that all threads share. A change is published twice: first without a start time, and then with one,
 * by whichever thread gets there first, once it has raised the epoch. So the refill clock never steps back, and an
 * updater that dies in between holds nobody up.
 */
export class ScheduleStore {
  private readonly header32: Int32Array;
  private readonly header64: BigInt64Array;
  /** As they were at the last `load`. */
  epoch = 0;
  private reference = 0n;

  constructor(
    control: SharedArrayBuffer,
    private readonly heap: Heap,
    readonly clock: ClockReader,
    readonly charter: Charter,
  ) {
    this.header32 = new Int32Array(control, 0, Header32.EPOCH + 1);
    this.header64 = new BigInt64Array(control, 0, Header64.SCHEDULE + 1);
  }

  initialize(limit: Limit): void {
    this.publish(firstSchedule(limit, this.charter));
  }

  load(): Schedule {
    for (;;) {
      // The epoch is loaded first, so a change that this load misses leaves the epoch outdated.
      this.epoch = Atomics.load(this.header32, Header32.EPOCH);
      this.reference = Atomics.load(this.header64, Header64.SCHEDULE);
      this.heap.read(this.loadedBlock());
      // A record is whole only if it was still published after its last word was read.
      if (!this.swap(this.reference)) continue;
      const schedule = unpackFields(SCHEDULE_FIELDS);
      if (schedule.change === Change.NONE) return schedule;
      // Raised before the start time is read: any time read under the old epoch is earlier than the start.
      Atomics.add(this.header32, Header32.EPOCH, 1);
      this.publish(startChange(schedule, this.clock.nowNs(), this.charter));
    }
  }

  /** Whether the loaded schedule held for all that this thread has read so far, the time included. */
  isCurrent(): boolean {
    return Atomics.load(this.header32, Header32.EPOCH) === this.epoch;
  }

  /** The same by a plain read, for callers who can bear to see a change a moment late. */
  looksCurrent(): boolean {
    return this.header32[Header32.EPOCH] === this.epoch;
  }

  /** False also if a change is agreed and its thread has not started it, perhaps because it is dead. */
  isLatest(): boolean {
    return Atomics.load(this.header64, Header64.SCHEDULE) === this.reference;
  }

  /** Agrees on a change to the loaded schedule, which the next `load` starts. False if a rival's change came first. */
  propose(loaded: Schedule, next: Limit, change: Change): boolean {
    return this.publish(withChange(loaded, next, change));
  }

  private publish(schedule: Schedule): boolean {
    const block = this.heap.write(packFields(SCHEDULE_FIELDS, schedule));
    // Publishes every field at once.
    const won = this.swap((BigInt(this.heap.stampOf(block)) << BigInt(Reference.BLOCK_BITS)) | BigInt(block));
    const unused = won ? this.loadedBlock() : block;
    if (unused !== 0) this.heap.free(unused);
    return won;
  }

  private loadedBlock(): number {
    return Number(this.reference) & Reference.BLOCK_MASK;
  }

  private swap(reference: bigint): boolean {
    return Atomics.compareExchange(this.header64, Header64.SCHEDULE, this.reference, reference) === this.reference;
  }
}
