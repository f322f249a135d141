import { type Bounds, clamp, type Law, type Sample } from './law.js';

export interface ErrorRuleSettings extends Bounds {
  readonly threshold: number;
  readonly afterMs: number;
  readonly decrease: number;
  readonly increase: number;
  readonly recoverEveryMs: number;
  readonly recoverBelow: number;
}

/** However long they took to gather, fewer samples than this do not show that errors persist. */
const LEAST_SAMPLES = 3;
/** How far from the threshold the failures must be, so that chance in thin traffic seldom moves the rate. */
const CUT_DEVIATIONS = 1;
const RAISE_DEVIATIONS = 2;
/** In units of `after`. A shorter dip below the threshold does not start the count again. */
const LONGEST_DIP = 1 / 6;
/** In units of `after`. A node that has cut and still sees errors cuts again before any other raises. */
const WAIT_AFTER_CUT = 1.5;

/** Consecutive samples. */
class Spell {
  samples = 0;
  reports = 0;
  failures = 0;

  constructor(readonly startMs: number) {}

  add({ reports, failures }: Sample): this {
    this.samples++;
    this.reports += reports;
    this.failures += failures;
    return this;
  }

  isAbove(ratio: number): boolean {
    return this.failures / this.reports > ratio;
  }

  /** How far the failures are above this ratio, in standard deviations of chance. */
  excess(ratio: number): number {
    const expected = ratio * this.reports;
    return (this.failures - expected) / Math.sqrt(expected * (1 - ratio));
  }
}

/** Cuts when errors persist, and recovers in small steps. Between `recoverBelow` and `threshold` it rests. */
export class ErrorRule implements Law {
  private bad: Spell | undefined = undefined;
  private calm: Spell | undefined = undefined;
  private badAtMs = 0;
  private cutAtMs = Number.NEGATIVE_INFINITY;
  private raiseAtMs = Number.NEGATIVE_INFINITY;
  /** A recovery that was interrupted resumes only on a longer calm, or luck would ratchet the rate up to the next cut. */
  private isWary = false;

  constructor(private readonly settings: ErrorRuleSettings) {}

  next(sample: Sample, rate: number): number {
    const { min, max, afterMs, decrease, increase } = this.settings;
    if (sample.silenceMs >= afterMs) this.bad = this.calm = undefined;
    const persists = this.persists(sample);
    const raises = this.isCalm(sample) && sample.mayRaise && sample.endMs >= this.raiseAtMs;
    return clamp(rate * (persists ? 1 - decrease : raises ? 1 + increase : 1), min, max);
  }

  applied(from: number, to: number, nowMs: number): void {
    this.calm = undefined;
    this.isWary = false;
    if (to >= from) return;
    this.bad = undefined;
    this.cutAtMs = nowMs;
  }

  /** Another node's change counts as this one's, so changes do not compound. That node makes the next raise. */
  follow(from: number, to: number, nowMs: number): void {
    this.applied(from, to, nowMs);
    this.isWary = true;
    if (to < from) this.raiseAtMs = nowMs + WAIT_AFTER_CUT * this.settings.afterMs;
  }

  private persists(sample: Sample): boolean {
    const { threshold, afterMs } = this.settings;
    const isBad = sample.failures / sample.reports > threshold;
    if (isBad) {
      this.bad ??= new Spell(Math.max(sample.startMs, this.cutAtMs));
      this.badAtMs = sample.endMs;
    }
    const bad = this.bad?.add(sample);
    if (bad?.isAbove(threshold) && sample.endMs - this.badAtMs < LONGEST_DIP * afterMs)
      return (
        isBad &&
        sample.endMs - bad.startMs >= afterMs &&
        bad.samples >= LEAST_SAMPLES &&
        bad.excess(threshold) >= CUT_DEVIATIONS
      );
    this.bad = undefined;
    return false;
  }

  private isCalm(sample: Sample): boolean {
    const { threshold, afterMs, recoverBelow, recoverEveryMs } = this.settings;
    this.calm ??= new Spell(sample.startMs);
    const calm = this.calm.add(sample);
    const isDue = sample.endMs - calm.startMs >= Math.max(recoverEveryMs, this.isWary ? afterMs : 0);
    if (calm.isAbove(isDue ? recoverBelow : threshold)) {
      this.calm = undefined;
      this.isWary = true;
      return false;
    }
    if (!isDue || calm.excess(threshold) > -RAISE_DEVIATIONS) return false;
    // Even if no raise follows: a long calm must not hide the errors after it.
    this.calm = undefined;
    return this.bad === undefined;
  }
}
