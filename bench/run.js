// Prints the results as Markdown, and progress on stderr. Usage: npm run bench -- [--rounds N] [PATTERN]

import { execFileSync } from 'node:child_process';
import { availableParallelism, cpus } from 'node:os';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { JOBS } from './jobs.js';
import { printTable } from './markdown.js';
import { targets } from './targets.js';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: 'string', default: '3' } },
});
const rounds = Number(values.rounds);
if (!Number.isInteger(rounds) || rounds < 1)
  throw new RangeError(`--rounds must be 1 or more, but got ${values.rounds}`);
const pattern = new RegExp(positionals[0] ?? '', 'i');
const rows = Object.entries(JOBS)
  .flatMap(([job, { contenders }]) => contenders.map((contender) => ({ job, contender, runs: [] })))
  .filter(({ job, contender }) => pattern.test(`${job}: ${contender}`));
if (rows.length === 0) throw new Error(`Nothing matches ${pattern}. The jobs are: ${Object.keys(JOBS).join('; ')}`);

const one = fileURLToPath(new URL('one.js', import.meta.url));
const sideBySide = (row) => (JOBS[row.job].wrk ? rows.filter(({ job }) => job === row.job) : [row]);
const groups = rows.map(sideBySide).filter(([first], index) => first === rows[index]);
for (let round = 1; round <= rounds; round++) {
  for (const [index, group] of groups.entries()) {
    const [{ job }] = group;
    const contenders = group.map(({ contender }) => contender);
    console.error(`round ${round}/${rounds}, ${index + 1}/${groups.length}  ${job}: ${contenders.join('; ')}`);
    const result = JSON.parse(execFileSync(process.execPath, ['--expose-gc', one, job, ...contenders]));
    for (const { contender, runs } of group) runs.push(JOBS[job].wrk ? result[contender] : result);
  }
}

const median = (row, field) => row?.runs.map((run) => run[field]).sort((a, b) => a - b)[rounds >> 1];
const rounded = (value) => (value === undefined ? '' : value.toLocaleString('en', { maximumSignificantDigits: 3 }));

const labels = ({ job, contender }, index, all) => [all[index - 1]?.job === job ? '' : job, contender];
const least = (job, contenders, field = 'meanNs') =>
  Math.min(
    ...contenders.map((name) =>
      median(
        rows.find((row) => row.job === job && row.contender === name),
        field,
      ),
    ),
  );

console.log(
  `Node ${process.versions.node}, ${availableParallelism()} cores of ${cpus()[0].model}, median of ${rounds}.`,
);
printTable(
  ['Target', 'Goal', 'Measured', 'Met'],
  targets(least).map(([name, value, sign, goal]) => [
    name,
    `${sign} ${goal}`,
    rounded(value),
    (sign === '≥' ? value >= goal : value <= goal) ? 'yes' : '**no**',
  ]),
);
const printFields = (columns, isWanted) =>
  printTable(
    ['Job', 'Contender', ...Object.values(columns)],
    rows
      .filter(({ job }) => isWanted(JOBS[job]))
      .map((row, ...rest) => [
        ...labels(row, ...rest),
        ...Object.keys(columns).map((field) => rounded(median(row, field))),
      ]),
  );
printFields(
  { meanNs: 'Mean ns', p50: 'p50', p99: 'p99', p999: 'p99.9', bytes: 'Bytes' },
  ({ unit, waiters, wrk }) => !unit && !waiters && !wrk,
);
printFields({ perSecond: 'Requests a second', us: 'µs each' }, ({ wrk }) => wrk);
printFields(
  { error: 'Rate off by, %', queueUs: 'µs to queue', serveUs: 'µs to serve', bytes: 'Bytes' },
  ({ waiters }) => waiters,
);
printTable(
  ['Job', 'Contender', 'Amount'],
  rows
    .filter(({ job }) => JOBS[job].unit)
    .map((row, ...rest) => [...labels(row, ...rest), `${rounded(median(row, 'amount'))} ${JOBS[row.job].unit}`]),
);
