import { Counter } from '../../native-layout/control.js';
import { TOKEN } from '../../native-layout/records.js';
import { Form, Word } from '../../native-layout/table.js';
import { divideUp, larger } from '../algorithms/fraction.js';
import { timeAt } from '../algorithms/schedule.js';
import { NS_PER_MS } from '../clock/duration.js';
import { Slot } from '../table/lookup.js';
import type { Tenants } from '../table/room.js';
import type { Slots, Spill } from '../table/slots.js';
import type { Counters } from './counters.js';
import { InlineForm, type Refill, Register } from './refill.js';

const freeBound = new BigInt64Array(1);

/**
 * One bucket as of the last reading of the refill clock, in whole tokens. It hides whether the state is a count of
 * steps inside the word, or needs wide arithmetic.
 */
export class Bucket implements Tenants {
  /** Tokens not yet refilled, rounded up. Past the burst, the bucket is in debt. */
  used = Number.NaN;
  blocked = false;
  slot: number = Slot.NONE;
  /** Steps until the bucket is full, unless `wide` holds the state. */
  private owedSteps = Number.NaN;
  private wide: Spill | undefined = undefined;

  constructor(
    private readonly slots: Slots,
    private readonly refill: Refill,
    private readonly counters: Counters,
    private readonly evicts: boolean,
  ) {}

  /** Becomes the bucket in the seen word of a slot; with no slot, or a pending one, a full one. False if it changed. */
  decode(slot: number): boolean {
    const { slots, refill } = this;
    const form = slot === Slot.NONE ? Form.PENDING : slots.form();
    this.slot = slot;
    if (form === refill.inlineForm) this.owedSteps = this.seenOwedSteps();
    else if (form === Form.PENDING && refill.inlineForm !== InlineForm.NONE) this.owedSteps = 0;
    else return this.decodeWide(form);
    this.used = Math.ceil(this.owedSteps / refill.stepsPerToken);
    this.blocked = false;
    this.wide = undefined;
    return true;
  }

  /** Uses more tokens, or fewer if negative, but never fewer than none. False if the slot changed first. */
  add(tokens: number): boolean {
    const refill = this.refill;
    if (this.wide === undefined) {
      const fullAt = refill.nowSteps() + Math.max(0, this.owedSteps + tokens * refill.stepsPerToken);
      if (fullAt <= Word.MAX_PAYLOAD) return this.slots.write(this.slot, refill.inlineForm, fullAt);
    }
    const { fullAt, blockedUntilNs } = this.widened();
    return this.writeWide(fullAt + BigInt(tokens) * TOKEN, blockedUntilNs);
  }

  block(durationNs: bigint): boolean {
    const { fullAt, blockedUntilNs } = this.widened();
    const deadlineNs = this.refill.nowNs() + durationNs;
    return deadlineNs <= blockedUntilNs || this.writeWide(fullAt, deadlineNs);
  }

  reset(): boolean {
    return this.wide === undefined ? this.add(-this.used) : this.writeWide(0n, 0n);
  }

  /** Whole ms until the bucket is not blocked and at most `used` tokens are in use. `used` may be negative or end in a half. */
  msUntil(used: number): number {
    const { pace, stepsPerToken } = this.refill;
    const steps = this.owedSteps - Math.floor(used * stepsPerToken);
    if (this.wide !== undefined || steps > Word.MAX_PAYLOAD) return this.msUntilWide(used);
    return steps > 0 ? Math.ceil((steps * pace.ms) / pace.steps) : 0;
  }

  refresh(): void {
    this.refill.refresh();
  }

  isCurrent(): boolean {
    return this.refill.store.isCurrent();
  }

  freeUpTo(): BigInt64Array {
    const refill = this.refill;
    freeBound[0] = BigInt.asIntN(64, (BigInt(refill.inlineForm | 0) << 32n) + refill.registers[Register.NOW]!);
    return freeBound;
  }

