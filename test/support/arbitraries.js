import fc from 'fast-check';
import { DAY, YEAR } from './limiters.js';
import { Ratio } from './model.js';

/** Whole numbers from `min` to `max`, with every order of magnitude as likely. */
export const spread = (min, max) =>
  fc
    .integer({ min: 0, max: 10_000 })
    .map((n) => Math.min(max, Math.round((min + 1) * ((max + 1) / (min + 1)) ** (n / 10_000)) - 1));

export const key = fc.constantFrom(undefined, 'a', 'b', '');

/** From 1 a year to 10⁹ a second, fractions and 0 included. */
export const pace = fc
  .record({
    rate: fc.oneof(
      { weight: 6, arbitrary: spread(1, 1e9).map((n) => new Ratio(n)) },
      {
        weight: 3,
        arbitrary: fc.tuple(spread(1, 9999), spread(1, 1000)).map(([top, bottom]) => new Ratio(top, bottom)),
      },
      fc.constantFrom(new Ratio(0), new Ratio(1), new Ratio(1e9)),
    ),
    per: fc.oneof(fc.constantFrom(1000, 13_000, 60_000, 3_600_000, DAY, YEAR), spread(1, YEAR)),
  })
  .filter(({ rate, per }) => +rate === 0 || (rate / per >= 1 / YEAR && rate / per <= 1e6));

export const burst = fc.oneof(fc.integer({ min: 0, max: 12 }), spread(1, 1e10), fc.constant(1e10));

export const limit = fc.tuple(pace, burst).map(([rest, burst]) => ({ ...rest, burst }));

export const update = fc.oneof(
  limit,
  pace,
  burst.map((burst) => ({ burst })),
);

/** A limit or update as a caller would write it. */
export const asOptions = ({ rate, ...rest }) => (rate === undefined ? rest : { rate: +rate, ...rest });
