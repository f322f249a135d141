import { TOKEN } from '../../../native-layout/records.js';
import { Form, Half, Word } from '../../../native-layout/table.js';
import { larger, reduced } from '../../algorithms/fraction.js';
import { FRAME_STEPS } from '../../algorithms/frame.js';
import { Course, type Schedule } from '../../algorithms/schedule.js';
import { NS_PER_MS } from '../../clock/duration.js';
import { type ClockReader, lastReading } from '../../clock/reader.js';
import { joinHalves } from '../../table/slots.js';
import type { ScheduleStore } from '../schedule-store.js';

/** Indexes into `Refill.registers`: 64-bit integers that optimised code handles without allocating. */
export const enum Register {
  /** The last reading, in steps. */
  NOW = 0,
  STEPS_PER_TOKEN = 1,
  /** The burst in steps, or as much of it as a word is sure to hold. */
  CAPACITY = 2,
  /** Within a window, steps = `WINDOW_STEPS + (WINDOW_FRACTION + elapsed ns × (SLOPE + SLOPE_FRACTION / 2³²)) / 2²⁴`. */
  WINDOW_START_NS = 3,
  WINDOW_END_NS = 4,
  WINDOW_STEPS = 5,
  WINDOW_FRACTION = 6,
  SLOPE = 7,
  SLOPE_FRACTION = 8,
  COUNT = 9,
}

// At up to 2¹⁰ steps a nanosecond, these keep the products within 63 bits, and the error under 2⁻²² of a step.
const WINDOW_NS = 2n ** 28n;
/** During a warm-up, a window keeps the rate of its start. */
const WARM_WINDOW_NS = 2n ** 20n;
const FRACTION_BITS = 24n;

const time = lastReading;

/** Matches the form of no word, and sorts between vacant and all others. */
export const enum InlineForm {
  NONE = 1,
}

/**
 * One thread's reading of the refill clock. Exact arithmetic places it at the start of each 268 ms window, and 64-bit
 * arithmetic carries it from there. All threads use the same windows, so they agree on the reading at every instant.
 */
export class Refill {
  readonly registers = new BigInt64Array(Register.COUNT);
  private readonly registerHalves = new Int32Array(this.registers.buffer);
  schedule!: Schedule;
  course!: Course;
  readonly clock: ClockReader;
  /** No bucket is full before this reading. */
  readonly floorUnits: bigint;
  /** Whether the floor or the warm-up may still matter. Only wide arithmetic knows of them. */
  isStarting = false;
  /** The form of the words that can be compared with `Register.NOW`: none if the reading falls between steps. */
  inlineForm: number = InlineForm.NONE;
  /** Whether the clock has run through the frame, which must then be renewed. */
  exhausted = false;
  burst = Number.NaN;
  stepsPerToken = Number.NaN;
  /** `steps` of them refill in `ms`. */
  readonly pace = { steps: Number.NaN, ms: Number.NaN };
  /** The largest small integer cost whose price is within `Register.CAPACITY`, and whether that is the whole burst. */
  maxInlineCost = 0;
  burstFits = false;
  /** The reading in units, if it is not a whole number of steps within the frame. */
  private unitsOffGrid = 0n;

  constructor(readonly store: ScheduleStore) {
    const { initial, firstBurst } = store.charter;
    this.clock = store.clock;
    this.floorUnits = BigInt(Math.max(0, firstBurst - initial)) * TOKEN;
    this.reload();
  }

  /** Takes a new reading. False if the schedule has changed, so that words loaded before must be loaded again. */
  read(): boolean {
    const { registers, clock } = this;
    clock.noteTick();
    clock.read();
    if (!this.store.isCurrent()) return this.reload();
    if (time[0]! >= registers[Register.WINDOW_END_NS]! && !this.openWindow()) return false;
    const elapsedNs = BigInt.asIntN(64, time[0]! - registers[Register.WINDOW_START_NS]!);
    const fine = BigInt.asIntN(64, elapsedNs * registers[Register.SLOPE_FRACTION]!) >> 32n;
    const advance = BigInt.asIntN(
      64,
      elapsedNs * registers[Register.SLOPE]! + registers[Register.WINDOW_FRACTION]! + fine,
    );
    registers[Register.NOW] = registers[Register.WINDOW_STEPS]! + (advance >> FRACTION_BITS);
    return true;
  }

