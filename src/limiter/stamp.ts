// The start of a limiter's control buffer, and of a quota's: a magic number, the layout's version and a secret seed.

import { randomFillSync } from 'node:crypto';
import { endianness } from 'node:os';
import { Format, Header32, Seed } from '../../native-layout/control.js';
import { withCode } from '../errors.js';

export const COPIED =
  'is a copy, with no shared memory behind it. A handle reaches the worker threads of its own process, by ' +
  'workerData or postMessage. It does not survive JSON or a trip to another process';

export function badHandle(cause: string): Error {
  return withCode('TOKENWELL_BAD_HANDLE', new TypeError(`handle ${cause}`));
}

export function seedOf(buffer: SharedArrayBuffer): Uint8Array {
  return new Uint8Array(buffer, Seed.OFFSET, Seed.BYTES);
}

export function stamp(buffer: SharedArrayBuffer, magic: number): void {
  if (endianness() !== 'LE') {
    throw withCode('TOKENWELL_UNSUPPORTED_PLATFORM', new Error('tokenwell needs a little-endian processor'));
  }
  const header = new Int32Array(buffer, 0, Header32.VERSION + 1);
  header[Header32.MAGIC] = magic;
  header[Header32.VERSION] = Format.VERSION;
  randomFillSync(seedOf(buffer));
}

export function checkStamp(buffer: unknown, magic: number, kind: 'limiter' | 'quota' | 'controller'): void {
  if (!(buffer instanceof SharedArrayBuffer) || buffer.byteLength < Seed.OFFSET + Seed.BYTES) throw badHandle(COPIED);
  const header = new Int32Array(buffer, 0, Header32.VERSION + 1);
  if (header[Header32.MAGIC] !== magic) throw badHandle(`does not hold the memory of a ${kind}: wrong magic number`);
  if (header[Header32.VERSION] !== Format.VERSION) {
    throw badHandle(
      `has layout version ${header[Header32.VERSION]}, but this copy of tokenwell reads version ${Format.VERSION}. ` +
        'Load the same release in every thread',
    );
  }
}
