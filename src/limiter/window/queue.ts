import { WindowQueueField } from '../../../native-layout/records.js';

const NO_ENTRY = Number.NEGATIVE_INFINITY;

/** What a window knows of its queue, besides the entries. Those go by the names that a record stores. */
export class WindowQueue {
  /** The queue's number, or 0 for none. */
  line = 0;
  /** Tokens booked and not given back. */
  issued = Number.NaN;
  lastDueUs = Number.NaN;
  /** The last entry of a caller who was told a time. No change drops it, or those before it. */
  firmEntry = Number.NaN;
  /** The queue that this one replaced, and the last entry that was kept of it. */
  formerLine = Number.NaN;
  formerEntry = Number.NaN;

  open(line: number): void {
    this.line = line;
    this.issued = this.lastDueUs = this.formerLine = 0;
    this.firmEntry = this.formerEntry = NO_ENTRY;
  }

  /** Returns the index after its last field. */
  unpack(fields: Float64Array, at: number): number {
    if (this.line === 0) return at;
    this.issued = fields[at + WindowQueueField.ISSUED]!;
    this.lastDueUs = fields[at + WindowQueueField.LAST_DUE_US]!;
    this.firmEntry = fields[at + WindowQueueField.FIRM_ENTRY]!;
    this.formerLine = fields[at + WindowQueueField.FORMER_LINE]!;
    this.formerEntry = fields[at + WindowQueueField.FORMER_ENTRY]!;
    return at + WindowQueueField.COUNT;
  }

  pack(fields: Float64Array, at: number): number {
    if (this.line === 0) return at;
    fields[at + WindowQueueField.ISSUED] = this.issued;
    fields[at + WindowQueueField.LAST_DUE_US] = this.lastDueUs;
    fields[at + WindowQueueField.FIRM_ENTRY] = this.firmEntry;
    fields[at + WindowQueueField.FORMER_LINE] = this.formerLine;
    fields[at + WindowQueueField.FORMER_ENTRY] = this.formerEntry;
    return at + WindowQueueField.COUNT;
  }

  /** Whether an entry that was booked in a queue is still there. */
  keeps(line: number, entry: number): boolean {
    return this.line !== 0 && (line === this.line || (line === this.formerLine && entry <= this.formerEntry));
  }
}
