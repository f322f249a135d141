import { PlanField, QueueField } from '../../../native-layout/records.js';
import { Form, Word } from '../../../native-layout/table.js';
import { Tickets } from '../../algorithms/tickets.js';
import { sameTerms, type Terms, type Usage } from '../../algorithms/usage.js';
import { Slot } from '../../table/lookup.js';
import { recordFields } from '../../table/scratch.js';
import type { Slots } from '../../table/slots.js';
import { Under } from '../cursor.js';
import type { Balance } from './balance.js';
import { PlannedBalance } from './planned.js';
import { InlineForm, type Refill } from './refill.js';
import { WIDE_LENGTH, WideBalance } from './wide.js';

const UNUSED: Usage = { used: 0, part: 0, blockedUs: 0 };

/**
 * One bucket as of the last reading of the refill clock, in whole tokens. It hides whether the state is a count of
 * steps inside the word, needs wide arithmetic, or follows a plan.
 */
export class Bucket {
  /** Tokens not yet refilled, rounded up. Past the limit, the bucket is in debt. */
  used = Number.NaN;
  blocked = false;
  limit = Number.NaN;
  slot: number = Slot.NONE;
  protected readonly tickets = new Tickets();
  protected readonly isLeaky: boolean;
  /** Whether a block has ended since the bucket was written, so that its held tokens are now charged. */
  protected hasResumed = false;
  /** Whether it has a queue, and was on another limit when it was written. */
  protected hasSwitched = false;
  /** Steps until the bucket is full, unless `balance` holds the state. */
  private owedSteps = Number.NaN;
  private balance: Balance | undefined = undefined;
  private readonly wide: WideBalance;
  protected readonly planned: PlannedBalance;

  constructor(
    protected readonly slots: Slots,
    protected readonly refill: Refill,
  ) {
    this.isLeaky = refill.store.charter.algorithm === 'leaky-bucket';
    this.wide = new WideBalance(slots, refill);
    this.planned = new PlannedBalance(slots, refill.store.charter);
  }

  /** Writes the seen word again, in the current frame. False if it changed. */
  rewrite(slot: number): boolean {
    return this.decode(slot, undefined, Under.STORED) && this.write(0, 0n);
  }

  /** Becomes the bucket in the seen word of a slot; with no slot, or a pending one, a new one. False if it changed. */
  protected decode(slot: number, plan: Terms | undefined, under: Under): boolean {
    const { slots, refill } = this;
    const form = slot === Slot.NONE ? Form.PENDING : slots.form();
    this.slot = slot;
    this.hasResumed = this.hasSwitched = false;
    if (this.tickets.line !== 0) this.tickets.clear();
    if (plan !== undefined || refill.isStarting) return this.decodeBalance(form, plan, under);
    if (form === refill.inlineForm) this.owedSteps = this.seenOwedSteps();
    else if (form === Form.PENDING && refill.inlineForm !== InlineForm.NONE) this.owedSteps = 0;
    else return this.decodeBalance(form, plan, under);
    this.used = Math.ceil(this.owedSteps / refill.stepsPerToken);
    this.limit = refill.burst;
    this.blocked = false;
    this.balance = undefined;
    return true;
  }

  /** Uses more tokens, or fewer if negative, but never fewer than none. False if the slot changed first. */
  protected write(tokens: number, blockNs: bigint): boolean {
    const { refill, tickets } = this;
    if (this.balance === undefined && blockNs === 0n && tickets.line === 0) {
      const fullAt = refill.nowSteps() + Math.max(0, this.owedSteps + Math.ceil(tokens * refill.stepsPerToken));
      if (fullAt <= Word.MAX_PAYLOAD) return this.slots.write(this.slot, refill.inlineForm, fullAt);
    }
    return this.widened().write(this.slot, tokens, blockNs, tickets);
  }

  /** Makes it as new. */
  protected wipe(): boolean {
    this.tickets.clear();
    if (this.balance === undefined) return this.write(-this.used, 0n);
    return this.wide.set(0n, 0n).write(this.slot, 0, 0n, this.tickets);
  }

  /** Until the bucket is not blocked and at most `used` tokens are in use. `used` may be negative or end in a half. */
  protected msUntil(used: number, whole: boolean): number {
    const { pace, stepsPerToken } = this.refill;
    const steps = this.owedSteps - Math.floor(used * stepsPerToken);
    if (this.balance !== undefined || steps > Word.MAX_PAYLOAD)
      return this.widened().msUntil(used, this.tickets.held, whole);
    const ms = steps > 0 ? (steps * pace.ms) / pace.steps : 0;
    return whole ? Math.ceil(ms) : ms;
  }

  protected tokensPerUs(): number {
    const { planned, refill } = this;
    return this.balance === planned
      ? planned.top / planned.bottom
      : refill.schedule.rate / refill.schedule.perMs / 1000;
  }

  /** For a seen word of the inline form. */
  protected seenOwedSteps(): number {
    return Math.max(0, this.slots.payload() - this.refill.nowSteps());
  }

  private widened(): Balance {
    const { refill } = this;
    return this.balance ?? this.wide.set(refill.nowUnits() + BigInt(this.owedSteps) * refill.schedule.step, 0n);
  }

  private decodeBalance(form: number, plan: Terms | undefined, under: Under): boolean {
    const { planned, tickets } = this;
    let balance: Balance | undefined;
    if (form === Form.PENDING && plan !== undefined) balance = planned.set(UNUSED, 1, plan);
    else balance = form === Form.SPILLED ? this.unpack() : this.widenWord(form);
    if (balance === undefined) return false;
    this.hasResumed = tickets.held > 0 && !balance.blocked;
    if (this.hasResumed) tickets.held = 0;
    const isInUse = balance.used > 0 || balance.blocked;
    const keeps = isInUse && (under === Under.STORED || (under === Under.PLAN_IF_ANY && plan === undefined));
    const isAlike = plan === undefined ? balance !== planned : balance === planned && sameTerms(planned, plan);
    this.hasSwitched = !keeps && !isAlike && tickets.line !== 0;
    if (!keeps && !isAlike) balance = this.convert(balance, plan);
    this.balance = balance;
    this.used = balance.used;
    this.blocked = balance.blocked;
    this.limit = balance === planned ? planned.burst : this.refill.burst;
    // Every waiter's turn has come.
    if (tickets.line !== 0 && !this.blocked && this.used <= (this.isLeaky ? 1 : this.limit)) tickets.clear();
    return true;
  }

  private convert(balance: Balance, plan: Terms | undefined): Balance {
    const { planned, wide } = this;
    if (plan === undefined) return wide.fromUsage(planned, planned.bottom);
    if (balance === wide) return planned.set(wide.toUsage(plan.bottom), plan.bottom, plan);
    return planned.set(planned, planned.bottom, plan);
  }

  private unpack(): Balance | undefined {
    const { tickets } = this;
    let length = this.slots.readRecord(this.slot);
    if (length === 0) return undefined;
    if (length > PlanField.COUNT) {
      length -= QueueField.COUNT;
      tickets.unpack(recordFields, length);
    }
    return length === WIDE_LENGTH ? this.wide.unpack(tickets.held) : this.planned.unpack(tickets.held);
  }

  private widenWord(form: number): Balance {
    const { slots, refill, wide } = this;
    const { base, step, previousBase, previousStep } = refill.schedule;
    if (form === Form.PENDING) return wide.set(0n, 0n);
    const steps = BigInt(slots.payload());
    return wide.set(form === refill.frameForm() ? base + steps * step : previousBase + steps * previousStep, 0n);
  }
}