  isFree(slot: number, thorough: boolean): boolean {
    const { slots, refill } = this;
    if (slots.form() === refill.inlineForm) return this.seenOwedSteps() === 0 && this.isCurrent();
    return thorough && slots.isLive() && slots.isUnchanged(slot) && refill.read() && this.weigh(slot) === 0;
  }

  weigh(slot: number): number {
    const { slots, refill } = this;
    if (slots.form() === refill.inlineForm) {
      const used = this.seenOwedSteps() / refill.stepsPerToken;
      return used <= this.evictableUse() ? used : Number.POSITIVE_INFINITY;
    }
    if (this.msUntilEvictable(slot) > 0) return Number.POSITIVE_INFINITY;
    return Number(this.widened().fullAt - refill.nowUnits()) / Number(TOKEN);
  }

  msUntilEvictable(slot: number): number {
    return this.decode(slot) ? this.msUntil(this.evictableUse()) : 1;
  }

  evicted(): void {
    this.counters.count(Counter.EVICTED);
  }

  /** For a seen word of the inline form. */
  private seenOwedSteps(): number {
    return Math.max(0, this.slots.payload() - this.refill.nowSteps());
  }

  private evictableUse(): number {
    return this.evicts ? this.refill.burst / 2 : 0;
  }

  private decodeWide(form: number): boolean {
    const { slots, refill } = this;
    const { base, step, previousBase, previousStep } = refill.schedule;
    let fullAt = 0n;
    let blockedUntilNs = 0n;
    if (form === Form.SPILLED) {
      const spill = slots.readSpill(this.slot);
      if (spill === undefined) return false;
      ({ fullAt, blockedUntilNs } = spill);
    } else if (form === refill.frameForm()) {
      fullAt = base + BigInt(slots.payload()) * step;
    } else if (form !== Form.PENDING) {
      fullAt = previousBase + BigInt(slots.payload()) * previousStep;
    }
    const now = refill.nowUnits();
    this.wide = { fullAt: larger(fullAt, now), blockedUntilNs };
    this.used = Number(divideUp(this.wide.fullAt - now, TOKEN));
    this.blocked = blockedUntilNs > refill.nowNs();
    return true;
  }

  private widened(): Spill {
    const refill = this.refill;
    return (
      this.wide ?? { fullAt: refill.nowUnits() + BigInt(this.owedSteps) * refill.schedule.step, blockedUntilNs: 0n }
    );
  }

  /** Writes inline whenever that loses nothing, so a bucket is spilled only for as long as it must be. */
  private writeWide(fullAt: bigint, blockedUntilNs: bigint): boolean {
    const { slots, refill } = this;
    const { base, step } = refill.schedule;
    const now = refill.nowUnits();
    if (blockedUntilNs <= refill.nowNs()) {
      // A full bucket keeps the present reading, so that a thread with an older one cannot start it in the past.
      if (fullAt <= now)
        return slots.write(this.slot, refill.frameForm(), Math.min(Number((now - base) / step), Word.MAX_PAYLOAD));
      // A running clock is read in whole steps, so rounding up to one changes no decision.
      const steps = divideUp(fullAt - base, step);
      if (steps <= Word.MAX_PAYLOAD && (!refill.clock.exact || base + steps * step === fullAt)) {
        return slots.write(this.slot, refill.frameForm(), Number(steps));
      }
    }
    return slots.writeSpill(this.slot, { fullAt: larger(fullAt, now), blockedUntilNs });
  }

  private msUntilWide(used: number): number {
    const refill = this.refill;
    const { fullAt, blockedUntilNs } = this.widened();
    const target = fullAt - (BigInt(2 * used) * TOKEN) / 2n;
    let readyNs = larger(blockedUntilNs, refill.nowNs());
    if (target > refill.nowUnits()) {
      if (refill.speed.top === 0n) return Number.POSITIVE_INFINITY;
      readyNs = larger(readyNs, larger(timeAt(refill.schedule, refill.speed, target), refill.nowNs() + 1n));
    }
    return Number(divideUp(readyNs - refill.nowNs(), NS_PER_MS));
  }
}
