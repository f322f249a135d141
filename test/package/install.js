// Installs the package as a stranger would, from a tarball and from git, and uses it there. It needs the npm registry.
// Usage: npm run test:install

import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { send } from '../support/http.js';
import { freePort, until } from '../support/servers.js';
import { promisedBy, snippetsOf } from './snippets.js';

const root = fileURLToPath(new URL('../..', import.meta.url));
const folder = mkdtempSync(join(tmpdir(), 'tokenwell-'));
process.on('exit', () => rmSync(folder, { recursive: true }));
const env = { ...process.env, FORCE_COLOR: '0', NO_COLOR: undefined };
const run = (cwd, command, ...args) => execFileSync(command, args, { cwd, env, encoding: 'utf8' });

async function useDaemon(app) {
  const port = await freePort();
  const flags = `daemon --rate 1 --per 1h --burst 1 --port ${port}`.split(' ');
  const daemon = spawn(join(app, 'node_modules/.bin/tokenwell'), flags, {
    env: { PATH: env.PATH },
    stdio: ['ignore', 'ignore', 'inherit'],
  });
  const take = async () => JSON.parse((await send(port, { method: 'POST', path: '/v1/take', body: '{}' })).body);
  try {
    assert.deepEqual([(await until(take)).allowed, (await take()).allowed], [true, false]);
  } finally {
    daemon.kill();
  }
  assert.deepEqual(await once(daemon, 'exit'), [0, null]);
}

run(root, 'npm', 'pack', '--silent', '--pack-destination', folder);
const tarball = join(folder, readdirSync(folder)[0]);
execFileSync('npx', ['--no', '--', 'publint', '--strict', tarball], { cwd: root, stdio: 'inherit' });
// That profile leaves out the resolution of TypeScript 4, and its warning that `require` cannot load ES modules.
execFileSync('npx', ['--no', '--', 'attw', '--profile', 'esm-only', '--format', 'table-flipped', tarball], {
  cwd: root,
  stdio: 'inherit',
});

for (const [name, source] of Object.entries({ tarball, git: `git+${pathToFileURL(root)}` })) {
  const app = join(folder, name);
  mkdirSync(app);
  writeFileSync(join(app, 'package.json'), '{}');
  run(app, 'npm', 'install', '--no-audit', '--no-fund', source);
  for (const [code] of ['README.md', 'docs/threads.md'].map(snippetsOf)) {
    writeFileSync(join(app, 'example.mjs'), code);
    assert.equal(run(app, process.execPath, 'example.mjs'), promisedBy(code));
  }
  assert.equal(run(app, process.execPath, '-p', "typeof require('tokenwell').createLimiter"), 'function\n');
  await useDaemon(app);
  console.log(`Installed from ${name}: the examples, require and the daemon work.`);
}
