import { PlanField } from '../../../native-layout/records.js';
import type { Charter } from '../../algorithms/charter.js';
import type { Algorithm } from '../../algorithms/limit.js';
import type { Tickets } from '../../algorithms/tickets.js';
import { elapse, refill, type Terms, type Usage, usUntil } from '../../algorithms/usage.js';
import { lastReadingUs } from '../../clock/reader.js';
import { recordFields } from '../../table/scratch.js';
import type { Slots } from '../../table/slots.js';
import type { Balance } from './balance.js';

const fields = recordFields;
const readingUs = lastReadingUs;

/** A bucket on a `withLimit` plan. It carries the plan's terms, so that any thread can tell when it is full. */
export class PlannedBalance implements Balance, Usage, Terms {
  used = Number.NaN;
  part = Number.NaN;
  blockedUs = Number.NaN;
  top = Number.NaN;
  bottom = Number.NaN;
  burst = Number.NaN;
  readonly algorithm: Algorithm;
  private readonly initial: number;
  private readonly bornUs: number;
  private readonly scratch: Usage = { used: Number.NaN, part: Number.NaN, blockedUs: Number.NaN };

  constructor(
    private readonly slots: Slots,
    charter: Charter,
  ) {
    this.algorithm = charter.algorithm;
    this.initial = charter.initial;
    this.bornUs = Number(charter.bornNs) / 1000;
  }

  get blocked(): boolean {
    return this.blockedUs > 0;
  }

  /** From `recordFields`. */
  unpack(held: number): this {
    this.blockedUs = fields[PlanField.BLOCKED_US]!;
    this.used = fields[PlanField.USED]!;
    this.part = fields[PlanField.PART]!;
    this.top = fields[PlanField.TOP]!;
    this.bottom = fields[PlanField.BOTTOM]!;
    this.burst = fields[PlanField.BURST]!;
    let elapsedUs = readingUs() - fields[PlanField.AT_US]!;
    if (held > 0 && elapsedUs >= this.blockedUs) {
      elapsedUs -= this.blockedUs;
      elapse(this, this.blockedUs, this);
      this.used += Math.ceil(held);
    }
    elapse(this, elapsedUs, this);
    return this.initial < this.burst ? this.lowerToFloor() : this;
  }

  /** Takes on a plan with this usage, in which a token is `bottom` units. */
  set({ used, part, blockedUs }: Usage, bottom: number, plan: Terms): this {
    this.used = used;
    this.part = bottom === plan.bottom ? part : (part * plan.bottom) / bottom;
    this.blockedUs = blockedUs;
    this.top = plan.top;
    this.bottom = plan.bottom;
    this.burst = plan.burst;
    return this.initial < this.burst ? this.lowerToFloor() : this;
  }

  msUntil(used: number, held: number, whole: boolean): number {
    const missing = held - used;
    const us =
      this.blocked && missing > 0
        ? usUntil(this, 0, this) + (missing * this.bottom) / this.top
        : usUntil(this, -missing, this);
    return whole ? Math.ceil(us / 1000) : us / 1000;
  }

  write(slot: number, tokens: number, blockNs: bigint, tickets: Tickets): boolean {
    const { scratch: next } = this;
    const wholeTokens = Math.ceil(tokens);
    next.used = Math.max(0, this.used + wholeTokens);
    next.part = next.used === 0 ? 0 : this.part;
    if (wholeTokens !== tokens) refill(next, (wholeTokens - tokens) * this.bottom, this.bottom);
    fields[PlanField.AT_US] = readingUs();
    fields[PlanField.BLOCKED_US] = blockNs === 0n ? this.blockedUs : Math.max(this.blockedUs, Number(blockNs) / 1000);
    fields[PlanField.USED] = next.used;
    fields[PlanField.PART] = next.part;
    fields[PlanField.TOP] = this.top;
    fields[PlanField.BOTTOM] = this.bottom;
    fields[PlanField.BURST] = this.burst;
    return this.slots.writeRecord(slot, tickets.pack(fields, PlanField.COUNT));
  }

  /** No bucket holds more than the initial tokens and what its plan has refilled since. */
  private lowerToFloor(): this {
    const { scratch: floor } = this;
    floor.used = this.burst - this.initial;
    floor.part = 0;
    refill(floor, Math.max(0, readingUs() - this.bornUs) * this.top, this.bottom);
    if (floor.used > this.used || (floor.used === this.used && floor.part < this.part)) {
      this.used = floor.used;
      this.part = floor.part;
    }
    return this;
  }
}
