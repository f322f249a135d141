import { describe, expect, test } from 'vitest';
import { Header32 } from '../../native-layout/control.js';
import { attachLimiter, createLimiter } from '../../src/index.js';
import { admitted, onManualClock } from '../support/limiters.js';

const bytesOf = ({ handle }) => Buffer.concat([new Uint8Array(handle.control), new Uint8Array(handle.table)]);

function expectHarmless(call, type, message) {
  const { limiter } = onManualClock({ rate: 1, burst: 5, maxKeys: 10 });
  limiter.allow('k');
  const before = bytesOf(limiter);
  expect(() => call(limiter)).toThrow(type);
  expect(() => call(limiter)).toThrow(message);
  expect(bytesOf(limiter).equals(before)).toBe(true);
}

const AMOUNTS = { allow: 'cost', take: 'cost', peek: 'cost', takeUpTo: 'max', refund: 'n', charge: 'n' };

describe.each(Object.entries(AMOUNTS))('%s', (verb, argument) => {
  test.each([Number.NaN, -1, 1.5, Infinity, 2 ** 53])(`refuses ${argument} %d`, (amount) => {
    expectHarmless((limiter) => limiter[verb]('k', amount), RangeError, new RegExp(`^${argument} must .* ${amount}$`));
  });

  test.each(['1', null, 1n, true, {}])(`refuses ${argument} %o`, (amount) => {
    expectHarmless((limiter) => limiter[verb]('k', amount), TypeError, new RegExp(`^${argument} must`));
  });
});

test.each(['takeUpTo', 'refund', 'charge', 'block'])('%s has no default amount', (verb) => {
  expectHarmless((limiter) => limiter[verb]('k'), TypeError, /but got undefined/);
});

describe.each([...Object.keys(AMOUNTS), 'block', 'reset'])('%s', (verb) => {
  test.each([[5], [null], [{}], [['k']], [Symbol('k')], [Object.create(null)]])('refuses the key %o', (key) => {
    expectHarmless((limiter) => limiter[verb](key, 1), TypeError, /^key must be a string/);
  });

  test('refuses a key of 4,097 characters without showing it', () => {
    expectHarmless(
      (limiter) => limiter[verb]('s'.repeat(4097), 1),
      RangeError,
      /^key must be at most 4096 .* has 4097$/,
    );
  });
});

test.each([
  [['k', 'new', 5], undefined, TypeError, /^keys\[2\] must be a string/],
  [['k', 'x'.repeat(4097)], undefined, RangeError, /^keys\[1\] must be at most/],
  ['k', undefined, TypeError, /^keys must be an array/],
  [['k', 'k'], new Uint8Array(1), RangeError, /^out has room for 1 of 2/],
  [['k'], [0], TypeError, /^out must be a Uint8Array/],
])('allowMany checks the whole batch first (%#)', (keys, out, type, message) => {
  expectHarmless((limiter) => limiter.allowMany(keys, out), type, message);
});

test.each([
  [{ rate: 2, brust: 1 }, TypeError, /Unknown option 'brust'/],
  [{ name: 'other' }, TypeError, /Unknown option 'name'/],
  [{ rate: 2, burst: -1 }, RangeError, /^burst/],
  [{ rate: null }, TypeError, /^rate/],
  [{ per: 1e-12 }, RangeError, /^rate must be at most/],
  [undefined, TypeError, /^options/],
])('update refuses %o', (update, type, message) => {
  expectHarmless((limiter) => limiter.update(update), type, message);
});

