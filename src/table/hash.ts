import { createHash } from 'node:crypto';
import { Half } from '../../native-layout/table.js';

export const MAX_KEY_LENGTH = 4096;

/** Multipliers for longer keys are derived when the first one comes. */
const USUAL_KEY_LENGTH = 64;

const sums = new BigInt64Array(2);
const sumHalves = new Int32Array(sums.buffer);

/** A bijection that spreads each bit over all, so that keys in sequence do not land in a pattern. */
function scramble(value: number): number {
  const once = Math.imul(value ^ (value >>> 16), 0x45d9f3b);
  return once ^ (once >>> 15);
}

/**
 * Two multilinear hashes over secret multipliers. Each sums 32-bit pieces of the key times 64-bit multipliers and keeps
 * the top 32 bits, which is strongly universal: any two keys agree in both with probability 2⁻⁶⁴, however chosen.
 */
export class KeyHash {
  low = 0;
  high = 0;
  private multipliers: BigInt64Array;
  private covered = USUAL_KEY_LENGTH;

  constructor(private readonly seed: Uint8Array) {
    this.multipliers = this.derive();
  }

  compute(key: string): void {
    const length = key.length;
    if (length > this.covered) this.cover();
    const multipliers = this.multipliers;
    // The length is the first piece, so that trailing zeros count. An odd last character shares it.
    const first = BigInt(length | ((length & 1) === 0 ? 0 : key.charCodeAt(length - 1) << 16));
    sums[0] = multipliers[0]! + first * multipliers[2]!;
    sums[1] = multipliers[1]! + first * multipliers[3]!;
    for (let i = 1; i < length; i += 2) {
      const piece = BigInt(key.charCodeAt(i - 1) | (key.charCodeAt(i) << 16));
      sums[0] = BigInt.asIntN(64, sums[0]! + piece * multipliers[i + 3]!);
      sums[1] = BigInt.asIntN(64, sums[1]! + piece * multipliers[i + 4]!);
    }
    this.low = scramble(sumHalves[Half.HIGH]!);
    this.high = scramble(sumHalves[2 + Half.HIGH]!);
  }

  private cover(): void {
    this.covered = MAX_KEY_LENGTH;
    this.multipliers = this.derive();
  }

  /** A longer output of SHAKE begins with the shorter one, so all threads agree whatever they have derived. */
  private derive(): BigInt64Array {
    const outputLength = (this.covered + 4) * 8;
    return new BigInt64Array(
      new Uint8Array(createHash('shake256', { outputLength }).update(this.seed).digest()).buffer,
    );
  }
}
