// Rewrites the figures in docs/benchmarks.md, and draws its charts. Usage: node bench/page.js RUN.json [OTHER_NODE.json]

import { readFileSync, writeFileSync } from 'node:fs';
import { writeChart } from './chart.js';
import { JOBS } from './jobs.js';
import { describe, rowsOf, tablesOf } from './report.js';

const inDocs = (name) => new URL(`../docs/${name}`, import.meta.url);
const [run, other] = process.argv.slice(2).map((path) => JSON.parse(readFileSync(path)));

const about = [describe(run), ...(other ? [`Where a column says so: ${describe(other)}`] : [])];
const parts = { about: about.join('\n'), ...tablesOf(run, other) };
const page = readFileSync(inDocs('benchmarks.md'), 'utf8');
writeFileSync(
  inDocs('benchmarks.md'),
  page.replace(/<!-- (\w+) -->.*?<!-- end -->/gs, (_, name) => `<!-- ${name} -->\n\n${parts[name]}\n\n<!-- end -->`),
);

const lines = (x, title) => ({
  width: 230,
  height: 200,
  mark: { type: 'line', point: true },
  encoding: {
    x,
    y: { field: 'value', type: 'quantitative', title, scale: { type: 'log' }, axis: { format: ',~r', tickCount: 5 } },
    color: { field: 'contender', title: null, sort: null, legend: { orient: 'bottom', labelLimit: 300 } },
  },
});
const panels = (column, spec) => ({
  facet: { column: { field: column, title: null, sort: null, header: { labelFontSize: 12 } } },
  spec,
});
const category = (field, title) => ({ field, type: 'ordinal', title, sort: null, axis: { labelAngle: 0 } });

const PERCENTILES = { lagP50: 'p50', lagP99: 'p99', lagP999: 'p99.9' };
await writeChart(inDocs('latency.svg'), {
  data: {
    values: rowsOf(run, (job) => job.isOpenLoop && job.isCharted).flatMap((row) =>
      Object.entries(PERCENTILES).map(([field, percentile]) => ({
        job: row.job.replace('fleet, ', ''),
        contender: row.contender,
        percentile,
        value: row[field] / 1000,
      })),
    ),
  },
  ...panels('job', lines(category('percentile', null), 'µs from when a call was due')),
});

const MEASURES = {
  meanNs: 'Mean decision, ns',
  longestPauseMs: 'Longest collector pause, ms',
  megabytes: 'Memory, MB',
};
await writeChart(inDocs('scale.svg'), {
  data: {
    values: Object.entries(MEASURES).flatMap(([field, measure]) =>
      rowsOf(run, (job) => job.scale).map((row) => ({
        measure,
        contender: row.contender,
        keys: JOBS[row.job].keys.toLocaleString('en'),
        // A log scale has no zero.
        value: Math.max(row[field], 0.1),
      })),
    ),
  },
  ...panels('measure', lines(category('keys', 'Keys'), null)),
  resolve: { scale: { y: 'independent' } },
});
