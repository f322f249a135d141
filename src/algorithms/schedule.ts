// The refill clock counts the units refilled since the limiter was made. A bucket is one reading of it: the one at
// which the bucket is full. A new rate only changes how fast this clock runs, for all keys at once.

import { Change, type RecordOf, type SCHEDULE_RECORD, TOKEN } from '../../native-layout/records.js';
import { Form } from '../../native-layout/table.js';
import { NS_PER_MS } from '../clock/duration.js';
import { divideUp, type Fraction, reduced } from './fraction.js';
import { planSteps } from './frame.js';
import { type Limit, tokensPerMs } from './limit.js';

export type Schedule = RecordOf<typeof SCHEDULE_RECORD>;

const NO_CHANGE = { change: Change.NONE, nextRate: 0, nextPerMs: 0, nextBurst: 0 };

function plannedStep(limit: Limit, exact: boolean): bigint {
  return TOKEN / BigInt(planSteps(limit, exact));
}

export function firstSchedule(limit: Limit, startNs: bigint, exact: boolean): Schedule {
  const step = plannedStep(limit, exact);
  return {
    ...limit,
    ...NO_CHANGE,
    startNs,
    startUnits: 0n,
    era: 0,
    base: 0n,
    step,
    previousBase: 0n,
    previousStep: step,
  };
}

export function withChange(schedule: Schedule, next: Limit, change: Change): Schedule {
  return { ...schedule, change, nextRate: next.rate, nextPerMs: next.perMs, nextBurst: next.burst };
}

/** The schedule that follows once the agreed change starts. */
export function startChange(schedule: Schedule, startNs: bigint, exact: boolean): Schedule {
  const limit = { rate: schedule.nextRate, perMs: schedule.nextPerMs, burst: schedule.nextBurst };
  const speed = unitsPerNs(schedule);
  // Rounded up, so that fractions of a token from several rates never add up to a unit less than a whole one.
  const startUnits = schedule.startUnits + divideUp((startNs - schedule.startNs) * speed.top, speed.bottom);
  const started = { ...schedule, ...limit, ...NO_CHANGE, startNs, startUnits };
  if (schedule.change === Change.SAME_FRAME) return started;
  return {
    ...started,
    era: (schedule.era + 1) % Form.ERAS,
    base: startUnits,
    step: plannedStep(limit, exact),
    previousBase: schedule.base,
    previousStep: schedule.step,
  };
}

export function unitsPerNs(limit: Limit): Fraction {
  const { top, bottom } = tokensPerMs(limit);
  return reduced(top * TOKEN, bottom * NS_PER_MS);
}

export function unitsAt(schedule: Schedule, speed: Fraction, timeNs: bigint): bigint {
  return schedule.startUnits + ((timeNs - schedule.startNs) * speed.top) / speed.bottom;
}

/** The first nanosecond at which a running refill clock reads `units`. */
export function timeAt(schedule: Schedule, speed: Fraction, units: bigint): bigint {
  return schedule.startNs + divideUp((units - schedule.startUnits) * speed.bottom, speed.top);
}
