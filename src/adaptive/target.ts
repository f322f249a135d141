import { type Algorithm, isWindow, type Limit } from '../algorithms/limit.js';
import { type ClockHandle, isClock } from '../clock/reader.js';
import { invalid } from '../errors.js';
import type { Stats } from '../limiter/counters.js';
import type { LimitUpdate } from '../limiter/limits.js';

export type Decisions = Pick<Stats, 'allowed' | 'denied' | 'delayed'>;

interface SteerableLimiter {
  readonly algorithm: Algorithm;
  readonly handle: { readonly clock: ClockHandle };
  readonly limit: Limit;
  update(limit: LimitUpdate): void;
  stats(): Decisions;
}

interface SteerableQuota {
  readonly algorithm: Algorithm;
  readonly handle: { readonly node: { readonly clock: ClockHandle } };
  readonly policy: Limit;
  override(limit: LimitUpdate): Promise<void>;
  stats(): Decisions;
}

/** A limiter or a quota. */
export type Steerable = SteerableLimiter | SteerableQuota;

function isQuota(steered: Steerable): steered is SteerableQuota {
  return 'override' in steered;
}

/** Reads and sets the rate of a limiter or a quota, in the `per` that it had at the start. */
export class Target {
  readonly clock: ClockHandle;
  readonly algorithm: Algorithm;
  readonly isQuota: boolean;
  readonly perMs: number;

  constructor(private readonly steered: Steerable) {
    const { handle, update, override } = Object(steered);
    this.clock = (handle?.node ?? handle)?.clock;
    if (typeof (override ?? update) !== 'function' || !isClock(this.clock))
      throw invalid('target', 'a limiter or a quota', steered);
    if (handle.plan !== undefined)
      throw new TypeError('target is a withLimit view, which keeps its own limit. Steer the one that it came from');
    this.algorithm = steered.algorithm;
    this.isQuota = isQuota(steered);
    this.perMs = this.limit().perMs;
  }

  rate(): number {
    const { rate, perMs } = this.limit();
    return rate * (this.perMs / perMs);
  }

  /** A limiter's is set at once. A window's is rounded to a whole limit. */
  setRate(wanted: number): Promise<void> | void {
    const { steered } = this;
    const { perMs, burst } = this.limit();
    const rate = wanted * (perMs / this.perMs);
    const whole = isWindow(this.algorithm) ? { limit: Math.max(1, Math.round(rate)) } : undefined;
    if (!isQuota(steered)) return steered.update(whole ?? { rate });
    // What an override leaves out would go back to the code's declaration.
    return steered.override({ ...(whole ?? { rate, burst }), per: perMs });
  }

  decisions(): Decisions {
    return this.steered.stats();
  }

  private limit(): Limit {
    return isQuota(this.steered) ? this.steered.policy : this.steered.limit;
  }
}
