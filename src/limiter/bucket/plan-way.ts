import { PlanField } from '../../../native-layout/records.js';
import { Form } from '../../../native-layout/table.js';
import { Tickets } from '../../algorithms/tickets.js';
import { holds, sameTerms, type Terms } from '../../algorithms/usage.js';
import type { ClockReader } from '../../clock/reader.js';
import type { Slots } from '../../table/slots.js';
import { refusalIf, Verdict, type Way } from '../cursor.js';
import type { PlannedBalance } from './planned.js';

const NO_QUEUE = new Tickets();

/** The short way for `allow` on a view of a bucket, for a key that is on its plan already and has no queue. */
export class PlanWay implements Way {
  constructor(
    private readonly slots: Slots,
    private readonly clock: ClockReader,
    private readonly balance: PlannedBalance,
    private readonly plan: Terms,
  ) {}

  decide(slot: number, cost: number): Verdict {
    const { slots, balance, plan } = this;
    if (cost === 0 || slots.form() !== Form.SPILLED) return Verdict.UNDECIDED;
    this.clock.read();
    if (slots.glanceAtRecord() !== PlanField.COUNT || !sameTerms(balance.unpack(0), plan)) return Verdict.UNDECIDED;
    if (!holds(balance, cost, plan)) return refusalIf(slots.confirm(slot));
    // Succeeds only if the glance was right, and so the copy.
    return balance.write(slot, cost, 0n, NO_QUEUE) ? Verdict.ADMITTED : Verdict.UNDECIDED;
  }
}
