import { TallyField } from '../../../native-layout/records.js';
import { Form } from '../../../native-layout/table.js';
import { LONGEST_LOG } from '../../algorithms/tally.js';
import { recordFields } from '../../table/scratch.js';
import type { Slots } from '../../table/slots.js';
import { refusalIf, Verdict, type Way } from '../cursor.js';
import type { Grid } from './grid.js';

const fields = recordFields;

/** With no queue. A record that is being reused may seem to have any length. */
const LONGEST_RECORD = TallyField.COUNT + 2 * LONGEST_LOG;

/** The short way for `allow` on a log that has no plan, block or queue. It edits the copy of the record in place. */
export class LogWay implements Way {
  constructor(
    private readonly slots: Slots,
    private readonly grid: Grid,
  ) {}

  decide(slot: number, cost: number): Verdict {
    const { slots, grid } = this;
    if (cost === 0 || slots.form() !== Form.SPILLED || !grid.read()) return Verdict.UNDECIDED;
    const { nowUs } = grid;
    const expiredUs = Math.max(nowUs - grid.perUs, grid.schedule.origin);
    const length = slots.glanceAtRecord(0, TallyField.COUNT + 1);
    if (length <= TallyField.COUNT || length > LONGEST_RECORD || !this.isPlain()) return Verdict.UNDECIDED;
    let used = fields[TallyField.TOKENS]!;
    // If the oldest entry still counts, so do all.
    if (cost > grid.limit - used && fields[TallyField.COUNT]! > expiredUs) return refusalIf(slots.confirm(slot));
    slots.glanceAtRecord(TallyField.COUNT + 1, length);
    if (fields[length - 2]! > nowUs || !Number.isSafeInteger(used)) return Verdict.UNDECIDED;
    let first: number = TallyField.COUNT;
    for (; first < length && fields[first]! <= expiredUs; first += 2) used -= fields[first + 1]!;
    if (cost > grid.limit - used) return refusalIf(slots.confirm(slot));
    if (first > TallyField.COUNT) fields.copyWithin(TallyField.COUNT, first, length);
    let end = length - first + TallyField.COUNT;
    if (end > TallyField.COUNT && fields[end - 2] === nowUs) fields[end - 1]! += cost;
    else {
      fields[end++] = nowUs;
      fields[end++] = cost;
    }
    fields[TallyField.TOKENS] = used + cost;
    // Succeeds only if the glance was right, and so the copy.
    return slots.writeRecord(slot, end) ? Verdict.ADMITTED : Verdict.UNDECIDED;
  }

  private isPlain(): boolean {
    const isBlocked = fields[TallyField.BLOCKED_UNTIL_US]! > this.grid.nowUs;
    return fields[TallyField.LINE] === 0 && fields[TallyField.PLAN_PER_US] === 0 && !isBlocked;
  }
}
