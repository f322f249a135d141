import { CountsField, TallyField } from '../../../native-layout/records.js';
import { Form, Word } from '../../../native-layout/table.js';
import type { WindowAlgorithm } from '../../algorithms/limit.js';
import { Tally } from '../../algorithms/tally.js';
import type { Terms } from '../../algorithms/usage.js';
import { Slot } from '../../table/lookup.js';
import { recordFields } from '../../table/scratch.js';
import type { Slots } from '../../table/slots.js';
import { Under } from '../cursor.js';
import { Counts } from './counts.js';
import type { Grid } from './grid.js';
import { WindowQueue } from './queue.js';

const fields = recordFields;

/** The fields of an abridged log that are as in its record: those up to the eighth entry. */
const KEPT_FIELDS = TallyField.COUNT + 2 * 8;

/** One key's window as of the grid's last reading. It hides how the state is stored. */
export class Window {
  /** Rounded up. Past the limit, the key is in debt. */
  used = Number.NaN;
  blocked = false;
  limit = Number.NaN;
  slot: number = Slot.NONE;
  protected readonly tally: Tally;
  protected readonly counts: Counts;
  protected readonly queue = new WindowQueue();
  protected blockedUntilUs = Number.NaN;
  /** 0 on the limiter's own limit. */
  protected planPerUs = Number.NaN;

  constructor(
    protected readonly slots: Slots,
    protected readonly grid: Grid,
  ) {
    this.tally = new Tally(grid.store.charter.algorithm as WindowAlgorithm);
    this.counts = new Counts(slots, grid);
  }

  /** Becomes the window in the seen word of a slot; with no slot, or a pending one, a new one. False if it changed. */
  protected decode(slot: number, plan: Terms | undefined, under: Under): boolean {
    const { slots, grid, tally, counts } = this;
    const form = slot === Slot.NONE ? Form.PENDING : slots.form();
    const length = form === Form.SPILLED ? slots.readRecord(slot) : 0;
    if (form === Form.SPILLED && length === 0) return false;
    this.clear();
    if (length > CountsField.COUNT) this.unpack(length);
    else if (form !== Form.PENDING && !tally.isLog) {
      if (length === 0) counts.fromWord();
      else counts.fromRecord();
      tally.restore(grid.endUs - 2 * grid.perUs, counts.previous);
      tally.restore(grid.endUs - grid.perUs, counts.current);
    }
    this.judge(slot, plan, under);
    return true;
  }

  /**
   * `decode` for a long log, with one entry in place of all but the oldest, so that it must not be written. False unless
   * a refusal of this cost would be the same.
   */
  protected decodeAbridged(slot: number, plan: Terms | undefined, under: Under, cost: number): boolean {
    const { slots, tally } = this;
    const length = slot !== Slot.NONE && slots.form() === Form.SPILLED ? slots.glanceAtRecord(0, 0) : 0;
    // A shorter one is read whole as quickly.
    if (length < 2 * KEPT_FIELDS) return false;
    slots.glanceAtRecord(0, KEPT_FIELDS);
    slots.glanceAtRecord(length - 2, length);
    let rest = fields[TallyField.TOKENS]!;
    if (fields[TallyField.LINE] !== 0 || !Number.isSafeInteger(rest) || !slots.confirm(slot)) return false;
    for (let at = TallyField.COUNT + 1; at < KEPT_FIELDS; at += 2) rest -= fields[at]!;
    fields[KEPT_FIELDS] = fields[length - 2]!;
    fields[KEPT_FIELDS + 1] = rest;
    this.clear();
    this.unpack(KEPT_FIELDS + 2);
    this.judge(slot, plan, under);
    // If the cost fits beside all the rest, it does not matter when each of those ends.
    return !tally.isQueued && rest + cost <= this.limit;
  }

  protected clear(): void {
    const { grid } = this;
    this.queue.line = this.blockedUntilUs = this.planPerUs = 0;
    this.limit = grid.limit;
    this.tally.begin(grid.perUs, grid.nowUs);
  }

