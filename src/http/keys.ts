import { createHash } from 'node:crypto';
import { invalid } from '../errors.js';
import { MAX_KEY_LENGTH } from '../table/hash.js';

/** What a `key` function may return. Nothing, or empty text, stands for the client's address. */
export type RequestKey = string | number | bigint | null | undefined;

/** No request's own key reaches a bucket under this prefix, except by its hash. */
const RESERVED = 'tokenwell:';

/** In place of the key of a client that has left with its address unknown. */
export const GONE = `${RESERVED}gone`;

/** For a request that has no key of its own. */
export function fallbackKey(address: string | undefined): string {
  return address === undefined ? GONE : `${RESERVED}address:${address}`;
}

/** Undefined if it is missing. */
export function ownKey(given: unknown): string | undefined {
  if (!given && given !== 0 && given !== 0n) return undefined;
  if (typeof given === 'number' || typeof given === 'bigint') return String(given);
  // A handler might read ['alice'] as 'alice', so neither a bucket of its own nor the address's would be safe.
  if (typeof given !== 'string') throw invalid("key's result", 'text, a number or nothing', given);
  if (given.length <= MAX_KEY_LENGTH && !given.startsWith(RESERVED)) return given;
  return `${RESERVED}sha256:${createHash('sha256').update(given, 'utf16le').digest('hex')}`;
}
