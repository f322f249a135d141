// Prints how the controllers settle when a backend's capacity halves and returns, and draws docs/adaptive.svg.

import { settling, simulate } from './adaptive/simulation.js';
import { writeChart } from './chart.js';
import { printTable } from './markdown.js';

const MINUTE = 60_000;

const PID = [
  { capacity: 10, latencyMs: 1000, phaseMs: 30 * MINUTE },
  { capacity: 10, latencyMs: 5000, phaseMs: 60 * MINUTE },
  { capacity: 1000, latencyMs: 5, phaseMs: MINUTE },
  { capacity: 1000, latencyMs: 50, phaseMs: MINUTE },
  { capacity: 10_000, latencyMs: 100, phaseMs: MINUTE, isDrawn: true },
  { capacity: 100_000, latencyMs: 5, phaseMs: MINUTE / 4 },
  { capacity: 100_000, latencyMs: 5000, phaseMs: 60 * MINUTE, cost: 1000 },
  { capacity: 1000, latencyMs: 50, phaseMs: 3 * MINUTE, nodes: 10 },
];
const ERROR_RULE = [
  { capacity: 10, phaseMs: 60 * MINUTE },
  { capacity: 100, phaseMs: 60 * MINUTE },
  { capacity: 1000, phaseMs: 60 * MINUTE, isDrawn: true },
  { capacity: 1000, phaseMs: 60 * MINUTE, nodes: 10 },
];

const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;
const time = (ms) => (ms < 2 * MINUTE ? `${Math.round(ms / 1000)} s` : `${Math.round(ms / MINUTE)} min`);

function describe({ capacity, latencyMs, nodes }) {
  const parts = [`${capacity.toLocaleString('en')}/s`, latencyMs && `${latencyMs} ms`, nodes && `${nodes} nodes`];
  return parts.filter(Boolean).join(', ');
}

/** Prints a row for each scenario, and returns the one to draw. */
function run(scenarios, outcome, showOutcome) {
  const runs = scenarios.map((scenario) => ({ ...scenario, points: simulate(scenario) }));
  printTable(
    ['Backend', 'Settles in', 'Rate ÷ capacity', outcome, 'Overshoot', 'Ripple', 'Reversals'],
    runs.map((each) => {
      const changes = settling(each.points).slice(1);
      const columns = [
        (phase) => time(phase.settleMs),
        (phase) => phase.load.toFixed(2),
        (phase) => showOutcome(phase, each),
        (phase) => percent(phase.overshoot),
        (phase) => percent(phase.ripple, 1),
        (phase) => phase.reversals,
      ];
      return [describe(each), ...columns.map((column) => changes.map(column).join(', '))];
    }),
  );
  return runs.find(({ isDrawn }) => isDrawn);
}

const COLOURS = { capacity: '#999', rate: '#1f77b4', outcome: '#e6550d', 'target or threshold': '#333' };

function panel({ points }, title, height, seriesOf) {
  const values = points.flatMap((point) =>
    Object.entries(seriesOf(point)).map(([series, value]) => ({ minutes: point.atMs / MINUTE, series, value })),
  );
  const scale = { domain: Object.keys(COLOURS), range: Object.values(COLOURS) };
  return {
    width: 360,
    height,
    data: { values },
    mark: { type: 'line', strokeWidth: 1.5 },
    encoding: {
      x: { field: 'minutes', type: 'quantitative', axis: { tickCount: 6 } },
      y: { field: 'value', type: 'quantitative', title, axis: { minExtent: 40 } },
      color: { field: 'series', scale, legend: { title: null, orient: 'bottom' } },
    },
  };
}

function column(title, drawn, outcomeTitle, outcomeOf, aim) {
  return {
    title: { text: `${title}: ${describe(drawn)}`, anchor: 'middle' },
    vconcat: [
      panel(drawn, 'requests a second', 170, ({ capacity, rate }) => ({ capacity, rate })),
      panel(drawn, outcomeTitle, 110, (point) => ({ outcome: outcomeOf(point), 'target or threshold': aim })),
    ],
  };
}

console.log('Each cell: after the capacity halves, and after it returns.');
const pid = run(PID, 'Latency ÷ target', (phase, { latencyMs }) => (phase.latencyMs / latencyMs).toFixed(2));
const rule = run(ERROR_RULE, 'Errors', (phase) => percent(phase.errorRatio, 1));
await writeChart(new URL('../docs/adaptive.svg', import.meta.url), {
  hconcat: [
    column('Latency controller', pid, 'mean latency, ms', (point) => point.latencyMs, pid.latencyMs),
    column('Error controller', rule, 'errors, %', (point) => 100 * point.errorRatio, 5),
  ],
});
