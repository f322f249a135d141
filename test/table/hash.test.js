import { expect, test } from 'vitest';
import { KeyHasher } from '../../src/table/hash.js';
import { keyHashHalves } from '../../src/table/scratch.js';
import { keysFrom } from '../support/limiters.js';

function hasher(seed) {
  const hash = new KeyHasher(new Uint8Array(32).fill(seed));
  return (key) => {
    hash.compute(key);
    return [keyHashHalves[1], keyHashHalves[0]];
  };
}

test('both halves depend on every character, on the length and on the seed', () => {
  const [hash, other] = [hasher(1), hasher(2)];
  for (const length of [...Array(140).keys(), 4093, 4094, 4095, 4096]) {
    const key = '\0'.repeat(length);
    const variants = [other(key), hash(length === 0 ? '\0' : key.slice(1))];
    for (let at = Math.max(0, length - 140); at < length; at++) {
      for (const character of ['\x01', '\u8000']) variants.push(hash(key.slice(0, at) + character + key.slice(at + 1)));
    }
    const [high, low] = hash(key);
    expect(variants.filter((variant) => variant[0] === high || variant[1] === low)).toEqual([]);
  }
});

test('a hash does not depend on what was hashed before', () => {
  const used = hasher(1);
  for (const length of [4096, 67, 66, 65, 64, 5, 1]) {
    used('\uffff'.repeat(4096));
    expect(used('k'.repeat(length))).toEqual(hasher(1)('k'.repeat(length)));
  }
});

test('keys that collide in part under one seed are strangers under another', () => {
  const bucketOf = (hash, key) => hash(key)[0] >>> 24;
  const [known, secret] = [hasher(1), hasher(2)];
  const colliding = keysFrom('10.0.', 200_000).filter((key) => bucketOf(known, key) === 0);
  expect(colliding.length).toBeGreaterThan(650);
  expect(colliding.length).toBeLessThan(900);
  expect(new Set(colliding.map((key) => bucketOf(secret, key))).size).toBeGreaterThan(230);
});
