// Real Redis or Valkey servers, on loopback.

import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Redis } from 'ioredis';
import { HOST } from './http.js';

export { HOST };

const runs = (command) => spawnSync(command, ['--version']).status === 0;

function findServer() {
  const found = process.env.REDIS_SERVER_BIN || ['redis-server', 'valkey-server'].find(runs);
  if (found) return found;
  const folder = fileURLToPath(new URL('../../.servers/valkey', import.meta.url));
  const installed = join(folder, 'bin/valkey-server');
  if (existsSync(installed)) return installed;
  if (!runs('micromamba')) {
    throw new Error(
      'These tests need redis-server or valkey-server. Run `apt-get install redis-server` or `brew install redis`, ' +
        'or set REDIS_SERVER_BIN',
    );
  }
  execFileSync('micromamba', ['create', '-y', '-q', '-p', folder, '-c', 'conda-forge', 'valkey-server']);
  return installed;
}

const binary = findServer();
const running = new Set();
process.on('exit', () => {
  for (const server of running) server.child.kill('SIGKILL');
});

/** Resolves with the first truthy result. Rejects with the last error if there is none in time. */
export async function until(check, timeoutMs = 20_000) {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    let problem = new Error(`Not within ${timeoutMs} ms: ${check}`);
    try {
      const result = await check();
      if (result) return result;
    } catch (error) {
      problem = error;
    }
    if (performance.now() > deadline) throw problem;
    await sleep(10);
  }
}

// Below the range that the system hands to outgoing connections, one of which could take a stopped server's port.
let nextPort = 10_000 + (process.pid % 200) * 100;

export async function freePort() {
  for (;;) {
    const port = nextPort++;
    const listener = createServer().listen(port, HOST);
    try {
      await once(listener, 'listening');
      await once(listener.close(), 'close');
      return port;
    } catch (error) {
      if (error.code !== 'EADDRINUSE') throw error;
    }
  }
}

export class Server {
  folder = mkdtempSync(join(tmpdir(), 'tokenwell-redis-'));

  /** `client` holds the options that a client needs beyond the address. */
  constructor(port, { config = [], client = {}, sentinel = false } = {}) {
    Object.assign(this, { port, config, sentinel, url: `redis://${HOST}:${port}` });
    this.options = { host: HOST, port, ...client };
  }

  async start() {
    const file = join(this.folder, 'redis.conf');
    const storage = this.sentinel ? [] : ['save ""', 'appendonly no', 'repl-diskless-sync-delay 0'];
    const lines = [`port ${this.port}`, `bind ${HOST}`, `dir "${this.folder}"`, ...storage, ...this.config];
    writeFileSync(file, lines.join('\n'));
    this.child = spawn(binary, [file, ...(this.sentinel ? ['--sentinel'] : [])], { stdio: 'ignore' });
    running.add(this);
    await until(() => this.call('ping'));
    return this;
  }

  /** One command, on a connection of its own. */
  async call(...command) {
    return this.with((client) => client.call(...command));
  }

  async with(use) {
    const client = new Redis({ ...this.options, retryStrategy: null, enableReadyCheck: false }).on('error', () => {});
    try {
      return await use(client);
    } finally {
      if (client.status !== 'end') client.disconnect();
    }
  }

  /** How many scripts it has been asked to run. */
  async scriptCalls() {
    const stats = await this.call('info', 'commandstats');
    return [...stats.matchAll(/cmdstat_eval(?:sha)?:calls=(\d+)/g)].reduce((sum, [, calls]) => sum + Number(calls), 0);
  }

  freeze() {
    this.child.kill('SIGSTOP');
  }

  thaw() {
    this.child.kill('SIGCONT');
  }

  async kill() {
    if (!running.delete(this)) return;
    this.child.kill('SIGKILL');
    await once(this.child, 'exit');
  }

  async stop() {
    await this.kill();
    rmSync(this.folder, { recursive: true, force: true });
  }
}

