// Prints the results as Markdown, and progress on stderr. Usage: npm run bench -- [--rounds N] [--save FILE] [PATTERN]
// Saving to a file that exists replaces only the jobs that were run.

import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { JOBS } from './jobs.js';
import { describe, tablesOf } from './report.js';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: 'string', default: '3' }, save: { type: 'string' } },
});
const rounds = Number(values.rounds);
if (!Number.isInteger(rounds) || rounds < 1)
  throw new RangeError(`--rounds must be 1 or more, but got ${values.rounds}`);
const pattern = new RegExp(positionals[0] ?? '', 'i');
const rows = Object.entries(JOBS)
  .flatMap(([job, { contenders }]) => contenders.map((contender) => ({ job, contender, runs: [] })))
  .filter(({ job, contender }) => pattern.test(`${job}: ${contender}`));
if (rows.length === 0) throw new Error(`Nothing matches ${pattern}. The jobs are: ${Object.keys(JOBS).join('; ')}`);

const STDIO = ['ignore', 'pipe', 'inherit'];
const one = fileURLToPath(new URL('one.js', import.meta.url));
const sideBySide = (row) => (JOBS[row.job].wrk ? rows.filter(({ job }) => job === row.job) : [row]);
const groups = rows.map(sideBySide).filter(([first], index) => first === rows[index]);
for (let round = 1; round <= rounds; round++) {
  for (const [index, group] of groups.entries()) {
    const [{ job }] = group;
    // Those take their own turns.
    if (JOBS[job].wrk && round > 1) continue;
    const contenders = group.map(({ contender }) => contender);
    console.error(`round ${round}/${rounds}, ${index + 1}/${groups.length}  ${job}: ${contenders.join('; ')}`);
    const { status, stdout } = spawnSync(process.execPath, ['--expose-gc', one, job, ...contenders], { stdio: STDIO });
    // A row that fails has said why. The rest are still worth having.
    if (status !== 0) {
      process.exitCode = 1;
      continue;
    }
    const result = JSON.parse(stdout);
    for (const { contender, runs } of group) runs.push(JOBS[job].wrk ? result[contender] : result);
  }
}

const jobs = {};
for (const { job, contender, runs } of rows.filter((row) => row.runs.length > 0)) {
  const median = (field) => runs.map((run) => run[field]).sort((a, b) => a - b)[runs.length >> 1];
  jobs[job] ??= {};
  jobs[job][contender] = Object.fromEntries(Object.keys(runs[0]).map((field) => [field, median(field)]));
}
const about = { node: process.versions.node, cores: availableParallelism(), processor: cpus()[0].model, rounds };
console.log([describe({ about }), ...Object.values(tablesOf({ about, jobs }))].filter(Boolean).join('\n\n'));
if (values.save) {
  const earlier = existsSync(values.save) ? JSON.parse(readFileSync(values.save)).jobs : {};
  writeFileSync(values.save, JSON.stringify({ about, jobs: { ...earlier, ...jobs } }));
}
