import fc from 'fast-check';
import { expect, test } from 'vitest';
import { reduced, toFraction } from '../../src/algorithms/fraction.js';

test('a quotient of numbers up to a million is recovered from its double', () => {
  const recovered = fc.property(fc.nat(1e6), fc.integer({ min: 1, max: 1e6 }), (top, bottom) => {
    expect(toFraction(top / bottom)).toEqual(reduced(BigInt(top), BigInt(bottom)));
  });
  fc.assert(recovered, { seed: 1, numRuns: 2000 });
});

test('any double gives a fraction that rounds back to it', () => {
  const roundTrips = fc.property(fc.double({ min: 1e-200, max: 1e200, noNaN: true }), (value) => {
    const { top, bottom } = toFraction(value);
    expect(Number(top) / Number(bottom)).toBe(value);
  });
  fc.assert(roundTrips, { seed: 2, numRuns: 2000 });
});
