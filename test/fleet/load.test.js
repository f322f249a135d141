import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { COSTS, fairShares, worstExcess } from '../../bench/fleet/traffic.js';
import { sum } from '../support/limiters.js';
import { startRedis } from '../support/servers.js';
import { forTest } from './support/fleets.js';
import { Load } from './support/load.js';

const REQUESTS_A_SECOND = 5000;
const BURST_MS = 1000;
/** The default for that burst. */
const LEASE_MS = 250;

describe.each(['unit', 'llm'])('3 processes of 2 threads on one key, with %s costs', (costs) => {
  const perMs = (REQUESTS_A_SECOND * COSTS[costs].mean) / 1000;
  const quota = { name: 'api', rate: 1000 * perMs, burst: BURST_MS * perMs, onOutage: 'deny' };

  async function run(load, shape, ms) {
    const server = await forTest(startRedis());
    const running = await forTest(Load.start({ redis: server.url, quota, load, shape, costs }));
    await sleep(ms);
    return running.snapshot();
  }

  test.each([
    [2, 'even'],
    [2, '90/10'],
    [10, 'even'],
    [10, '90/10'],
  ])('at %d× overload, %s, the quota is kept, used and shared', async (load, shape) => {
    const { all, nodes } = await run(load, shape, 6000);
    expect(sum(all.offered) / all.offered.length / perMs).toBeGreaterThan(0.9 * load);
    expect(worstExcess(all.exact, perMs)).toBeLessThanOrEqual(quota.burst + perMs * LEASE_MS);
    // No token refills before the first is taken.
    const firstMs = all.exact.findIndex((tokens) => tokens > 0);
    let [total, used] = [0, 0];
    for (const [ms, tokens] of all.exact.entries()) {
      total += tokens;
      if (total > quota.burst + perMs * (ms + 1)) throw new Error(`${total} tokens by ${ms} ms`);
      // Not at the last instant alone, when a stalled machine may have left tokens in the bucket that are not lost.
      if (ms >= all.exact.length - 500) used = Math.max(used, total / (quota.burst + perMs * (ms + 1 - firstMs)));
    }
    expect(used).toBeGreaterThanOrEqual(0.99);

    const drainedMs = Math.ceil(BURST_MS / (load - 1)) + 200;
    const afterBurst = (bins) => sum(bins.slice(drainedMs));
    const fair = fairShares(
      nodes.map(({ offered }) => afterBurst(offered)),
      perMs * (all.exact.length - drainedMs),
    );
    const shares = nodes.map(({ exact }, node) => afterBurst(exact) / fair[node]);
    expect(Math.min(...shares)).toBeGreaterThanOrEqual(0.9);
  });

  test.each(['even', '90/10'])('at 80%% load, %s, under 0.1%% is refused', async (shape) => {
    const { all } = await run(0.8, shape, 3000);
    expect(sum(all.calls)).toBeGreaterThan(0.75 * 3 * REQUESTS_A_SECOND);
    expect(sum(all.refusals) / sum(all.calls)).toBeLessThan(0.001);
  });
});
