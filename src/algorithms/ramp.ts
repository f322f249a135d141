import { divideUp, rootUp } from './fraction.js';

const WHOLE = 1_000_000n;

/**
 * A warm-up: the share of the rate rises in a straight line to all of it. *Work* is that share summed over time, and
 * `fullSlope` of it is one ns at the whole rate.
 */
export class Ramp {
  readonly fullSlope: bigint;
  readonly endNs: bigint;
  /** Within the ramp, the work after t ns is `firstSlope × t + bend × t²`. */
  private readonly firstSlope: bigint;
  private readonly bend: bigint;
  private readonly endWork: bigint;

  constructor(
    private readonly startNs: bigint,
    lengthNs: bigint,
    firstShare: number,
  ) {
    const first = BigInt(Math.round(firstShare * Number(WHOLE)));
    this.endNs = startNs + lengthNs;
    this.fullSlope = lengthNs === 0n ? 1n : 2n * WHOLE * lengthNs;
    this.firstSlope = 2n * first * lengthNs;
    this.bend = WHOLE - first;
    this.endWork = (WHOLE + first) * lengthNs * lengthNs;
  }

  slopeAt(timeNs: bigint): bigint {
    return timeNs >= this.endNs ? this.fullSlope : this.firstSlope + 2n * this.bend * (timeNs - this.startNs);
  }

  workAt(timeNs: bigint): bigint {
    if (timeNs >= this.endNs) return this.endWork + (timeNs - this.endNs) * this.fullSlope;
    const elapsedNs = timeNs - this.startNs;
    return (this.firstSlope + this.bend * elapsedNs) * elapsedNs;
  }

  /** The first ns at which this much work is done. */
  timeOf(work: bigint): bigint {
    const { firstSlope, bend } = this;
    if (work >= this.endWork || bend === 0n) return this.endNs + divideUp(work - this.endWork, this.fullSlope);
    if (work <= 0n) return this.startNs;
    return this.startNs + divideUp(rootUp(firstSlope * firstSlope + 4n * bend * work) - firstSlope, 2n * bend);
  }
}
