import { Cluster, Redis } from 'ioredis';
import { connect } from 'tokenwell/fleet';
import { afterAll, describe, expect, test } from 'vitest';
import { startCluster, startRedis } from '../support/servers.js';
import { MANY_NODES, ONE_NODE, runCase } from './support/contract.js';
import { newPrefix, runNode, supportFile } from './support/fleets.js';

const [server, shards] = [await startRedis(), await startCluster()];
const client = new Redis({ ...server.options, keyPrefix: 'app:', enableAutoPipelining: true, protocol: 2 });
const clusterClient = new Cluster(shards.startupNodes, { keyPrefix: 'app:' });
afterAll(async () => {
  client.disconnect();
  clusterClient.disconnect();
  await Promise.all([server.stop(), shards.stop()]);
});

const ALL = { ...ONE_NODE, ...MANY_NODES };

describe.each([
  ['memory', { memory: true }, ONE_NODE],
  ['memory, on a thread of its own', { memory: true, thread: true }, ONE_NODE],
  ['a node:cluster primary', { cluster: true }, ONE_NODE],
  ['Redis', { redis: server.url }, ALL],
  ['Redis, on a thread of its own', { redis: server.options, thread: true }, ALL],
  ["the application's client", { redis: client }, ALL],
  ['Redis Cluster', { redis: { startupNodes: shards.startupNodes } }, ALL],
  ["the application's Cluster client", { redis: clusterClient }, ALL],
])('%s', (_, options, cases) => {
  test.each(Object.entries(cases))('%s', async (_, check) => {
    const prefix = newPrefix();
    await runCase(check, () => connect({ ...options, prefix }));
  });
});

test('a node:cluster worker passes every case', async () => {
  expect((await runNode([supportFile('cluster-contract.js')])).split('\n')).toEqual(Object.keys(ALL));
});