test.each([
  [{ burst: undefined }, TypeError, /burst is required.*burst \+ rate.*window/],
  [{ rate: undefined }, TypeError, /rate is required/],
  [{ maxkeys: 5 }, TypeError, /Unknown option 'maxkeys'.*maxKeys/],
  [{ limit: 5 }, TypeError, /limit is not an option of a token-bucket/],
  [{ algorithm: 'tokenbucket' }, RangeError, /^algorithm/],
  [{ rate: '5' }, TypeError, /^rate/],
  [{ rate: -1 }, RangeError, /^rate/],
  [{ rate: Number.NaN }, RangeError, /^rate/],
  [{ rate: Infinity }, RangeError, /^rate/],
  [{ rate: 1.1e12 }, RangeError, /^rate must be at most/],
  [{ burst: 1.5 }, RangeError, /^burst/],
  [{ per: 0 }, RangeError, /^per/],
  [{ per: '30' }, RangeError, /^per has no unit/],
  [{ name: '' }, RangeError, /^name/],
  [{ name: 5 }, TypeError, /^name/],
  [{ maxKeys: 0 }, RangeError, /^maxKeys/],
  [{ maxKeys: 30_000_001 }, RangeError, /^maxKeys/],
  [{ whenFull: 'drop' }, RangeError, /^whenFull/],
  [{ clock: Date }, TypeError, /^clock/],
  [{ clock: null }, TypeError, /^clock/],
])('createLimiter refuses %o', (options, type, message) => {
  const create = () => createLimiter({ rate: 1, burst: 1, ...options });
  expect(create).toThrow(type);
  expect(create).toThrow(message);
});

test('the largest rate and the largest table work', () => {
  const limiter = createLimiter({ rate: 1e12, burst: 1000, maxKeys: 30_000_000 });
  expect(admitted(limiter, 'k', 5000)).toBe(5000);
  expect(limiter.allow('k', 1001)).toBe(false);
});

test('a message shows text on one line', () => {
  expect(() => createLimiter({ rate: 1, burst: 1, 'a\nb': 1 })).toThrow(/^Unknown option 'a\\nb'/);
});

test('any text up to 4,096 characters is a key of its own', () => {
  const { limiter } = onManualClock({ burst: 1 });
  const long = 'x'.repeat(4095);
  const keys = [
    '',
    ' ',
    '\0',
    '\0\0',
    'undefined',
    '__proto__',
    'é',
    'e\u0301',
    '用户',
    '😀',
    '\ud83d',
    '\ud83e',
    '\ufffd',
  ];
  const all = [
    undefined,
    ...keys,
    ...keys.map((key) => key + long.slice(0, 100)),
    long,
    `${long}a`,
    `${long}b`,
    `a${long}`,
  ];
  expect(all.filter((key) => !limiter.allow(key))).toEqual([]);
  const attached = attachLimiter(limiter.handle);
  expect(all.filter((key) => attached.allow(key))).toEqual([]);
});

describe('attachLimiter', () => {
  const create = () => onManualClock({ burst: 1, maxKeys: 1 }).limiter;
  const copy = (buffer, Type) => {
    const copied = new Type(buffer.byteLength);
    new Uint8Array(copied).set(new Uint8Array(buffer));
    return copied;
  };
  const withHeader = (handle, index, value) => {
    new Int32Array(handle.control)[index] = value;
    return handle;
  };

  test.each([
    ['nothing', () => undefined, /must be the `handle` of a limiter/],
    ['the limiter itself', (_, limiter) => limiter, /must be the `handle` of a limiter/],
    ['a JSON copy', (handle) => JSON.parse(JSON.stringify(handle)), /is a copy/],
    ['a copy of the bytes', (handle) => ({ ...handle, control: copy(handle.control, ArrayBuffer) }), /is a copy/],
    [
      'a shared copy of the table',
      (handle) => ({ ...handle, table: copy(handle.table, SharedArrayBuffer) }),
      /is a copy/,
    ],
    ['other memory', (handle) => withHeader(handle, Header32.MAGIC, 1), /magic number/],
    ['another version', (handle) => withHeader(handle, Header32.VERSION, 99), /layout version 99/],
    ["another limiter's table", (handle) => ({ ...handle, table: create().handle.table }), /two limiters/],
  ])('refuses %s', (_, spoil, message) => {
    const limiter = create();
    expect(() => attachLimiter(spoil(limiter.handle, limiter))).toThrow(
      expect.objectContaining({ code: 'TOKENWELL_BAD_HANDLE', message: expect.stringMatching(message) }),
    );
  });

  test('takes a structured clone, which shares the memory', () => {
    const limiter = create();
    expect(attachLimiter(structuredClone(limiter.handle)).allow('k')).toBe(true);
    expect(limiter.allow('k')).toBe(false);
  });
});
