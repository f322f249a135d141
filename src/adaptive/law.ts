/** What was reported between two instants of the target's clock. */
export interface Sample {
  readonly startMs: number;
  readonly endMs: number;
  readonly reports: number;
  readonly failures: number;
  /** The mean. */
  readonly latencyMs: number;
  /** The longest time in which no report came, up to one that did. */
  readonly silenceMs: number;
  /** Whether the outcomes vouch for this rate. They do not if demand stayed far below it. */
  readonly mayRaise: boolean;
}

export interface Bounds {
  readonly min: number;
  readonly max: number;
}

/** Arithmetic only: samples in, rates out. */
export interface Law {
  /** The rate to have now, within bounds. It may never be applied: `rate` is what is in force. */
  next(sample: Sample, rate: number): number;
  /** The rate that `next` asked for is in force. */
  applied?(from: number, to: number, nowMs: number): void;
  /** Another node, or an operator, has changed the rate. */
  follow(from: number, to: number, nowMs: number): void;
}

export function clamp(value: number, least: number, most: number): number {
  return Math.min(Math.max(value, least), most);
}
