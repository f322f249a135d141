import { Form, Half, SetOf, SlotOf, Word } from '../../native-layout/table.js';
import type { Tenants } from './room.js';
import type { Slots } from './slots.js';

/** The sample of a level ends with whichever comes first. The first of these is all of a large table's first level. */
const MOST_SETS = 4096;
const MOST_KEYS = 1024;
const MOST_RECORDS = 2048;

/** A step ends with the set in which it has done this much. A set counts as 1, and so does each word to be judged. */
const STEP_WORK = 128;
const RECORD_WORK = 16;

/**
 * One count of the keys whose slot is not free, in short steps between which the thread may do anything. It writes
 * nothing. The hash spreads keys evenly over a level, so its first sets are a fair sample.
 */
export class Census {
  /** Of the levels that are done. */
  keys = 0;
  private level = 0;
  /** Of the level in hand. */
  private sets = 0;
  private found = 0;
  private records = 0;
  private work = 0;

  constructor(
    private readonly slots: Slots,
    private readonly tenants: Tenants,
  ) {}

  /** False once there is nothing more to do. */
  step(): boolean {
    if (this.level === this.slots.loadDepth()) return false;
    const { start, end } = this.slots.levels[this.level]!;
    const allSets = (end - start) / SetOf.WORDS;
    this.tenants.refresh();
    for (this.work = 0; this.work < STEP_WORK; this.work++) {
      this.countSet(start + this.sets++ * SetOf.WORDS);
      if (this.sets < Math.min(allSets, MOST_SETS) && this.found < MOST_KEYS && this.records < MOST_RECORDS) continue;
      this.keys += Math.round((this.found * allSets) / this.sets);
      this.sets = this.found = this.records = 0;
      this.level++;
      break;
    }
    return true;
  }

  private countSet(first: number): void {
    const { halves } = this.slots;
    for (let slot = first; slot < first + SetOf.WORDS; slot += SlotOf.WORDS) {
      if ((halves[2 * slot + Half.HIGH]! & Word.FORM_MASK) > Form.PENDING) this.countSlot(slot);
    }
  }

  private countSlot(slot: number): void {
    const { slots } = this;
    slots.glance(slot);
    const isRecord = slots.form() === Form.SPILLED;
    if (isRecord) this.records++;
    this.work += isRecord ? RECORD_WORK : 1;
    if (slots.isLive() && !this.tenants.isFree(slot, true)) this.found++;
  }
}
