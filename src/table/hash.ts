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

/** The length counts, because the characters absorbed do not tell it. */
function begin(secrets: BigInt64Array, length: number): void {
  // Unless it can see that a number has 32 bits, V8 converts it in its slow runtime.
  const x = BigInt(length | 0);
  sums[0] = secrets[0]! + x * secrets[2]!;
  sums[1] = secrets[1]! + x * secrets[3]!;
}

/** Adds four characters, packed into two 32-bit pieces, with the four secrets from index `at` on. */
function absorb(secrets: BigInt64Array, at: number, first: number, second: number): void {
  const x = BigInt(first | 0);
  const y = BigInt(second | 0);
  sums[0] = sums[0]! + (x + secrets[at]!) * (y + secrets[at | 1]!);
  sums[1] = sums[1]! + (x + secrets[at | 2]!) * (y + secrets[at | 3]!);
}

/** Keeps the top of each sum. The bijection spreads its bits, so that keys in sequence do not land in a pattern. */
function finish(): void {
  let low = sumHalves[Half.HIGH]!;
  let high = sumHalves[2 + Half.HIGH]!;
  low = Math.imul(low ^ (low >>> 16), 0x45d9f3b);
  high = Math.imul(high ^ (high >>> 16), 0x45d9f3b);
  hash[Half.LOW] = low ^ (low >>> 15);
  hash[Half.HIGH] = high ^ (high >>> 15);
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

  compute(key: string): void {
    const length = key.length;
    if (length < 4 || length > SHORT_KEY_LENGTH) {
      if (length < 4) this.computeTiny(key);
      else this.computeLong(key);
      return;
    }
    const secrets = this.secrets;
    begin(secrets, length);
    for (let at = 4; at < length + 4; at += 4) {
      const end = Math.min(at, length);
      const first = key.charCodeAt(end - 4) | (key.charCodeAt(end - 3) << 16);
      absorb(secrets, at, first, key.charCodeAt(end - 2) | (key.charCodeAt(end - 1) << 16));
    }
    finish();
  }

  private computeTiny(key: string): void {
    const length = key.length;
    begin(this.secrets, length);
    if (length > 0)
      absorb(this.secrets, 4, key.charCodeAt(0) | (key.charCodeAt(length >> 1) << 16), key.charCodeAt(length - 1));
    finish();
  }

  private computeLong(key: string): void {
    const length = key.length;
    if (this.secrets.length < MAX_KEY_LENGTH) this.secrets = this.derive(MAX_KEY_LENGTH);
    const secrets = this.secrets;
    copyBytes.write(key, 'utf16le');
    begin(secrets, length);
    for (let at = 4; at < length + 4; at += 4) {
      const end = Math.min(at, length) << 1;
      absorb(secrets, at, copy.getInt32(end - 8, true), copy.getInt32(end - 4, true));
    }
    finish();
  }

  /** A longer output of SHAKE begins with the shorter one, so all threads agree whatever they have derived. */
  private derive(keyLength: number): BigInt64Array {
    const bytes = createHash('shake256', { outputLength: (keyLength + 4) * 8 })
      .update(this.seed)
      .digest();
    return new BigInt64Array(new Uint8Array(bytes).buffer);
  }
}
