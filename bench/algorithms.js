// Draws docs/algorithms.svg, and prints its figures: what each algorithm admits from the same traffic.

import { fileURLToPath } from 'node:url';
import { createLimiter, manualClock } from 'tokenwell';
import { writeChart } from './chart.js';
import { printTable } from './markdown.js';

const LIMIT = 100;
const BAR_MS = 100;
const END_MS = 10_000;
const BUCKET = { rate: LIMIT, burst: LIMIT };

const SHAPES = {
  'token-bucket': BUCKET,
  'leaky-bucket': BUCKET,
  'fixed-window': { limit: LIMIT },
  'sliding-window': { limit: LIMIT },
  'sliding-log': { limit: LIMIT },
};

/** From, until, and calls a second: a trickle, a spike across the start of a window, and a long overload. */
const TRAFFIC = [
  [0, END_MS, 20],
  [1700, 2300, 500],
  [5500, 8500, 250],
];

const arrivals = TRAFFIC.flatMap(([fromMs, untilMs, rate]) =>
  Array.from({ length: ((untilMs - fromMs) * rate) / 1000 }, (_, i) => fromMs + (i * 1000) / rate),
).sort((a, b) => a - b);

/** When each admitted call goes ahead. Only the leaky bucket's callers wait. */
function admissions(algorithm) {
  const clock = manualClock();
  const limiter = createLimiter({ algorithm, ...SHAPES[algorithm], clock });
  return arrivals.flatMap((ms) => {
    clock.advance(ms - clock.now());
    if (algorithm !== 'leaky-bucket') return limiter.allow() ? [ms] : [];
    const { delayMs } = limiter.reserve();
    return delayMs === Infinity ? [] : [ms + delayMs];
  });
}

const countWithin = (times, fromMs, lengthMs) => times.filter((ms) => ms >= fromMs && ms < fromMs + lengthMs).length;
const mostWithin = (times, lengthMs) => Math.max(...times.map((fromMs) => countWithin(times, fromMs, lengthMs)));

const results = Object.keys(SHAPES).map((algorithm) => [algorithm, admissions(algorithm)]);
const bars = results.flatMap(([algorithm, times]) =>
  Array.from({ length: END_MS / BAR_MS }, (_, i) => ({
    algorithm,
    from: (i * BAR_MS) / 1000,
    offered: countWithin(arrivals, i * BAR_MS, BAR_MS),
    admitted: countWithin(times, i * BAR_MS, BAR_MS),
  })),
);

const layer = (field) => ({
  mark: { type: 'area', interpolate: 'step-after' },
  encoding: {
    x: { field: 'from', type: 'quantitative', title: 'Seconds', axis: { values: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10] } },
    y: { field, type: 'quantitative', title: `Per ${BAR_MS} ms` },
    color: { datum: field, scale: { domain: ['offered', 'admitted'], range: ['#d5d9de', '#1f6fb2'] }, title: null },
  },
});

await writeChart(fileURLToPath(new URL('../docs/algorithms.svg', import.meta.url)), {
  data: { values: bars },
  facet: { row: { field: 'algorithm', sort: Object.keys(SHAPES), title: null, header: { labelFontSize: 12 } } },
  spec: { width: 640, height: 90, layer: [layer('offered'), layer('admitted')] },
});

printTable(
  ['Algorithm', `Admitted of ${arrivals.length}`, 'Most in any second', 'Most in any 100 ms'],
  results.map(([algorithm, times]) => [algorithm, times.length, mostWithin(times, 1000), mostWithin(times, 100)]),
);
