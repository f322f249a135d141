import { describe, expect, test } from 'vitest';
import { admitted, keysFrom, onManualClock, sum } from '../support/limiters.js';

const flood = (limiter, prefix, count) => sum(limiter.allowMany(keysFrom(prefix, count)));

test.each([1, 7, 8, 9, 33, 100, 1000, 16_384, 20_000, 300_000])(
  'maxKeys %d always has room for that many',
  (maxKeys) => {
    const { clock, limiter } = onManualClock({ rate: 1, per: maxKeys, burst: 1, maxKeys, whenFull: 'refuse' });
    // One key arrives each ms and stays for maxKeys ms, so the table is always at its limit.
    const arrivals = Math.max(50_000, 2 * maxKeys);
    let passed = 0;
    for (let i = 0; i < arrivals; i++) {
      if (limiter.allow(`key${i}`)) passed++;
      clock.advance(1);
    }
    expect(passed).toBe(arrivals);
    expect(limiter.stats().noRoom).toBe(0);
  },
);

test.each([100, 16_384])('maxKeys %d always has room for that many blocks', (maxKeys) => {
  const { clock, limiter } = onManualClock({ rate: 1, burst: 1, maxKeys });
  for (const key of keysFrom('k', 130_000)) {
    limiter.block(key, maxKeys);
    clock.advance(1);
  }
  expect(limiter.stats().noRoom).toBe(0);
});

test.each([100, 10_000, 50_000])('maxKeys %d has room again as soon as an overload is over', (maxKeys) => {
  const { clock, limiter } = onManualClock({ rate: 1, burst: 1, maxKeys, whenFull: 'refuse' });
  const stored = keysFrom('flood', 4 * maxKeys).filter((key) => limiter.allow(key));
  for (const key of stored.slice(0, -0.6 * maxKeys)) limiter.reset(key);
  clock.advance(1);
  expect(flood(limiter, 'new', 0.4 * maxKeys)).toBe(0.4 * maxKeys);
});

test('slots are reused: a second million keys after a full refill take under 10% more memory', () => {
  const { clock, limiter } = onManualClock({ rate: 1, burst: 1 });
  const touchedPages = () => {
    const words = new BigInt64Array(limiter.handle.table, 0, limiter.handle.table.byteLength / 8);
    let pages = 0;
    for (let at = 0; at < words.length; at += 512) if (words.subarray(at, at + 512).some(Boolean)) pages++;
    return pages;
  };
  expect(touchedPages()).toBe(1);
  expect(flood(limiter, 'first', 1e6)).toBe(1e6);
  const first = touchedPages();
  expect(first * 4096).toBeLessThan(42e6);
  clock.advance(1000);
  expect(flood(limiter, 'second', 1e6)).toBe(1e6);
  expect(touchedPages()).toBeLessThan(1.1 * first);
  expect(flood(limiter, 'second', 1e6)).toBe(0);
});

test('calls that take nothing store nothing', () => {
  const { limiter } = onManualClock({ burst: 2, maxKeys: 8, whenFull: 'refuse' });
  for (const key of keysFrom('k', 100)) {
    limiter.peek(key);
    limiter.allow(key, 0);
    limiter.allow(key, 3);
    limiter.takeUpTo(key, 0);
    limiter.refund(key, 1);
    limiter.charge(key, 0);
    limiter.block(key, 0);
    limiter.reset(key);
  }
  expect(flood(limiter, 'new', 8)).toBe(8);
});

test('the records of blocks are reused', () => {
  const { clock, limiter } = onManualClock({ rate: 1, burst: 1, maxKeys: 100 });
  const size = limiter.handle.control.byteLength;
  for (const key of keysFrom('k', 20_000)) {
    limiter.block(key, 50);
    limiter.block(key, 100);
    limiter.update({ burst: 1 });
    clock.advance(1);
  }
  expect(limiter.handle.control.byteLength).toBe(size);
});

test('ended blocks give their slots back even while other slots are vacant', () => {
  const { clock, limiter } = onManualClock({ rate: 1, burst: 1 });
  flood(limiter, 'opens the second level', 40_000);
  for (const key of keysFrom('k', 300_000)) {
    limiter.block(key, 1);
    clock.advance(1);
  }
  // The first level has 32,768 slots, and a record takes 64 bytes.
  expect(limiter.handle.control.byteLength).toBeLessThan(2.5e6);
});

describe.each(['evict', 'refuse'])('whenFull: %s', (whenFull) => {
  test('no flood frees a key that is blocked or less than half full', () => {
    const { limiter } = onManualClock({ burst: 10, maxKeys: 64, whenFull });
    limiter.block('blocked', '1h');
    limiter.allow('low', 6);
    limiter.charge('debtor', 1e15);
    flood(limiter, 'k', 20_000);
    expect(limiter.peek('blocked').reason).toBe('blocked');
    expect(admitted(limiter, 'low', 10)).toBe(4);
    expect(limiter.peek('debtor').reason).toBe('limit');
  });

  test('a table with nothing to evict refuses new keys until there is room, and says when', () => {
    const { clock, limiter } = onManualClock({ rate: 1, burst: 10, maxKeys: 64, whenFull });
    const stored = keysFrom('k', 5000).filter((key) => limiter.allow(key, 8)).length;
    expect(stored).toBeGreaterThanOrEqual(64);
    expect(stored).toBeLessThanOrEqual(3 * 64);
    expect(limiter.stats()).toEqual({
      allowed: stored,
      denied: 5000 - stored,
      delayed: 0,
      evicted: 0,
      noRoom: 5000 - stored,
    });

    const retryAfterMs = whenFull === 'evict' ? 3000 : 8000;
    expect(limiter.peek('new')).toMatchObject({ allowed: false, reason: 'capacity', remaining: 0, retryAfterMs });
    expect(limiter.take('new')).toEqual(limiter.peek('new'));
    expect(limiter.takeUpTo('new', 3)).toBe(0);
    for (const verb of ['block', 'charge']) {
      expect(() => limiter[verb]('new', 5)).toThrow(expect.objectContaining({ code: 'TOKENWELL_TABLE_FULL' }));
    }
    expect(limiter.allow()).toBe(true);
    clock.advance(retryAfterMs - 1);
    expect(limiter.allow('new')).toBe(false);
    clock.advance(1);
    expect(limiter.peek('new').allowed).toBe(true);
    expect(admitted(limiter, 'new', 11)).toBe(10);
  });
});

test('eviction admits every new key, takes the fullest bucket, and is counted', () => {
  const { limiter } = onManualClock({ burst: 10, maxKeys: 1 });
  limiter.allow('half', 5);
  expect(flood(limiter, 'k', 1000)).toBe(1000);
  expect(limiter.peek('half').remaining).toBe(5);
  const stored = keysFrom('k', 1000).filter((key) => limiter.peek(key).remaining === 9).length;
  expect(limiter.stats()).toEqual({ allowed: 1001, denied: 0, delayed: 0, evicted: 1000 - stored, noRoom: 0 });
});
