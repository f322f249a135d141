import { inspect } from 'node:util';

export type ErrorCode =
  | 'TOKENWELL_CANNOT_LEASE'
  | 'TOKENWELL_CLOSED'
  | 'TOKENWELL_DUPLICATE'
  | 'TOKENWELL_REDIS_REFUSED'
  | 'TOKENWELL_UNCONFIRMED'
  | 'TOKENWELL_BAD_HANDLE'
  | 'TOKENWELL_IMPOSSIBLE'
  | 'TOKENWELL_QUEUE_FULL'
  | 'TOKENWELL_TIMEOUT'
  | 'TOKENWELL_TABLE_FULL'
  | 'TOKENWELL_TOO_MANY_LIMITERS'
  | 'TOKENWELL_UNSUPPORTED_PLATFORM';

export function withCode<E extends Error>(code: ErrorCode, error: E): E & { code: ErrorCode } {
  return Object.assign(error, { code });
}

/** A value as an error message shows it: short, on one line, with control characters escaped. */
export function show(value: unknown): string {
  if (typeof value === 'function') return 'a function';
  if (typeof value === 'object' && value !== null) return Array.isArray(value) ? 'an array' : 'an object';
  return inspect(value, { maxStringLength: 40, breakLength: Number.POSITIVE_INFINITY });
}

/** A RangeError if the value is of the right type, else a TypeError. */
export function invalid(argument: string, expected: string, value: unknown, type?: 'number' | 'string'): Error {
  const message = `${argument} must be ${expected}, but got ${show(value)}`;
  return typeof value === type ? new RangeError(message) : new TypeError(message);
}
