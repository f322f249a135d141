// From saved runs to tables. A run is `{ about, jobs }`, where `jobs[job][contender]` holds the medians of its rounds.

import { JOBS, peersOf } from './jobs.js';
import { table } from './markdown.js';
import { targets } from './targets.js';

const rounded = (value) => (Number.isFinite(value) ? value.toLocaleString('en', { maximumSignificantDigits: 3 }) : '');
const costOf = (result) => result?.meanNs ?? result?.us ?? result?.amount ?? result?.p99;

export function rowsOf({ jobs }, isWanted) {
  return Object.entries(JOBS)
    .filter(([, job]) => isWanted(job))
    .flatMap(([job, { contenders }]) => contenders.map((contender) => ({ job, contender, ...jobs[job]?.[contender] })))
    .filter(({ job, contender }) => jobs[job]?.[contender]);
}

/** The best peer's cost over this row's, or NaN if it has none. */
function leadOf(run, { job, contender }) {
  const costs = peersOf(job, contender).map((peer) => costOf(run?.jobs[job]?.[peer]));
  return Math.min(...costs) / costOf(run?.jobs[job]?.[contender]);
}

const verdictsOf = ({ jobs }) =>
  targets((job, contenders, field = 'meanNs') => Math.min(...contenders.map((name) => jobs[job]?.[name]?.[field])));

/** Each table, by name. `other` is a run on another Node, which adds a column to some. */
export function tablesOf(run, other) {
  const node = other && `Node ${other.about.node.split('.')[0]}`;
  const fields = (columns, isWanted, { leads = false, also } = {}) => {
    const extra = [
      ...(leads ? [['× best peer', (row) => leadOf(run, row)]] : []),
      ...(other && also ? [[`${columns[also]}, ${node}`, (row) => other.jobs[row.job]?.[row.contender]?.[also]]] : []),
    ];
    const all = [...Object.entries(columns).map(([field, title]) => [title, (row) => row[field]]), ...extra];
    const lines = rowsOf(run, isWanted).map((row, index, rows) => [
      rows[index - 1]?.job === row.job ? '' : row.job + (JOBS[row.job].unit ? `, in ${JOBS[row.job].unit}` : ''),
      row.contender,
      ...all.map(([, read]) => rounded(read(row))),
    ]);
    return table(['Job', 'Contender', ...all.map(([title]) => title)], lines);
  };
  const others = new Map(other && verdictsOf(other).map(([name, value]) => [name, value]));
  const losses = rowsOf(run, () => true).filter((row) => leadOf(run, row) < 1);
  const percentiles = { p50: 'p50', p99: 'p99', p999: 'p99.9' };
  const isTimed = (job) => !(job.unit || job.waiters || job.wrk || job.isOpenLoop || job.scale);
  const minutes = Object.fromEntries([1, 2, 3, 4, 5].map((minute) => [`minute${minute}`, `MB, minute ${minute}`]));
  return {
    targets: table(
      ['Target', 'Goal', 'Measured', 'Met', ...(other ? [node] : [])],
      verdictsOf(run).map(([name, value, sign, goal]) => [
        name,
        `${sign} ${goal.toLocaleString('en')}`,
        rounded(value),
        (sign === '≥' ? value >= goal : value <= goal) ? 'yes' : '**no**',
        ...(other ? [rounded(others.get(name))] : []),
      ]),
    ),
    losses: table(
      ['Job', 'Contender', '× best peer'],
      losses
        .sort((a, b) => leadOf(run, a) - leadOf(run, b))
        .map((row) => [row.job, row.contender, rounded(leadOf(run, row))]),
    ),
    latency: fields(
      { ...percentiles, lagP50: 'p50 from due', lagP99: 'p99 from due', lagP999: 'p99.9 from due' },
      (job) => job.isOpenLoop,
      { also: 'lagP99' },
    ),
    scale: fields(
      {
        meanNs: 'Mean ns',
        p99: 'p99',
        longestPauseMs: 'Longest pause, ms',
        pausedMs: 'All pauses, ms',
        megabytes: 'MB',
      },
      (job) => job.scale,
      { leads: true },
    ),
    times: fields({ meanNs: 'Mean ns', ...percentiles, bytes: 'Bytes' }, (job) => isTimed(job) && !job.fleet, {
      leads: true,
      also: 'meanNs',
    }),
    fleet: fields({ meanNs: 'Mean ns', ...percentiles }, (job) => isTimed(job) && job.fleet, {
      leads: true,
      also: 'meanNs',
    }),
    served: fields({ perSecond: 'A second', us: 'µs each' }, (job) => job.wrk && !job.soakSeconds, {
      leads: true,
      also: 'perSecond',
    }),
    soak: fields({ keys: 'Keys', ...minutes }, (job) => job.soakSeconds),
    queues: fields(
      { error: 'Rate off by, %', queueUs: 'µs to queue', serveUs: 'µs to serve', bytes: 'Bytes' },
      (job) => job.waiters,
    ),
    amounts: fields({ amount: 'Amount' }, (job) => job.unit, { leads: true, also: 'amount' }),
  };
}

export function describe({ about: { node, cores, processor, rounds } }) {
  return `Node ${node}, ${cores} cores of ${processor}, median of ${rounds}.`;
}
