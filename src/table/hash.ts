import { createHash } from 'node:crypto';
import { Half } from '../../native-layout/table.js';

export const MAX_KEY_LENGTH = 4096;

/** Past this, one copy of a key beats reading it by the character. The secrets for such keys are derived on demand. */
const SHORT_KEY_LENGTH = 64;

const pieces = new Int32Array(MAX_KEY_LENGTH / 2);
const pieceBytes = Buffer.from(pieces.buffer);
const sums = new BigInt64Array(2);
const sumHalves = new Int32Array(sums.buffer);

/** A bijection that spreads each bit over all, so that keys in sequence do not land in a pattern. */
function scramble(value: number): number {
  const once = Math.imul(value ^ (value >>> 16), 0x45d9f3b);
  return once ^ (once >>> 15);
}

/** Adds four characters, packed into two 32-bit pieces, with the four secrets from index `at` on. */
function absorb(secrets: BigInt64Array, at: number, first: number, second: number): void {
  // Unless it can see that a number has 32 bits, V8 converts it in its slow runtime.
  const x = BigInt(first | 0);
  const y = BigInt(second | 0);
  sums[0] = sums[0]! + (x + secrets[at]!) * (y + secrets[at | 1]!);
  sums[1] = sums[1]! + (x + secrets[at | 2]!) * (y + secrets[at | 3]!);
}

/**
 * Two pair-multiply-shift hashes over secret 64-bit numbers. Each keeps the top 32 bits of its sum, which is strongly
 * universal: two keys chosen without the seed agree in both with probability 2⁻⁶⁴.
 */
export class KeyHash {
  low = 0;
  high = 0;
  private secrets: BigInt64Array;

  constructor(private readonly seed: Uint8Array) {
    this.secrets = this.derive(SHORT_KEY_LENGTH);
  }

  compute(key: string): void {
    const secrets = this.secrets;
    const length = key.length;
    // The length counts, because the pieces alone do not tell it.
    sums[0] = secrets[0]! + BigInt(length) * secrets[2]!;
    sums[1] = secrets[1]! + BigInt(length) * secrets[3]!;
    if (length >= 4 && length <= SHORT_KEY_LENGTH) {
      for (let at = 4; at < length + 4; at += 4) {
        // The last four characters may overlap those before.
        const end = Math.min(at, length);
        const first = key.charCodeAt(end - 4) | (key.charCodeAt(end - 3) << 16);
        absorb(secrets, at, first, key.charCodeAt(end - 2) | (key.charCodeAt(end - 1) << 16));
      }
    } else if (length >= 4) this.absorbLong(key);
    else if (length > 0) this.absorbTiny(key);
    this.low = scramble(sumHalves[Half.HIGH]!);
    this.high = scramble(sumHalves[2 + Half.HIGH]!);
  }

  private absorbTiny(key: string): void {
    absorb(
      this.secrets,
      4,
      key.charCodeAt(0) | (key.charCodeAt(key.length >> 1) << 16),
      key.charCodeAt(key.length - 1),
    );
  }

  private absorbLong(key: string): void {
    if (this.secrets.length < MAX_KEY_LENGTH) this.secrets = this.derive(MAX_KEY_LENGTH);
    const secrets = this.secrets;
    const last = ((key.length - 1) >> 2) << 1;
    pieces[last] = 0;
    pieces[last + 1] = 0;
    pieceBytes.write(key, 'utf16le');
    for (let at = 0; at <= last; at += 2) absorb(secrets, 2 * at + 4, pieces[at]!, pieces[at + 1]!);
  }

  /** A longer output of SHAKE begins with the shorter one, so all threads agree whatever they have derived. */
  private derive(keyLength: number): BigInt64Array {
    const outputLength = (keyLength + 4) * 8;
    return new BigInt64Array(
      new Uint8Array(createHash('shake256', { outputLength }).update(this.seed).digest()).buffer,
    );
  }
}
