import { toTerms } from '../../dist/src/algorithms/usage.js';
import { lifeUs } from '../../dist/src/fleet/lease/sizing.js';
import { COSTS, fairShares, spread, worstExcess } from './traffic.js';
import { World } from './world.js';

const ARRIVALS_MS = 0.25;
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** On a manual clock `take` leases only if a lease is given, so this gives the one that is the default elsewhere. */
function optionsFor(rate, burst) {
  return { name: 'api', rate, burst, lease: lifeUs(toTerms({ rate, perMs: 1000, burst })) / 1000 };
}

/**
 * Poisson arrivals on one key. `requests` a second is the limit, in requests of the mean cost, and `load` times that is
 * offered. With `hopMs`, the parts of the load move on by one node that often. The shares are of the time after `settleMs`.
 */
export async function simulate(scenario) {
  const { nodes, requests, burstS, load, shape, costs = 'unit', hopMs, settleMs = 500, measureMs = 2000 } = scenario;
  const world = new World(scenario);
  const { mean, draw } = COSTS[costs];
  const options = optionsFor(requests * mean, requests * mean * burstS);
  const quotas = await world.start(nodes, options);
  const parts = spread(shape, nodes);
  // Under overload, the burst must be gone before a rate shows.
  const fromMs = settleMs + (load > 1 ? (1000 * burstS) / (load - 1) : 0);
  const startMs = world.nowMs();
  const bins = new Float64Array(Math.ceil(fromMs + measureMs) + 200);
  const tallies = quotas.map(() => ({ offered: 0, admitted: 0, backlog: 0 }));
  const totals = { decisions: 0, refused: 0, degraded: 0 };
  const waited = () => sum(quotas.map((quota) => quota.stats().waited));
  let before;

  const offer = (quota, tally) => {
    const cost = draw(world.random);
    const counts = before !== undefined;
    quota.take('hot', cost).then(({ allowed, degraded }) => {
      if (allowed) bins[Math.floor(world.nowMs() - startMs)] += cost;
      if (degraded) totals.degraded++;
      if (!counts) return;
      totals.decisions++;
      tally.offered += cost;
      if (allowed) tally.admitted += cost;
      else totals.refused++;
    });
  };
  for (let ms = 0; ms < fromMs + measureMs; ms += ARRIVALS_MS) {
    if (ms >= fromMs) before ??= { calls: world.calls, waited: waited() };
    world.soon(() => {
      for (const [node, tally] of tallies.entries()) {
        const part = parts[(node + (hopMs ? Math.floor(ms / hopMs) : 0)) % nodes];
        tally.backlog += (requests * load * part * ARRIVALS_MS) / 1000;
        for (; tally.backlog > 0; tally.backlog += Math.log(1 - world.random())) offer(quotas[node], tally);
      }
    });
    await world.advance(ARRIVALS_MS);
  }
  await world.close();

  const supply = (options.rate * measureMs) / 1000;
  const fair = fairShares(
    tallies.map(({ offered }) => offered),
    supply,
  );
  const light = tallies
    .map(({ admitted }, node) => admitted / fair[node])
    .filter((_, node) => parts[node] === parts.at(-1));
  const perMs = options.rate / 1000;
  return {
    used: sum(tallies.map(({ admitted }) => admitted)) / supply,
    refused: totals.refused / totals.decisions,
    waited: (waited() - before.waited) / totals.decisions,
    callsPer1000: (1000 * (world.calls - before.calls)) / totals.decisions,
    worstShare: Math.min(...light),
    meanShare: sum(light) / light.length,
    /** The fullest window, as a share of what guarantee 7 lets it hold above the rate. */
    peak: worstExcess(bins, perMs) / (options.burst + perMs * Math.max(options.lease, 100)),
    degraded: totals.degraded,
  };
}

/** The share of a whole burst that passes when exactly that much arrives on a cold key, within `overMs`. */
export async function simulateColdBurst({ nodes, requests, overMs, ...scenario }) {
  const world = new World(scenario);
  const quotas = await world.start(nodes, optionsFor(requests, requests));
  const decisions = [];
  for (let call = 0; call < requests; call++) {
    const quota = quotas[Math.floor(world.random() * nodes)];
    world.after(world.random() * overMs, () => decisions.push(quota.take('hot')));
  }
  await world.advance(overMs + 100);
  await world.close();
  return (await Promise.all(decisions)).filter(({ allowed }) => allowed).length / requests;
}
