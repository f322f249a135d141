// Offered load, and the measures of what a fleet made of it. The simulation and the tests on real servers share them.

/** Seeded, from 0 up to 1. */
export function seededRandom(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1) || 1;
  return () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
}

/**
 * Shares of requests, and the tokens that they stay under, in the Azure LLM inference trace 2023 (Patel et al.,
 * Splitwise, ISCA 2024; CC BY 4.0).
 */
const LLM_QUANTILES = [
  [0, 12],
  [0.1, 325],
  [0.3, 519],
  [0.4, 1004],
  [0.5, 1417],
  [0.7, 1596],
  [0.8, 2231],
  [0.9, 4106],
  [0.99, 7445],
  [1, 14_089],
];

function llmCost(share) {
  const upper = LLM_QUANTILES.findIndex(([bound]) => bound > share);
  const [[from, least], [to, most]] = LLM_QUANTILES.slice(upper - 1, upper + 1);
  return Math.round(least + ((most - least) * (share - from)) / (to - from));
}

const LLM_COSTS = Array.from({ length: 1000 }, (_, index) => llmCost((index + 0.5) / 1000));

export const COSTS = {
  unit: { mean: 1, draw: () => 1 },
  llm: {
    mean: Math.round(LLM_COSTS.reduce((sum, cost) => sum + cost) / LLM_COSTS.length),
    draw: (random) => LLM_COSTS[Math.floor(random() * LLM_COSTS.length)],
  },
};

/** Each node's part of the load. Under `'90/10'`, a tenth of the nodes, or one, get nine tenths of it. */
export function spread(shape, nodes) {
  const heavy = Math.ceil(nodes / 10);
  const skewed = (node) => (node < heavy ? 0.9 / heavy : 0.1 / (nodes - heavy));
  return Array.from({ length: nodes }, (_, node) => (shape === 'even' ? 1 / nodes : skewed(node)));
}

/** Max-min fairness: nobody gets more than they want, and those who want more get the same. */
export function fairShares(demands, supply) {
  let level = supply / demands.length;
  let left = supply;
  for (const [index, demand] of demands.toSorted((a, b) => a - b).entries()) {
    level = left / (demands.length - index);
    if (demand > level) break;
    left -= demand;
  }
  return demands.map((demand) => Math.min(demand, level));
}

/** The most by which any run of bins holds more than `perBin` for each of them. */
export function worstExcess(bins, perBin) {
  let worst = 0;
  let run = 0;
  for (const tokens of bins) {
    run = Math.max(0, run) + tokens - perBin;
    worst = Math.max(worst, run);
  }
  return worst;
}
