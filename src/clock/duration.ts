import ms from 'ms';
import { invalid, show } from '../errors.js';

/** A number of milliseconds, or text such as `'1s'`, `'15m'` or `'1 hour'`. */
export type Duration = number | string;

export const NS_PER_MS = 1_000_000n;

/** Texts that were read lately, since a caller passes the same timeout with every call. */
const known = new Map<string, number>();
const MOST_KNOWN = 64;
const LONGEST_KNOWN = 32;

export function durationMs(argument: string, value: unknown): number {
  const parsed = typeof value === 'string' ? (known.get(value) ?? parseText(argument, value)) : value;
  if (typeof parsed === 'number' && parsed >= 0 && parsed <= Number.MAX_SAFE_INTEGER) return parsed;
  const expected = "a duration of 0 to 2^53 - 1 ms, as a number or as text such as '15m'";
  throw invalid(argument, expected, value, typeof value === 'string' ? 'string' : 'number');
}

function parseText(argument: string, value: string): number {
  const text = value.trim().replace(/\s+/g, ' ');
  if (/\d$/.test(text) && Number.isFinite(Number(text))) {
    throw new RangeError(`${argument} has no unit: ${show(value)}. Add one, as in '30s', or pass a number of ms`);
  }
  if (/\d ?M$/.test(text)) {
    throw new RangeError(`${argument} is ambiguous: ${show(value)} could be minutes or months. Write 'min' or 'days'`);
  }
  const parsed: number | undefined = text === '' ? undefined : ms(text as ms.StringValue);
  // Fifteen digits drop the error of multiplying by the unit: '1.1s' is 1100, not 1100.0000000000002.
  const milliseconds = Number(parsed?.toPrecision(15));
  if (known.size === MOST_KNOWN) known.clear();
  if (value.length <= LONGEST_KNOWN) known.set(value, milliseconds);
  return milliseconds;
}

/** To the nearest nanosecond. */
export function toNs(milliseconds: number): bigint {
  const whole = Math.trunc(milliseconds);
  return BigInt(whole) * NS_PER_MS + BigInt(Math.round((milliseconds - whole) * 1e6));
}