  /** False if the slot changed first. */
  protected write(): boolean {
    const { slots, grid, tally, counts, slot } = this;
    const isPlain =
      this.queue.line === 0 && this.planPerUs === 0 && this.blockedUntilUs <= grid.nowUs && !tally.isQueued;
    if (!isPlain || (tally.isLog && tally.size > 0)) return slots.writeRecord(slot, this.pack());
    // An empty log keeps the time, so that a thread with an older reading cannot start it in the past.
    if (tally.isLog) return slots.write(slot, Form.INLINE, grid.nowUs % (Word.MAX_PAYLOAD + 1));
    counts.previous = counts.current = 0;
    for (let i = 0; i < tally.size; i++) {
      if (tally.times[i]! + grid.perUs === grid.endUs) counts.current = tally.counts[i]!;
      else counts.previous = tally.counts[i]!;
    }
    return counts.write(slot);
  }

  /** Until the key is not blocked, every waiter's turn has come, and at most `used` tokens are in use. */
  protected usUntil(used: number): number {
    return Math.max(this.blockedUntilUs - this.grid.nowUs, this.tally.usUntil(used));
  }

  /** An entry's time as a record stores it: on the limiter's own grid an index, which outlasts a new `per`. */
  protected toStored(timeUs: number): number {
    return this.tally.isLog || this.planPerUs > 0 ? timeUs : this.grid.indexOf(timeUs);
  }

  protected fromStored(stored: number): number {
    return this.tally.isLog || this.planPerUs > 0 ? stored : this.grid.startOf(stored);
  }

  /** Once the tally is as it was stored. */
  private judge(slot: number, plan: Terms | undefined, under: Under): void {
    const { grid, tally } = this;
    this.slot = slot;
    this.blocked = this.blockedUntilUs > grid.nowUs;
    const isInUse = tally.size > 0 || this.blocked;
    if (this.queue.line !== 0 && (!isInUse || this.isQueueOver())) this.queue.line = 0;
    if (!isInUse || under === Under.CALLER || (under === Under.PLAN_IF_ANY && plan !== undefined)) this.convert(plan);
    this.used = tally.used();
  }

  /** A period after its last turn and any block, so that a thread which is late still finds that it was blocked. */
  private isQueueOver(): boolean {
    const { tally } = this;
    return !tally.isQueued && Math.max(this.queue.lastDueUs, this.blockedUntilUs) + tally.perUs < tally.nowUs;
  }

  private convert(plan: Terms | undefined): void {
    const { grid, tally } = this;
    const perUs = plan?.bottom ?? grid.perUs;
    if (perUs !== tally.perUs) tally.rebase(perUs, grid.nowUs);
    // Its entries now go by other names, so none of them may be dropped.
    if (this.queue.line !== 0 && (plan?.bottom ?? 0) !== this.planPerUs)
      this.queue.firmEntry = Number.POSITIVE_INFINITY;
    this.planPerUs = plan?.bottom ?? 0;
    this.limit = plan?.burst ?? grid.limit;
  }

  private unpack(length: number): void {
    const { grid, tally } = this;
    this.queue.line = fields[TallyField.LINE]!;
    this.blockedUntilUs = fields[TallyField.BLOCKED_UNTIL_US]!;
    this.planPerUs = fields[TallyField.PLAN_PER_US]!;
    if (this.planPerUs > 0) {
      this.limit = fields[TallyField.PLAN_LIMIT]!;
      tally.begin(this.planPerUs, grid.nowUs);
    }
    const expiredUs = tally.isLog && this.planPerUs === 0 ? grid.schedule.origin : Number.NEGATIVE_INFINITY;
    for (let at = this.queue.unpack(fields, TallyField.COUNT); at < length; at += 2) {
      if (fields[at]! > expiredUs) tally.restore(this.fromStored(fields[at]!), fields[at + 1]!);
    }
  }

  private pack(): number {
    const { tally } = this;
    fields[TallyField.LINE] = this.queue.line;
    fields[TallyField.BLOCKED_UNTIL_US] = this.blockedUntilUs;
    fields[TallyField.PLAN_PER_US] = this.planPerUs;
    fields[TallyField.PLAN_LIMIT] = this.limit;
    let at = this.queue.pack(fields, TallyField.COUNT);
    let tokens = 0;
    for (let i = 0; i < tally.size; i++) {
      fields[at++] = this.toStored(tally.times[i]!);
      fields[at++] = tally.counts[i]!;
      tokens += tally.counts[i]!;
    }
    fields[TallyField.TOKENS] = tokens;
    return at;
  }
}
