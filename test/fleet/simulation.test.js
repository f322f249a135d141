import { describe, expect, test } from 'vitest';
import { simulate, simulateColdBurst } from '../../bench/fleet/simulation.js';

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