export async function startRedis(options) {
  return new Server(await freePort(), options).start();
}

async function startMany(count, start) {
  const servers = [];
  while (servers.length < count) servers.push(await start());
  return servers;
}

const stopAll = (servers) => () => Promise.all(servers.map((server) => server.stop()));
const isInSync = async (replica) => (await replica.call('info', 'replication')).includes('master_link_status:up');

/** A primary, its replica and a Sentinel. */
export async function startSentinel() {
  const primary = await startRedis();
  const replica = await startRedis({ config: [`replicaof ${HOST} ${primary.port}`] });
  await until(() => isInSync(replica));
  const config = [`monitor main ${HOST} ${primary.port} 1`, 'down-after-milliseconds main 500'];
  const sentinel = await startRedis({ sentinel: true, config: config.map((line) => `sentinel ${line}`) });
  await until(async () => (await sentinel.call('sentinel', 'replicas', 'main')).flat().includes('ok'));
  const options = { sentinels: [{ host: HOST, port: sentinel.port }], name: 'main' };
  return { primary, replica, sentinel, options, stop: stopAll([sentinel, replica, primary]) };
}

const SLOTS = 16_384;

/** Three shards, each with a replica if asked. */
export async function startCluster({ replicated = false } = {}) {
  const start = async () => {
    const busPort = await freePort();
    const config = ['cluster-enabled yes', 'cluster-node-timeout 1000', `cluster-port ${busPort}`];
    const server = await startRedis({ config: [...config, 'cluster-replica-validity-factor 0'] });
    return Object.assign(server, { busPort, id: await server.call('cluster', 'myid') });
  };
  const primaries = await startMany(3, start);
  const replicas = await startMany(replicated ? 3 : 0, start);
  const all = [...primaries, ...replicas];
  for (const [index, server] of primaries.entries()) {
    const bounds = [index, index + 1].map((edge) => Math.floor((edge * SLOTS) / 3));
    await server.call('cluster', 'addslotsrange', bounds[0], bounds[1] - 1);
    await server.call('cluster', 'set-config-epoch', index + 1);
  }
  for (const [index, server] of all.entries()) {
    for (const other of all.slice(0, index)) await server.call('cluster', 'meet', HOST, other.port, other.busPort);
  }
  for (const [index, replica] of replicas.entries())
    await until(() => replica.call('cluster', 'replicate', primaries[index].id));
  for (const replica of replicas) await until(() => isInSync(replica));
  for (const server of all) {
    await until(async () => (await server.call('cluster', 'info')).includes('cluster_state:ok'));
    await until(async () => (await server.call('cluster', 'nodes')).split('slave').length === replicas.length + 1);
  }
  const slotOf = (key) => primaries[0].call('cluster', 'keyslot', key);
  const shardOf = async (key) => Math.floor((3 * (await slotOf(key)) + 2) / SLOTS);
  const startupNodes = primaries.map(({ port }) => ({ host: HOST, port }));
  return { primaries, replicas, startupNodes, slotOf, shardOf, stop: stopAll(all) };
}

/** A server that takes only TLS, with a certificate made for it. */
export async function startTls(config, client) {
  const server = new Server(await freePort());
  const [key, cert] = ['key.pem', 'cert.pem'].map((name) => join(server.folder, name));
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=test'.split(' ');
  execFileSync('openssl', [...request, '-addext', `subjectAltName=IP:${HOST}`, '-keyout', key, '-out', cert], {
    stdio: 'ignore',
  });
  const files = [`tls-cert-file "${cert}"`, `tls-key-file "${key}"`];
  server.config = ['port 0', `tls-port ${server.port}`, ...files, 'tls-auth-clients no', ...config];
  Object.assign(server.options, client, { tls: { ca: readFileSync(cert, 'utf8') } });
  return Object.assign(await server.start(), { certificate: cert });
}
