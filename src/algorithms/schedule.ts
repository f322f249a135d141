// The refill clock counts the units refilled since the limiter was made. A bucket is one reading of it: the one at
// which the bucket is full. A new rate only changes how fast this clock runs, for all keys at once. In the same way,
// windows are counted since the limiter was made, and a new length only changes when the next one begins.

import { Change, type RecordOf, type SCHEDULE_FIELDS, TOKEN } from '../../native-layout/records.js';
import { Form } from '../../native-layout/table.js';
import { NS_PER_MS } from '../clock/duration.js';
import type { Charter } from './charter.js';
import { divideUp, type Fraction, reduced } from './fraction.js';
import { planSteps } from './frame.js';
import { type Limit, tokensPerMs } from './limit.js';
import type { Ramp } from './ramp.js';

export type Schedule = RecordOf<typeof SCHEDULE_FIELDS>;

const NO_CHANGE = { change: Change.NONE, nextRate: 0, nextPerMs: 0, nextBurst: 0 };

/** A word of zeros must be one of a window that no longer counts. */
const FIRST_INDEX = 2;

function plannedStep(limit: Limit, { exact }: Charter): bigint {
  return TOKEN / BigInt(planSteps(limit, exact));
}

function utcUs({ utcOffsetUs }: Charter, timeNs: bigint): number {
  return Number(timeNs / 1000n) + utcOffsetUs;
}

function windowAt(charter: Charter, { perMs }: Limit, timeNs: bigint): number {
  return Math.floor(utcUs(charter, timeNs) / (perMs * 1000));
}

export function firstSchedule(limit: Limit, charter: Charter): Schedule {
  const step = plannedStep(limit, charter);
  const { bornNs, algorithm } = charter;
  return {
    ...limit,
    ...NO_CHANGE,
    startNs: bornNs,
    startUnits: 0n,
    era: 0,
    base: 0n,
    step,
    previousBase: 0n,
    previousStep: step,
    origin: algorithm === 'sliding-log' ? Number.NEGATIVE_INFINITY : windowAt(charter, limit, bornNs) - FIRST_INDEX,
  };
}

export function withChange(schedule: Schedule, next: Limit, change: Change): Schedule {
  return { ...schedule, change, nextRate: next.rate, nextPerMs: next.perMs, nextBurst: next.burst };
}

/** The schedule that follows once the agreed change starts. */
export function startChange(schedule: Schedule, startNs: bigint, charter: Charter): Schedule {
  const limit = { rate: schedule.nextRate, perMs: schedule.nextPerMs, burst: schedule.nextBurst };
  const { ramp } = charter;
  const speed = unitsPerWork(schedule, ramp);
  const work = ramp.workAt(startNs) - ramp.workAt(schedule.startNs);
  // Rounded up, so that fractions of a token from several rates never add up to a unit less than a whole one.
  const startUnits = schedule.startUnits + divideUp(work * speed.top, speed.bottom);
  const origin =
    charter.algorithm === 'sliding-log'
      ? Math.max(schedule.origin, utcUs(charter, startNs) - schedule.perMs * 1000)
      : schedule.origin + windowAt(charter, limit, startNs) - windowAt(charter, schedule, startNs);
  const started = { ...schedule, ...limit, ...NO_CHANGE, startNs, startUnits, origin };
  if (schedule.change === Change.SAME_FRAME) return started;
  return {
    ...started,
    era: (schedule.era + 1) % Form.ERAS,
    base: startUnits,
    step: plannedStep(limit, charter),
    previousBase: schedule.base,
    previousStep: schedule.step,
  };
}

/** With no warm-up, work is counted in ns. */
function unitsPerWork(limit: Limit, ramp: Ramp): Fraction {
  const { top, bottom } = tokensPerMs(limit);
  return reduced(top * TOKEN, bottom * NS_PER_MS * ramp.fullSlope);
}

/** The refill clock under one schedule. */
export class Course {
  readonly speed: Fraction;
  private readonly startWork: bigint;

  constructor(
    private readonly schedule: Schedule,
    private readonly ramp: Ramp,
  ) {
    this.speed = unitsPerWork(schedule, ramp);
    this.startWork = ramp.workAt(schedule.startNs);
  }

  unitsAt(timeNs: bigint): bigint {
    const { top, bottom } = this.speed;
    return this.schedule.startUnits + ((this.ramp.workAt(timeNs) - this.startWork) * top) / bottom;
  }

  /** The first nanosecond at which a running refill clock reads `units`. */
  timeAt(units: bigint): bigint {
    const { top, bottom } = this.speed;
    return this.ramp.timeOf(this.startWork + divideUp((units - this.schedule.startUnits) * bottom, top));
  }
}
