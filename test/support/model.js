// A token bucket the plain way: tokens in use per key, as exact fractions, refilled whenever time moves.

const gcd = (a, b) => (b === 0n ? (a < 0n ? -a : a) : gcd(b, a % b));

export class Ratio {
  constructor(top, bottom = 1) {
    const common = gcd(BigInt(top), BigInt(bottom));
    this.top = BigInt(top) / common;
    this.bottom = BigInt(bottom) / common;
  }
  plus(other) {
    return new Ratio(this.top * other.bottom + other.top * this.bottom, this.bottom * other.bottom);
  }
  minus(other) {
    return this.plus(new Ratio(-other.top, other.bottom));
  }
  times(other) {
    return new Ratio(this.top * other.top, this.bottom * other.bottom);
  }
  over(other) {
    return this.times(new Ratio(other.bottom, other.top));
  }
  orZero() {
    return this.top > 0n ? this : ZERO;
  }
  ceil() {
    return Number(this.top > 0n ? (this.top + this.bottom - 1n) / this.bottom : this.top / this.bottom);
  }
  valueOf() {
    return Number(this.top) / Number(this.bottom);
  }
}

export const ZERO = new Ratio(0);
export const ratio = (value) => (value instanceof Ratio ? value : new Ratio(value));

/** Rates and times may be `Ratio`s. Times are in ms. */
export class Model {
  now = ZERO;
  buckets = new Map();
  allowed = 0;
  denied = 0;

  constructor(limit) {
    this.update({ per: 1000, ...limit });
  }

  update({ rate = this.rate, per = this.per, burst = this.burst }) {
    Object.assign(this, { rate: ratio(rate), per: ratio(per), burst });
  }

  copy() {
    const buckets = new Map([...this.buckets].map(([key, bucket]) => [key, { ...bucket }]));
    return Object.assign(Object.create(Object.getPrototypeOf(this)), this, { buckets });
  }

  advance(ms) {
    const refilled = ratio(ms).times(this.rate).over(this.per);
    this.now = this.now.plus(ratio(ms));
    for (const bucket of this.buckets.values()) bucket.used = bucket.used.minus(refilled).orZero();
  }

  bucket(key) {
    if (!this.buckets.has(key)) this.reset(key);
    return this.buckets.get(key);
  }

  used(key) {
    return this.bucket(key).used.ceil();
  }

  /** The most that may be in use for this cost to pass. */
  headroom(cost) {
    return this.burst - cost;
  }

  remaining(key) {
    return Math.max(0, this.burst - this.used(key));
  }

  blockedMs(key) {
    return this.bucket(key).blockedUntil.minus(this.now).orZero().ceil();
  }

  msUntil(key, used) {
    const excess = this.bucket(key).used.minus(ratio(used)).orZero();
    if (excess.top === 0n) return this.blockedMs(key);
    if (this.rate.top === 0n) return Number.POSITIVE_INFINITY;
    return Math.max(this.blockedMs(key), excess.times(this.per).over(this.rate).ceil());
  }

  peek(key, cost = 1) {
    const { burst } = this;
    const blocked = this.blockedMs(key) > 0;
    let reason = this.used(key) <= this.headroom(cost) ? 'ok' : 'limit';
    if (blocked) reason = 'blocked';
    if (cost > burst || burst === 0) reason = 'cost';
    return {
      allowed: reason === 'ok',
      name: 'default',
      reason,
      limit: burst,
      remaining: blocked ? 0 : this.remaining(key),
      retryAfterMs: reason === 'cost' ? Number.POSITIVE_INFINITY : this.msUntil(key, this.headroom(cost)),
      resetMs: this.msUntil(key, reason === 'ok' ? -cost : 0),
      degraded: false,
    };
  }

  take(key, cost = 1) {
    const decision = this.peek(key, cost);
    this[decision.allowed ? 'allowed' : 'denied']++;
    if (!decision.allowed) return decision;
    this.charge(key, cost);
    return { ...decision, remaining: this.remaining(key) };
  }

  allow(key, cost) {
    return this.take(key, cost).allowed;
  }

  allowMany(keys) {
    return Uint8Array.from(keys, (key) => this.allow(key));
  }

  takeUpTo(key, max) {
    const tokens = Math.min(max, Math.max(1, this.peek(key).remaining));
    return this.allow(key, tokens) ? tokens : 0;
  }

  charge(key, n) {
    this.bucket(key).used = this.bucket(key).used.plus(ratio(n)).orZero();
  }

  refund(key, n) {
    this.charge(key, -n);
  }

  block(key, ms) {
    const deadline = this.now.plus(ratio(ms));
    if (deadline.minus(this.bucket(key).blockedUntil).top > 0n) this.bucket(key).blockedUntil = deadline;
  }

  reset(key) {
    this.buckets.set(key, { used: ZERO, blockedUntil: ZERO });
  }
}
