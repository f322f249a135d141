import { CountsField } from '../../../native-layout/records.js';
import { Form, Half, WindowWord } from '../../../native-layout/table.js';
import { weighted } from '../../algorithms/tally.js';
import { recordFields, seenWordHalves } from '../../table/scratch.js';
import type { Slots } from '../../table/slots.js';
import { refusalIf, Verdict, type Way } from '../cursor.js';
import type { Grid } from './grid.js';

const seenHalves = seenWordHalves;
const fields = recordFields;

/**
 * A fixed or sliding window on the limiter's own limit that nobody has blocked or waited for: two counts, in the state
 * word if they fit.
 */
export class Counts implements Way {
  /** As of the grid's last reading. */
  previous = Number.NaN;
  current = Number.NaN;
  /** Of the current count. The previous count has the rest of the bits. */
  private readonly bits: number;
  private readonly fades: boolean;

  constructor(
    private readonly slots: Slots,
    private readonly grid: Grid,
  ) {
    this.fades = grid.store.charter.algorithm === 'sliding-window';
    this.bits = this.fades ? WindowWord.SLIDING_COUNT_BITS : WindowWord.COUNT_BITS;
  }

  decide(slot: number, cost: number): Verdict {
    const { slots, grid } = this;
    const form = slots.form();
    if (cost === 0 || !grid.readIndex()) return Verdict.UNDECIDED;
    if (form >= Form.INLINE) this.fromWord();
    else if (form === Form.SPILLED && slots.glanceAtRecord() === CountsField.COUNT) this.fromRecord();
    else return Verdict.UNDECIDED;
    const { previous } = this;
    const current = this.current + cost;
    const room = grid.limit - current;
    if (previous > room && (room < 0 || this.fadedPrevious() > room)) {
      const isSure = form >= Form.INLINE ? slots.isUnchanged(slot) : slots.confirm(slot);
      return refusalIf(isSure);
    }
    this.current = current;
    // Succeeds only if the glance was right, generation and all.
    return this.write(slot) ? Verdict.ADMITTED : Verdict.UNDECIDED;
  }

  /** From the seen word, which is inline. */
  fromWord(): void {
    const low = seenHalves[Half.LOW]!;
    const high = seenHalves[Half.HIGH]! & WindowWord.PAYLOAD_MASK;
    const counts = low & ((1 << WindowWord.COUNT_BITS) - 1);
    const index = (high << (32 - WindowWord.COUNT_BITS)) | (low >>> WindowWord.COUNT_BITS);
    this.bringForward(index, counts >> this.bits, counts & ((1 << this.bits) - 1));
  }

  /** From `recordFields`. */
  fromRecord(): void {
    this.bringForward(fields[CountsField.INDEX]!, fields[CountsField.PREVIOUS]!, fields[CountsField.CURRENT]!);
  }

  /** Rounded up. */
  used(): number {
    return this.current + (this.previous === 0 ? 0 : this.fadedPrevious());
  }

  write(slot: number): boolean {
    const { previous, current } = this;
    const { index } = this.grid;
    const range = 1 << this.bits;
    if (current < range && previous < range && index < WindowWord.INDEXES) {
      const low = (index << WindowWord.COUNT_BITS) | (previous << this.bits) | current;
      return this.slots.writeHalves(slot, Form.INLINE | (index >> (32 - WindowWord.COUNT_BITS)), low);
    }
    fields[CountsField.INDEX] = index;
    fields[CountsField.PREVIOUS] = previous;
    fields[CountsField.CURRENT] = current;
    return this.slots.writeRecord(slot, CountsField.COUNT);
  }

  /** Inline payloads below this are of windows that no longer count. */
  firstLivePayload(): number {
    return Math.max(0, Math.min(this.grid.index - Number(this.fades), WindowWord.INDEXES)) * 2 ** WindowWord.COUNT_BITS;
  }

  /** What still counts of the previous window. The fields of a record that is being reused may be anything. */
  private fadedPrevious(): number {
    const { grid, previous } = this;
    grid.measure();
    return Number.isSafeInteger(previous) ? weighted(previous, grid.endUs - grid.nowUs, grid.perUs) : previous;
  }

  private bringForward(index: number, previous: number, current: number): void {
    const age = this.grid.index - index;
    this.current = age <= 0 ? current : 0;
    this.previous = age <= 0 ? previous : age === 1 && this.fades ? current : 0;
  }
}
