// Profiles one row of the benchmark. Usage: npm run profile -- flame|doctor|cpu|deopt JOB [CONTENDER]

import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

const path = (name) => fileURLToPath(new URL(name, import.meta.url));
const [tool, job, contender = 'allow'] = process.argv.slice(2);
const row = ['--expose-gc', path('../one.js'), job, contender];
const options = {
  cwd: path('output'),
  stdio: 'inherit',
  env: { ...process.env, NO_INSIGHT: '1', NO_UPDATE_NOTIFIER: '1' },
};

// clinic brings hundreds of packages, so it is installed here and only when asked for.
function clinic() {
  const command = path('node_modules/.bin/clinic');
  if (!existsSync(command)) execFileSync('npm', ['install', '--no-package-lock'], { ...options, cwd: path('.') });
  execFileSync(command, [tool, '--open=false', '--', process.execPath, ...row], options);
}

const node = (flag) => () => execFileSync(process.execPath, [flag, ...row], options);
const TOOLS = { flame: clinic, doctor: clinic, cpu: node('--cpu-prof'), deopt: node('--trace-deopt') };

if (!Object.hasOwn(TOOLS, tool) || job === undefined)
  throw new Error('Usage: npm run profile -- flame|doctor|cpu|deopt JOB [CONTENDER]');
mkdirSync(options.cwd, { recursive: true });
TOOLS[tool]();
