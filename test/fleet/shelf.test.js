import fc from 'fast-check';
import { manualClock } from 'tokenwell';
import { expect, test } from 'vitest';
import { allocateNode, allocateQuota } from '../../dist/src/fleet/handle.js';
import { Leases } from '../../dist/src/fleet/lease/leases.js';
import { Shelf } from '../../dist/src/fleet/lease/shelf.js';
import { parseQuota } from '../../dist/src/fleet/options.js';

const TERMS = { top: 1, bottom: 1, burst: 1000 };
const LIFE_MS = 100;

function setUp() {
  const clock = manualClock();
  const handle = allocateQuota(allocateNode({ ...clock }), parseQuota({ name: 'api', rate: 1, burst: 1 }));
  const shelf = new Shelf(handle);
  const deliver = (key, stock, expiresMs) => {
    shelf.select(key);
    shelf.nowUs = clock.now() * 1000;
    if (!shelf.find(TERMS)) shelf.claim(TERMS);
    const unused = { sentUs: 0, trustedUntilUs: 0, shortUntilUs: 0, restockAtUs: 0, largest: 0 };
    shelf.deliver(
      TERMS,
      { used: 0, part: 0, blockedUs: 0 },
      { ...unused, stock, expiresUs: expiresMs * 1000, keeps: true },
    );
  };
  return { clock, shelf, deliver, leases: new Leases(handle) };
}

test('no token is spent twice or past its own deadline, and the newest lease is never cut short', () => {
  const step = fc.tuple(fc.constantFrom('deliver', 'spend', 'spend', 'advance'), fc.integer({ min: 1, max: 60 }));
  const seen = { spent: 0, expired: 0 };
  const holds = fc.property(fc.array(step, { minLength: 40 }), (steps) => {
    const { clock, deliver, leases } = setUp();
    /** The deadline of each token, oldest first. */
    let tokens = [];
    let newest = 0;
    for (const [verb, amount] of steps) {
      if (verb === 'advance') clock.advance(amount);
      const live = tokens.filter((deadline) => deadline > clock.now());
      seen.expired += tokens.length - live.length;
      tokens = live;
      if (verb === 'deliver') {
        deliver('k', amount, clock.now() + LIFE_MS);
        tokens.push(...Array(amount).fill(clock.now() + LIFE_MS));
        newest = amount;
      }
      if (verb !== 'spend') continue;
      const left = leases.spend('k', amount, TERMS);
      if (left < 0) expect(Math.min(newest, tokens.length)).toBeLessThan(amount);
      else {
        expect(left + amount).toBeLessThanOrEqual(tokens.length);
        tokens = tokens.slice(tokens.length - left);
        seen.spent += amount;
      }
    }
  });
  fc.assert(holds, { seed: 20270102, numRuns: 300 });
  expect(Math.min(seen.spent, seen.expired)).toBeGreaterThan(10_000);
});

test.each([
  ['is topped up', ({ deliver }) => deliver('k', 5, LIFE_MS), 9],
  [
    "becomes another key's, with as many tokens",
    ({ shelf, deliver }) => {
      shelf.select('k');
      const first = shelf.firstWay();
      shelf.forgetAll();
      let other = 0;
      do shelf.select(`${++other}`);
      while (shelf.firstWay() !== first);
      deliver(`${other}`, 5, LIFE_MS);
    },
    -2,
  ],
])('a spender that is paused before its CAS looks again if the entry %s', (_, meanwhile, expected) => {
  const world = setUp();
  world.deliver('k', 5, LIFE_MS);
  const { compareExchange } = Atomics;
  Atomics.compareExchange = (...args) => {
    Atomics.compareExchange = compareExchange;
    meanwhile(world);
    // Each thread has a selected key of its own.
    world.leases.select('k');
    return compareExchange(...args);
  };
  expect(world.leases.spend('k', 1, TERMS)).toBe(expected);
});