  refresh(): void {
    while (!this.read());
  }

  /** Loads the schedule again. There is then no reading until the next `read`. */
  reload(): false {
    const registers = this.registers;
    const schedule = this.store.load();
    this.schedule = schedule;
    const { ramp, algorithm } = this.store.charter;
    this.course = new Course(schedule, ramp);
    this.burst = schedule.burst;
    this.stepsPerToken = Number(TOKEN / schedule.step);
    const { top, bottom } = this.course.speed;
    const pace = reduced(top * ramp.fullSlope * NS_PER_MS, bottom * schedule.step);
    this.pace.steps = Number(pace.top);
    this.pace.ms = Number(pace.bottom);

    // To a cost of 1, a leaky bucket is a token bucket that holds one token.
    const burst = algorithm === 'leaky-bucket' ? Math.min(this.burst, 1) : this.burst;
    const fitting = Math.min(burst, Math.floor(FRAME_STEPS / this.stepsPerToken));
    this.burstFits = fitting === burst;
    this.maxInlineCost = Math.min(fitting, 2 ** 30 - 1) | 0;
    registers[Register.STEPS_PER_TOKEN] = BigInt(this.stepsPerToken);
    registers[Register.CAPACITY] = BigInt(fitting * this.stepsPerToken);
    registers[Register.WINDOW_END_NS] = 0n;
    this.inlineForm = InlineForm.NONE;
    return false;
  }

  /** The form of inline words in the current frame. */
  frameForm(): number {
    return Form.INLINE | (this.schedule.era << Word.FORM_SHIFT);
  }

  nowNs(): bigint {
    return time[0]!;
  }

  /** Only while there is an `inlineForm`. */
  nowSteps(): number {
    const at = 2 * Register.NOW;
    return joinHalves(this.registerHalves[at + Half.HIGH]!, this.registerHalves[at + Half.LOW]!);
  }

  nowUnits(): bigint {
    if (this.inlineForm === InlineForm.NONE) return this.unitsOffGrid;
    return this.schedule.base + this.registers[Register.NOW]! * this.schedule.step;
  }

  private openWindow(): boolean {
    if (!this.store.isLatest()) return this.reload();
    const { registers, schedule, course } = this;
    const { ramp } = this.store.charter;
    const nowNs = this.nowNs();
    const isWarming = larger(nowNs - (nowNs % WINDOW_NS), schedule.startNs) < ramp.endNs;
    const lengthNs = this.clock.exact ? 1n : isWarming ? WARM_WINDOW_NS : WINDOW_NS;
    const alignedNs = nowNs - (nowNs % lengthNs);
    const startNs = larger(alignedNs, schedule.startNs);
    const endNs = alignedNs + lengthNs;
    const units = course.unitsAt(startNs);
    const steps = (units - schedule.base) / schedule.step;
    const rest = (units - schedule.base) % schedule.step;
    registers[Register.WINDOW_START_NS] = startNs;
    registers[Register.WINDOW_END_NS] = endNs;
    registers[Register.WINDOW_STEPS] = steps;
    registers[Register.WINDOW_FRACTION] = (rest << FRACTION_BITS) / schedule.step;
    const { top, bottom } = course.speed;
    const slope = ((top * ramp.slopeAt(startNs)) << (FRACTION_BITS + 32n)) / (bottom * schedule.step);
    registers[Register.SLOPE] = slope >> 32n;
    registers[Register.SLOPE_FRACTION] = BigInt.asUintN(32, slope);

    this.isStarting = startNs < ramp.endNs || units < this.floorUnits;
    this.unitsOffGrid = units;
    this.exhausted = course.unitsAt(endNs - 1n) >= schedule.base + BigInt(FRAME_STEPS) * schedule.step;
    // A running clock is read to the step. An exact one must fall on a step, now and at every whole ms from now.
    const onGrid = !this.clock.exact || (rest === 0n && this.pace.ms === 1);
    this.inlineForm = onGrid && !this.exhausted ? this.frameForm() : InlineForm.NONE;
    return true;
  }
}
