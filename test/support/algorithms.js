// The other four algorithms the plain way, and how to write one limit for any of the five.

import { Model, Ratio, ratio, ZERO } from './model.js';

export const BUCKETS = ['token-bucket', 'leaky-bucket'];
export const WINDOWS = ['fixed-window', 'sliding-window', 'sliding-log'];
export const ALGORITHMS = [...BUCKETS, ...WINDOWS];

/** `size` tokens in each `per`, with a burst of as many. */
export function limitOf(algorithm, size, per) {
  return WINDOWS.includes(algorithm) ? { limit: size, per } : { rate: size, per, burst: size };
}

export const optionsOf = (algorithm, size, per) => ({ algorithm, ...limitOf(algorithm, size, per) });

class LeakyModel extends Model {
  headroom(cost) {
    return cost === 0 ? this.burst : 0;
  }

  remaining(key) {
    return this.used(key) === 0 ? this.burst : 0;
  }
}

/** Keeps every call, and works out what is in use at any time from the definition. Times are searched for. */
class WindowModel extends Model {
  constructor(limit) {
    super(limit);
    this.algorithm = limit.algorithm;
  }

  update({ limit = this.burst, per = this.per }) {
    const oldPer = this.per;
    for (const bucket of this.buckets.values()) bucket.calls = this.counting(bucket.calls);
    Object.assign(this, { burst: limit, per: ratio(per) });
    if (this.algorithm === 'sliding-log') return;
    // This window's calls, and the last one's, become those of the new windows.
    for (const bucket of this.buckets.values()) {
      const ago = (at) => new Ratio(windowAt(this.now, oldPer) - windowAt(at, oldPer));
      bucket.calls = bucket.calls.map(({ at, tokens }) => ({ at: this.now.minus(ago(at).times(this.per)), tokens }));
    }
  }

  advance(ms) {
    this.now = this.now.plus(ratio(ms));
  }

  weight(at, time) {
    const { algorithm, per } = this;
    if (algorithm === 'sliding-log') return new Ratio(Number(at.plus(per).minus(time).top > 0n));
    const ago = windowAt(time, per) - windowAt(at, per);
    if (ago === 1n && algorithm === 'sliding-window') return new Ratio(windowAt(time, per) + 1n).minus(time.over(per));
    return new Ratio(Number(ago === 0n));
  }

  counting(calls) {
    return calls.filter(({ at, tokens }) => tokens > 0 && this.weight(at, this.now).top > 0n);
  }

  usedAt(calls, time) {
    return calls.reduce((sum, { at, tokens }) => sum.plus(this.weight(at, time).times(new Ratio(tokens))), ZERO).ceil();
  }

  used(key) {
    return this.usedAt(this.bucket(key).calls, this.now);
  }

  /** A negative `used` asks when none are in use, once so many more are taken. */
  msUntil(key, used) {
    const calls = [...this.bucket(key).calls, { at: this.now, tokens: Math.max(0, -used) }];
    let [early, late] = [-1, 2 * this.per];
    while (late - early > 1) {
      const ms = Math.floor((early + late) / 2);
      if (this.usedAt(calls, this.now.plus(new Ratio(ms))) <= Math.max(0, used)) late = ms;
      else early = ms;
    }
    return Math.max(late, this.blockedMs(key));
  }

  charge(key, tokens) {
    this.bucket(key).calls = this.counting([...this.bucket(key).calls, { at: this.now, tokens }]);
  }

  refund(key, n) {
    let left = n;
    const lessened = this.counting(this.bucket(key).calls)
      .reverse()
      .map(({ at, tokens }) => {
        const back = Math.min(left, tokens);
        left -= back;
        return { at, tokens: tokens - back };
      });
    this.bucket(key).calls = lessened.reverse();
  }

  reset(key) {
    this.buckets.set(key, { calls: [], blockedUntil: ZERO });
  }
}

function windowAt(time, per) {
  const { top, bottom } = time.over(per);
  const [dividend, divisor] = bottom < 0n ? [-top, -bottom] : [top, bottom];
  return dividend < 0n ? (dividend - divisor + 1n) / divisor : dividend / divisor;
}

export function modelOf(options) {
  if (WINDOWS.includes(options.algorithm)) return new WindowModel(options);
  return options.algorithm === 'leaky-bucket' ? new LeakyModel(options) : new Model(options);
}
