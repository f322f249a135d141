// The built command, run as users run it.

import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { Agent } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import { stringify } from 'yaml';
import { send, together } from '../support/http.js';
import { until } from '../support/servers.js';

export const MAIN = fileURLToPath(new URL('../../dist/package/cli.js', import.meta.url));
export const DEPLOY = fileURLToPath(new URL('../../docs/deploy', import.meta.url));
export const TOKEN = 'sixteen-or-more-characters';

/** It never refills within a test. */
export const slow = (burst, more) => ({ rate: 1, per: '1y', burst, ...more });

export function newFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'tokenwell-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** As an editor does, by a rename. */
export function save(path, config) {
  writeFileSync(`${path}~`, typeof config === 'string' || Buffer.isBuffer(config) ? config : stringify(config));
  renameSync(`${path}~`, path);
  return path;
}

export const newFile = (config, name = 'tokenwell.yaml') => save(join(newFolder(), name), config);

/** None of the developer's own settings reach the command. */
const optionsFor = (env, cwd = newFolder()) => ({ cwd, env: { PATH: process.env.PATH, ...env } });

export function command(args, { env, cwd } = {}) {
  return new Promise((resolve) =>
    execFile(
      process.execPath,
      [MAIN, ...args.map(String)],
      { ...optionsFor(env, cwd), timeout: 60_000 },
      (error, stdout, stderr) => resolve({ code: error ? error.code : 0, stdout, stderr }),
    ),
  );
}

export async function startDaemon(args, { env } = {}) {
  const place = args.includes('--socket') || args.includes('--port') ? [] : ['--port', 0];
  const child = spawn(process.execPath, [MAIN, 'daemon', ...args, ...place].map(String), optionsFor(env));
  const closed = once(child, 'close');
  onTestFinished(() => child.kill('SIGKILL'));
  const daemon = { child, logs: [], stderr: '' };
  createInterface(child.stdout).on('line', (line) => daemon.logs.push(JSON.parse(line)));
  child.stderr.on('data', (data) => {
    daemon.stderr += data;
  });
  const logged = (msg) => daemon.logs.filter((line) => line.msg.includes(msg));
  const heard = (msg, count = 1) => until(() => logged(msg)[count - 1]);
  await until(() => child.exitCode !== null || logged('listening')[0]);
  if (child.exitCode !== null) throw new Error(await closed.then(() => daemon.stderr));
  const { url, socket, threads } = await heard('listening');
  const where = url ? Number(new URL(url).port) : socket;
  const post = async (path, body, options) => {
    const given = typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body);
    const response = await send(where, { method: 'POST', path, body: given, ...options });
    return { ...response, json: JSON.parse(response.body) };
  };
  return Object.assign(daemon, {
    url,
    where,
    threads,
    logged,
    heard,
    post,
    get: (path, headers) => send(where, { path, headers }),
    take: async (limit, key, cost) => (await post('/v1/take', { limit, key, cost })).json,
    async stop(signal = 'SIGTERM') {
      child.kill(signal);
      return (await closed)[0];
    },
  });
}

/** Clients on kept connections, each of which asks again at once. One ends only when a new connection is refused. */
export function load(daemon, body, clients = 8) {
  const tally = { decisions: [], faults: [] };
  let isRunning = true;
  const done = together(clients, async () => {
    const agent = new Agent({ keepAlive: true });
    while (isRunning) {
      const response = await daemon.post('/v1/take', body, { agent }).catch((error) => error);
      if (response.code === 'ECONNREFUSED' || response.code === 'ENOENT') break;
      if (response.status === 200) tally.decisions.push(response.json);
      else tally.faults.push(response.code ?? response.body);
    }
    agent.destroy();
  });
  const stop = async () => {
    isRunning = false;
    await done;
    return tally;
  };
  onTestFinished(stop);
  /** Resolves after so many more answers. */
  const more = (count = 200, from = tally.decisions.length) => until(() => tally.decisions.length >= from + count);
  return { tally, more, stop };
}
