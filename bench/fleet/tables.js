// Prints the simulation's table as Markdown, and progress on stderr. Usage: npm run simulate

import { printTable } from '../markdown.js';
import { simulate, simulateColdBurst } from './simulation.js';

const FLEETS = [
  [3, 1e4],
  [20, 1e5],
  [200, 1e6],
];
const TRIPS_MS = [0.5, 2, 20];

const percent = (share) => `${Number((100 * share).toFixed(share < 0.01 ? 2 : 1))}%`;

async function runAll(fleet, loads, shapes, rest) {
  const results = [];
  for (const burstS of [0.1, 1])
    for (const load of loads)
      for (const shape of shapes) results.push(await simulate({ ...fleet, burstS, load, shape, ...rest }));
  const column = (field) => results.map((result) => result[field]);
  return { least: (field) => Math.min(...column(field)), most: (field) => Math.max(...column(field)) };
}

const lines = [];
for (const [nodes, requests] of FLEETS) {
  for (const tripMs of TRIPS_MS) {
    console.error(`${nodes} nodes, ${tripMs} ms`);
    const fleet = { seed: 1, nodes, requests, tripMs };
    const over = await runAll(fleet, [2, 10], ['even', '90/10'], { measureMs: 4000 });
    const under = await runAll(fleet, [0.8], ['even', '90/10']);
    const hopping = await runAll(fleet, [2], ['90/10'], { hopMs: 100 });
    const cold = [];
    for (const overMs of [5, 20, 100]) cold.push(await simulateColdBurst({ ...fleet, overMs }));
    lines.push([
      nodes,
      requests.toLocaleString('en'),
      tripMs,
      ...[over.most('peak'), over.least('used')].map(percent),
      `${over.least('meanShare').toFixed(2)}, ${over.least('worstShare').toFixed(2)}`,
      ...[under.most('refused'), under.most('waited')].map(percent),
      Math.max(over.most('callsPer1000'), under.most('callsPer1000')).toFixed(0),
      ...[hopping.least('used'), Math.min(...cold)].map(percent),
    ]);
  }
}
printTable(
  ['Nodes', 'Rate', 'Trip, ms', 'Peak', 'Used', 'Fairness', 'Refused', 'Waited', 'Calls', 'Hopping', 'Cold'],
  lines,
);
