export interface Fraction {
  readonly top: bigint;
  readonly bottom: bigint;
}

export function gcd(a: bigint, b: bigint): bigint {
  return b === 0n ? a : gcd(b, a % b);
}

export function reduced(top: bigint, bottom: bigint): Fraction {
  const common = gcd(top, bottom);
  return { top: top / common, bottom: bottom / common };
}

/** For a positive divisor. */
export function divideUp(dividend: bigint, divisor: bigint): bigint {
  return dividend > 0n ? (dividend + divisor - 1n) / divisor : dividend / divisor;
}

export function larger(a: bigint, b: bigint): bigint {
  return a > b ? a : b;
}

/** The square root of a positive number, rounded up. */
export function rootUp(square: bigint): bigint {
  let root = BigInt(Math.ceil(Math.sqrt(Number(square)) * (1 + 2 ** -40)));
  for (let next = (root + square / root) / 2n; next < root; next = (root + square / root) / 2n) root = next;
  return root * root < square ? root + 1n : root;
}

/**
 * The fraction that a double of 0 or more stands for: 1/10 for 0.1 and 1/3 for `1 / 3`. It is the first convergent of
 * the double's continued fraction that rounds to the double.
 */
export function toFraction(value: number): Fraction {
  let scaled = value;
  let divisor = 1n;
  for (; !Number.isInteger(scaled); scaled *= 2) divisor *= 2n;
  let dividend = BigInt(scaled);

  let [top, bottom, previousTop, previousBottom] = [1n, 0n, 0n, 1n];
  do {
    const term = dividend / divisor;
    [top, previousTop] = [term * top + previousTop, top];
    [bottom, previousBottom] = [term * bottom + previousBottom, bottom];
    [dividend, divisor] = [divisor, dividend % divisor];
  } while (divisor !== 0n && Number(top) / Number(bottom) !== value);
  return { top, bottom };
}
