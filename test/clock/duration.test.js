import { expect, test } from 'vitest';
import { durationMs } from '../../src/clock/duration.js';

test.each([
  [250, 250],
  [0.5, 0.5],
  ['250ms', 250],
  ['1s', 1000],
  ['1.1s', 1100],
  ['15m', 900_000],
  ['1 minute', 60_000],
  [' 1 Hour\r\n', 3_600_000],
  ['1\u00a0hour', 3_600_000],
  ['2 days', 172_800_000],
  ['1w', 604_800_000],
])('%j is %d ms', (text, ms) => {
  expect(durationMs('per', text)).toBe(ms);
});

test.each([
  ['30', /^per has no unit/],
  ['1.5 ', /^per has no unit/],
  ['1M', /^per is ambiguous/],
  ['1 M', /^per is ambiguous/],
  ...['', 'soon', '-1s', '1 month', '1h30m', '1,5s', '9'.repeat(1e6), -1, Number.NaN, Infinity, null, 1n].map(
    (value) => [value, /^per /],
  ),
])('bad duration %# is refused', (value, message) => {
  expect(() => durationMs('per', value)).toThrow(message);
});
