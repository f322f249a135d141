import { LIMB_BITS, TOKEN, WIDE_FIELDS } from '../../../native-layout/records.js';
import { Word } from '../../../native-layout/table.js';
import { divideUp, larger } from '../../algorithms/fraction.js';
import type { Tickets } from '../../algorithms/tickets.js';
import type { Usage } from '../../algorithms/usage.js';
import { NS_PER_MS, toNs } from '../../clock/duration.js';
import { lastReadingUs } from '../../clock/reader.js';
import { lengthOf, packFields, unpackFields } from '../../table/fields.js';
import { recordFields } from '../../table/scratch.js';
import type { Slots } from '../../table/slots.js';
import type { Balance } from './balance.js';
import type { Refill } from './refill.js';

/** Fractions are kept to one part in this many. */
const FINE = 2 ** 32;
const FINE_UNITS = TOKEN / BigInt(FINE);

function toUnits(tokens: number): bigint {
  return Number.isInteger(tokens) ? BigInt(tokens) * TOKEN : BigInt(Math.ceil(tokens * FINE)) * FINE_UNITS;
}

export const WIDE_LENGTH = lengthOf(WIDE_FIELDS);
const LIMB = 2 ** Number(LIMB_BITS);

/** For a record of this length in `recordFields`, as of the last reading. It says no in a block's last millisecond. */
export function isSurelyBlocked(length: number): boolean {
  const at = WIDE_FIELDS.fullAt;
  return length === WIDE_LENGTH && (recordFields[at]! + recordFields[at + 1]! * LIMB) / 1000 > lastReadingUs() + 1000;
}

/** A bucket on the limiter's own limit, as a whole reading of the refill clock. */
export class WideBalance implements Balance {
  used = Number.NaN;
  blocked = false;
  private fullAt = 0n;
  private blockedUntilNs = 0n;

  constructor(
    private readonly slots: Slots,
    private readonly refill: Refill,
  ) {}

  set(fullAt: bigint, blockedUntilNs: bigint): this {
    const { refill } = this;
    const now = refill.nowUnits();
    this.fullAt = larger(larger(fullAt, now), refill.floorUnits);
    this.blockedUntilNs = blockedUntilNs;
    this.used = Number(divideUp(this.fullAt - now, TOKEN));
    this.blocked = blockedUntilNs > refill.nowNs();
    return this;
  }

  /** From `recordFields`. */
  unpack(held: number): this {
    const { fullAt, blockedUntilNs } = unpackFields(WIDE_FIELDS);
    const resumes = held > 0 && blockedUntilNs <= this.refill.nowNs();
    return this.set(resumes ? this.afterBlock(fullAt, blockedUntilNs) + toUnits(held) : fullAt, blockedUntilNs);
  }

  /** For a key that leaves a plan, in which a token is `bottom` units. */
  fromUsage({ used, part, blockedUs }: Usage, bottom: number): this {
    const { refill } = this;
    const fullAt = refill.nowUnits() + toUnits(used) + toUnits(-part) / BigInt(bottom);
    return this.set(fullAt, refill.nowNs() + toNs(blockedUs / 1000));
  }

  /** For a key that takes on such a plan. */
  toUsage(bottom: number): Usage {
    const { refill, used } = this;
    const progress = toUnits(used) - (this.fullAt - refill.nowUnits());
    const blockedUs = this.blocked ? Number(this.blockedUntilNs - refill.nowNs()) / 1000 : 0;
    return { used, part: Number((progress * BigInt(bottom)) / FINE_UNITS) / FINE, blockedUs };
  }

  msUntil(used: number, held: number, whole: boolean): number {
    const { refill, blockedUntilNs } = this;
    const nowNs = refill.nowNs();
    const fullAt = this.blocked && held > used ? this.afterBlock(this.fullAt, blockedUntilNs) : this.fullAt;
    const target = fullAt + toUnits(held) - toUnits(used);
    let readyNs = larger(blockedUntilNs, nowNs);
    if (target > refill.nowUnits()) {
      if (refill.course.speed.top === 0n) return Number.POSITIVE_INFINITY;
      readyNs = larger(readyNs, larger(refill.course.timeAt(target), nowNs + 1n));
    }
    return whole ? Number(divideUp(readyNs - nowNs, NS_PER_MS)) : Number(readyNs - nowNs) / 1e6;
  }

  /** Inline whenever that loses nothing, so a bucket is spilled only for as long as it must be. */
  write(slot: number, tokens: number, blockNs: bigint, tickets: Tickets): boolean {
    const { slots, refill } = this;
    const { base, step } = refill.schedule;
    const now = refill.nowUnits();
    const fullAt = larger(larger(this.fullAt + toUnits(tokens), now), refill.floorUnits);
    const blockedUntilNs = larger(this.blockedUntilNs, refill.nowNs() + blockNs);
    if (!this.blocked && blockNs === 0n && tickets.line === 0) {
      // A full bucket keeps the present reading, so that a thread with an older one cannot start it in the past.
      if (fullAt === now)
        return slots.write(slot, refill.frameForm(), Math.min(Number((now - base) / step), Word.MAX_PAYLOAD));
      // A running clock is read in whole steps, so rounding up to one changes no decision.
      const steps = divideUp(fullAt - base, step);
      if (steps <= Word.MAX_PAYLOAD && (!refill.clock.exact || base + steps * step === fullAt))
        return slots.write(slot, refill.frameForm(), Number(steps));
    }
    return slots.writeRecord(slot, tickets.pack(recordFields, packFields(WIDE_FIELDS, { fullAt, blockedUntilNs })));
  }

  private afterBlock(fullAt: bigint, blockedUntilNs: bigint): bigint {
    return larger(fullAt, this.refill.course.unitsAt(blockedUntilNs));
  }
}
