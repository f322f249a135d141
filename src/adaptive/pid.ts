import { Damper } from './damper.js';
import { type Bounds, clamp, type Law, type Sample } from './law.js';

export interface PidSettings extends Bounds {
  readonly targetMs: number;
  readonly kp: number;
  readonly ki: number;
  readonly kd: number;
}

/** A latency within this share of the target is near it. */
const NEAR = 0.1;
/** A latency of this many times the target is slow beyond doubt. */
const SLOW = 1.5;
/** After this many samples that stay far from the target, each multiplies the integral gain by `HASTE`. */
const PATIENCE = 6;
const HASTE = 1.4;
/** A latency of this many times the target needs no patience. */
const URGENT = 4;
/** Haste stops at this step of the rate's logarithm. */
const HASTY_STEP = 0.05;
/** A latency that falls this fast shows a rate below the capacity by this share. */
const DRAINING = 0.03;
/** After a change by someone else, this many samples pass before this controller takes the lead. */
const FOLLOWED_SAMPLES = 3;

/**
 * A PID on the logarithm of the rate, so that its gains hold at any scale. The error is the latency to spare, divided
 * by the time that a change takes to show: 1% of overload for a second adds 10 ms to a queue, whatever its capacity.
 */
export class Pid implements Law {
  private readonly damper = new Damper();
  private integral = 0;
  private error = 0;
  /** The error that the rate in force was an answer to. */
  private errorInForce = 0;
  private spareMs = 0;
  /** Undefined while another leads. */
  private output: number | undefined = undefined;
  private haste = 1;
  private farSamples = 0;
  private samplesToFollow = 0;
  private followsRaise = false;

  constructor(private readonly settings: PidSettings) {}

  next({ startMs, endMs, latencyMs, mayRaise }: Sample, rate: number): number {
    const { min, max, targetMs, kp, ki, kd } = this.settings;
    const { gain } = this.damper;
    const inForce = clamp(rate, min, max);
    const level = Math.log(inForce);
    // Anti-windup: it goes on from the rate in force, not from one that was never applied.
    if (rate === this.output) this.errorInForce = this.error;
    else this.restartAt(level - gain * kp * this.errorInForce);

    const spanMs = endMs - startMs;
    const lagMs = spanMs + Math.max(latencyMs, targetMs);
    const spareMs = targetMs - latencyMs;
    const fallMs = spareMs - this.spareMs;
    const error = spareMs / lagMs;
    const change = error - this.error;
    const isSlow = latencyMs > SLOW * targetMs;
    const step = this.hasten((gain * ki * error * spanMs) / lagMs, spareMs);
    this.error = error;
    this.spareMs = spareMs;
    if (this.defers(isSlow && change <= 0)) {
      this.errorInForce = error;
      return inForce;
    }

    // No backlog clears faster than time passes. Such a latency follows the load itself, and returns if the cut does.
    if (isSlow && fallMs > spanMs) this.restartAt(this.integral - gain * kp * change);
    // Anti-windup: the integral rests while a backlog is already clearing, and where the rate may not rise.
    else if (spareMs < 0 ? fallMs > DRAINING * lagMs : !mayRaise) this.restartAt(this.integral);
    else this.integral += step;
    // Anti-windup: it stops at the bounds.
    const bounded = clamp(this.integral, Math.log(min), Math.log(max));
    if (bounded !== this.integral) this.restartAt(bounded);

    const sum = this.integral + gain * (kp * error + kd * change);
    const wanted = mayRaise ? sum : Math.min(sum, Math.max(level, this.integral));
    this.damper.note(kp * change);
    // A new gain narrows or widens the swing about its middle.
    this.integral += (gain - this.damper.gain) * kp * (error - change / 2);
    this.output = wanted === level ? inForce : clamp(Math.exp(wanted), min, max);
    return this.output;
  }

  follow(from: number, to: number): void {
    this.samplesToFollow = FOLLOWED_SAMPLES;
    this.followsRaise = to > from;
    this.output = undefined;
  }

  /** The node that wrote last leads, so that a fleet has one integral at a time. Any node may object to a raise. */
  private defers(objects: boolean): boolean {
    if (this.samplesToFollow === 0) return false;
    const vetoes = objects && this.followsRaise;
    this.samplesToFollow = vetoes ? 0 : this.samplesToFollow - 1;
    return !vetoes;
  }

  private restartAt(integral: number): void {
    this.integral = integral;
    this.haste = 1;
    this.farSamples = 0;
  }

  /** The latency of an empty queue, or of a full one, does not say how far the rate is from the capacity. */
  private hasten(step: number, spareMs: number): number {
    const { targetMs } = this.settings;
    const kept = spareMs / this.spareMs;
    if (Math.abs(spareMs) <= NEAR * targetMs || kept < 0) this.restartAt(this.integral);
    else if (kept < 0.5) this.haste /= HASTE;
    else if (++this.farSamples > (targetMs - spareMs > URGENT * targetMs ? 1 : PATIENCE)) this.haste *= HASTE;
    this.haste = step === 0 ? 1 : Math.max(1, Math.min(this.haste, HASTY_STEP / Math.abs(step)));
    return step * this.haste;
  }
}
