import { setImmediate } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { simulate, simulateColdBurst } from '../../bench/fleet/simulation.js';
import { World } from '../../bench/fleet/world.js';

test('a seed gives the same run every time', async () => {
  const scenario = { nodes: 5, requests: 5000, tripMs: 2, burstS: 0.1, load: 2, shape: 'even', measureMs: 300 };
  const [first, again, other] = [
    await simulate({ ...scenario, seed: 1 }),
    await simulate({ ...scenario, seed: 1 }),
    await simulate({ ...scenario, seed: 2 }),
  ];
  expect(again).toEqual(first);
  expect(other).not.toEqual(first);
});

describe('an ample bucket', () => {
  /** Ten calls a ms: for 7 s evenly, then for 4 s in bursts. Of those, the calls that found no stock, and the trips. */
  async function run(verb, everyMs) {
    const world = new World({ seed: 1, tripMs: 0.5 });
    const [quota] = await world.start(1, { name: 'api', rate: 1e6, burst: 1e6, lease: 250 });
    const offer = async (forMs, stepMs) => {
      for (let ms = 0; ms < forMs; ms += stepMs) {
        await world.advance(stepMs);
        for (let i = 0; i < 10 * stepMs; i++) quota[verb]('k');
        await setImmediate();
      }
      return [quota.stats().waited + quota.stats().denied, world.calls];
    };
    const [before, after] = [await offer(7000, 5), await offer(4000, everyMs)];
    await world.close();
    return { misses: after[0] - before[0], trips: after[1] - before[1] };
  }

  test('under even calls, it is topped up about six times a second, and no call waits', async () => {
    const { misses, trips } = await run('take', 5);
    expect(misses).toBe(0);
    expect(trips).toBeGreaterThan(16);
    expect(trips).toBeLessThan(28);
  });

  test.each(['take', 'allowLocal'])('when the calls of %s turn to bursts, stock fails one at most', async (verb) => {
    for (const everyMs of [88, 130]) expect((await run(verb, everyMs)).misses).toBeLessThanOrEqual(10 * everyMs);
  });
});

describe.each([
  [20, 0.5],
  [20, 20],
  [200, 0.5],
  [200, 20],
])('%d nodes, %d ms away', (nodes, tripMs) => {
  const fleet = { seed: 1, nodes, tripMs, requests: 500 * nodes, burstS: 0.1, shape: '90/10' };

  test.each([2, 10])('at %d× overload, the quota is kept, used and shared', async (load) => {
    const { peak, used, meanShare, degraded } = await simulate({ ...fleet, load });
    expect(peak).toBeLessThanOrEqual(1);
    expect(used).toBeGreaterThan(0.99);
    expect(meanShare).toBeGreaterThan(0.9);
    expect(degraded).toBe(0);
  });

  test('at 80% load, under 0.1% is refused', async () => {
    expect((await simulate({ ...fleet, load: 0.8 })).refused).toBeLessThan(0.001);
  });

  test('a cold burst that comes at once passes whole', async () => {
    expect(await simulateColdBurst({ ...fleet, overMs: 0 })).toBe(1);
  });
});

test.each([
  { rate: 2, burst: 3 },
  { rate: 20, burst: 100 },
  { rate: 400, burst: 100 },
])('stalls between a grant and its use never take %j past the bound', async ({ rate, burst }) => {
  const lease = 100;
  const world = new World({ seed: 1, tripMs: 1 });
  const quotas = await world.start(8, { name: 'api', rate, burst, lease });
  const admissions = [];
  for (let round = 0; round < 6000; round++) {
    const cost = 1 + Math.floor((world.random() ** 2 * burst) / 3);
    const quota = quotas[Math.floor(world.random() * quotas.length)];
    quota.take('k', cost).then(({ allowed }) => allowed && admissions.push([world.clock.now(), cost]));
    await world.advance(world.random());
    // The leases' clock jumps while the loop stands still, in spells.
    if (round % 200 < 100 && world.random() < 0.4) world.clock.advance(600 * world.random());
  }
  await world.close();
  let [excess, worst, lastMs] = [0, 0, 0];
  for (const [ms, cost] of admissions) {
    excess = Math.max(0, excess - (rate * (ms - lastMs)) / 1000) + cost;
    worst = Math.max(worst, excess);
    lastMs = ms;
  }
  expect(worst).toBeLessThanOrEqual(burst + (rate * lease) / 1000 + 1e-9);
  expect(worst).toBeGreaterThan(0.9 * burst);
});

test.each([
  { rate: 20, burst: 10 },
  { rate: 100, burst: 100 },
  { rate: 1000, burst: 1000 },
])('nodes that read every answer late leave a healthy one its part of %j', async (limit) => {
  const world = new World({ seed: 1, tripMs: 1 });
  const options = { name: 'api', ...limit, lease: 250, redisTimeout: 100 };
  const [healthy] = await world.start(1, options);
  const stalled = await world.start(2, options, 280);
  const decisions = { healthy: [], stalled: [] };
  for (let ms = 0; ms < 10_000; ms += 4000 / limit.rate) {
    decisions.healthy.push(healthy.take('k'));
    // A stalled node gets to its calls together, at its next turn.
    for (const quota of stalled) world.stalledLoop(280).after(0, () => decisions.stalled.push(quota.take('k')));
    await world.advance(4000 / limit.rate);
  }
  await world.advance(2000);
  await world.close();
  const share = async (list) => (await Promise.all(list)).filter(({ allowed }) => allowed).length / list.length;
  expect(await share(decisions.healthy)).toBeGreaterThan(0.95);
  expect(await share(decisions.stalled)).toBeGreaterThan(0.2);
});
