import { createHash } from 'node:crypto';
import { Half } from '../../native-layout/table.js';
import { keyHashHalves } from './scratch.js';

export const MAX_KEY_LENGTH = 4096;

/** Past this, one copy of a key beats reading it by the character. The secrets for longer keys are derived on demand. */
const SHORT_KEY_LENGTH = 64;

const hash = keyHashHalves;
const sums = new BigInt64Array(2);
const sumHalves = new Int32Array(sums.buffer);
const copyBytes = Buffer.alloc(2 * MAX_KEY_LENGTH);
const copy = new DataView(copyBytes.buffer);

/** A bijection that spreads each bit over all, so that keys in sequence do not land in a pattern. */
function scramble(value: number): number {
  const once = Math.imul(value ^ (value >>> 16), 0x45d9f3b);
  return once ^ (once >>> 15);
}

/**
 * Two pair-multiply-shift hashes over secret 64-bit numbers, into `keyHashHalves`. Each is strongly universal, so two
 * keys chosen without the seed agree in both with probability 2⁻⁶⁴. A key is absorbed four characters at a time, and
 * the last four may overlap those before.
 */
export class KeyHasher {
  private secrets: BigInt64Array;

  constructor(private readonly seed: Uint8Array) {
    this.secrets = this.derive(SHORT_KEY_LENGTH);
  }

  // One function, because V8 often leaves small ones as calls here.
  compute(key: string): void {
    const length = key.length;
    const copied = length < 4 || length > SHORT_KEY_LENGTH;
    if (copied) this.copy(key);
    const secrets = this.secrets;
    // The length counts, because the characters absorbed do not tell it.
    sums[0] = secrets[0]! + BigInt(length) * secrets[2]!;
    sums[1] = secrets[1]! + BigInt(length) * secrets[3]!;
    const last = Math.max(length, 4);
    for (let at = 4; at < last + 4; at += 4) {
      const end = Math.min(at, last);
      const x = BigInt(
        copied ? copy.getInt32(2 * end - 8, true) : key.charCodeAt(end - 4) | (key.charCodeAt(end - 3) << 16),
      );
      const y = BigInt(
        copied ? copy.getInt32(2 * end - 4, true) : key.charCodeAt(end - 2) | (key.charCodeAt(end - 1) << 16),
      );
      sums[0] = sums[0]! + (x + secrets[at]!) * (y + secrets[at | 1]!);
      sums[1] = sums[1]! + (x + secrets[at | 2]!) * (y + secrets[at | 3]!);
    }
    hash[Half.LOW] = scramble(sumHalves[Half.HIGH]!);
    hash[Half.HIGH] = scramble(sumHalves[2 + Half.HIGH]!);
  }

  /** Puts a long key in the copy, or a tiny one padded to four characters. */
  private copy(key: string): void {
    if (key.length < 4) {
      for (let at = 0; at < 4; at++) copy.setUint16(2 * at, at < key.length ? key.charCodeAt(at) : 0, true);
      return;
    }
    if (this.secrets.length < MAX_KEY_LENGTH) this.secrets = this.derive(MAX_KEY_LENGTH);
    copyBytes.write(key, 'utf16le');
  }

  /** A longer output of SHAKE begins with the shorter one, so all threads agree whatever they have derived. */
  private derive(keyLength: number): BigInt64Array {
    const bytes = createHash('shake256', { outputLength: (keyLength + 4) * 8 })
      .update(this.seed)
      .digest();
    return new BigInt64Array(new Uint8Array(bytes).buffer);
  }
}
