import type { Algorithm } from './limit.js';
import type { Ramp } from './ramp.js';

/** What is settled when a limiter is made, and no update changes. */
export interface Charter {
  readonly algorithm: Algorithm;
  /** Whether its clock is a manual one. */
  readonly exact: boolean;
  readonly bornNs: bigint;
  /** What to add to its clock for the time since 1970. */
  readonly utcOffsetUs: number;
  /** The tokens that a bucket had at the start, or Infinity, and the burst of which they were a part. */
  readonly initial: number;
  readonly firstBurst: number;
  readonly ramp: Ramp;
}
