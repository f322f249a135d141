// Checks on what callers pass to the verbs. Those on the hot path stay small, and build their errors elsewhere.

import { isUint8Array } from 'node:util/types';
import { invalid, show } from '../errors.js';
import { MAX_KEY_LENGTH } from '../table/hash.js';

/** `undefined` is the limiter's one common bucket. */
export type Key = string | undefined;

function isKey(key: unknown): key is Key {
  return key === undefined || (typeof key === 'string' && key.length <= MAX_KEY_LENGTH);
}

// The message never shows a key's text, which may be a secret.
function badKey(argument: string, key: unknown): Error {
  if (typeof key === 'string') {
    return new RangeError(`${argument} must be at most ${MAX_KEY_LENGTH} characters long, but has ${key.length}`);
  }
  return invalid(argument, 'a string, or undefined for the common bucket', key);
}

export function checkKey(key: unknown): asserts key is Key {
  if (!isKey(key)) throw badKey('key', key);
}

function badTokens(argument: string, tokens: unknown): Error {
  return invalid(argument, 'a whole number from 0 to 2^53 - 1', tokens, 'number');
}

export function checkTokens(argument: string, tokens: unknown): asserts tokens is number {
  if (!Number.isSafeInteger(tokens) || (tokens as number) < 0) throw badTokens(argument, tokens);
}

export function checkWhole(argument: string, value: number, least: number, most: number, where = ''): void {
  if (!Number.isInteger(value) || value < least || value > most)
    throw invalid(argument, `a whole number from ${least} to ${most}${where}`, value, 'number');
}

function unknownOption(name: string, known: readonly string[]): Error {
  return new TypeError(`Unknown option ${show(name)}. The options are ${known.join(', ')}`);
}

export function checkNames(options: unknown, known: readonly string[]): void {
  if (typeof options !== 'object' || options === null || Array.isArray(options)) {
    throw invalid('options', 'an object', options);
  }
  for (const name in options) {
    // By hand, because V8 compiles this in place, where `Object.keys` and `includes` are calls.
    let at = 0;
    while (at < known.length && known[at] !== name) at++;
    if (at === known.length && Object.hasOwn(options, name)) throw unknownOption(name, known);
  }
}

/** Returns a copy of the keys, so that no getter of the caller's can run, or change them, once work has begun. */
export function checkedBatch(keys: unknown, out: unknown): Key[] {
  if (!Array.isArray(keys)) throw invalid('keys', 'an array', keys);
  const list = [...keys];
  for (let i = 0; i < list.length; i++) {
    if (!isKey(list[i])) throw badKey(`keys[${i}]`, list[i]);
  }
  if (out === undefined) return list;
  if (!isUint8Array(out)) throw invalid('out', 'a Uint8Array', out);
  if (out.length < list.length) throw new RangeError(`out has room for ${out.length} of ${list.length} results`);
  return list;
}
