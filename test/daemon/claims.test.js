// Daemons' decisions about one shared hash, on a clock that the test moves.

import fc from 'fast-check';
import { expect, test } from 'vitest';
import { resolveClaims } from '../../dist/src/daemon/redis/claims.js';

const daemon = (id, version, limits, place) => ({
  id,
  host: id,
  path: '/etc/tokenwell.yaml',
  version,
  limits: new Map(Object.entries(limits)),
  ...place,
});

class Hash {
  nowMs = 0;
  fields = new Map();
  writes = 0;
  inTouchSinceMs = 0;

  run(daemons, ms) {
    for (const endMs = this.nowMs + ms; this.nowMs < endMs; this.nowMs += 250) {
      for (const me of daemons) {
        const { claims, writes, isDue } = resolveClaims(this, { ...me, inTouchSinceMs: this.inTouchSinceMs });
        if (!isDue) continue;
        this.fields.set('claims', JSON.stringify(claims));
        for (const [name, limit] of writes) this.fields[limit ? 'set' : 'delete'](`file:${name}`, limit);
        this.writes += writes.size;
      }
    }
    return Object.fromEntries(
      [...this.fields].flatMap(([field, limit]) => (field === 'claims' ? [] : [[field.slice(5), limit]])),
    );
  }
}

test('any daemons agree on the newest file for each limit, and then write no limit again', () => {
  const limits = fc.dictionary(fc.constantFrom('a', 'b', 'c'), fc.constantFrom('1', '2', '3'), { minKeys: 1 });
  const files = fc.array(fc.tuple(fc.nat(3), limits), { minLength: 1, maxLength: 5 });
  const agree = (all) => {
    const daemons = all.map(([version, each], i) => daemon(`d${i}`, version, each));
    const hash = new Hash();
    const stored = hash.run(daemons, 500);
    // Of files as new as each other, the first to come stays.
    const byAge = all.toReversed().toSorted(([a], [b]) => a - b);
    expect(stored).toEqual(Object.assign({}, ...byAge.map(([, each]) => each)));
    const { writes } = hash;
    expect([hash.run(daemons.toReversed(), 30_000), hash.writes]).toEqual([stored, writes]);
  };
  fc.assert(fc.property(files, agree), { seed: 6, numRuns: 100 });
});

test('twins with one path do not fight while one has yet to reload', () => {
  const twins = [daemon('x', 1, { a: '1', b: '1' }, { host: 'h' }), daemon('y', 2, { a: '2' }, { host: 'h' })];
  const hash = new Hash();
  hash.run(twins, 500);
  const { writes } = hash;
  expect([hash.run(twins, 5000).a, hash.writes]).toEqual(['2', writes]);
});

test('after a rolling deploy, a limit that the new file dropped goes with the last old daemon', () => {
  const old = ['old 1', 'old 2'].map((id) => daemon(id, 1, { a: '1', b: '1' }));
  const fresh = daemon('new', 2, { a: '2' });
  const hash = new Hash();
  expect(hash.run([...old, fresh], 1000)).toEqual({ a: '2', b: '1' });
  const { writes } = hash;
  expect([hash.run([fresh, old[1]], 30_000), hash.writes]).toEqual([{ a: '2', b: '1' }, writes]);
  expect(hash.run([fresh], 12_000)).toEqual({ a: '2' });
});

test("another service's limits outlive its daemon", () => {
  const hash = new Hash();
  hash.run([daemon('x', 1, { a: '1' }), daemon('y', 1, { b: '1', c: '1' }, { path: '/other.yaml' })], 500);
  expect(hash.run([daemon('z', 2, { c: '2' })], 60_000)).toEqual({ a: '1', b: '1', c: '2' });
});

test('a limit that leaves one file is never missing while another daemon has it', () => {
  const [holder, peer] = [daemon('x', 2, { a: '1', b: '1' }), daemon('y', 1, { a: '1', b: '1' })];
  const hash = new Hash();
  hash.run([holder, peer], 6000);
  const { writes } = hash;
  const edited = daemon('x', 3, { a: '1' });
  expect(hash.run([edited], 750)).toEqual({ a: '1', b: '1' });
  expect([hash.run([edited, peer], 30_000), hash.writes]).toEqual([{ a: '1', b: '1' }, writes]);
  expect(hash.run([edited, daemon('y', 4, { a: '1' })], 1500)).toEqual({ a: '1' });
});

test('a long outage changes no limit, whichever daemon is back first', () => {
  const [older, newer] = [daemon('x', 1, { a: '1' }), daemon('y', 2, { a: '2', b: '2' })];
  const hash = new Hash();
  const stored = hash.run([older, newer], 6000);
  const { writes } = hash;
  hash.inTouchSinceMs = hash.nowMs += 60_000;
  hash.run([older], 4000);
  expect([hash.run([older, newer], 30_000), hash.writes]).toEqual([stored, writes]);
});
