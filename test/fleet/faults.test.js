// Each fault strikes 3 processes of 2 threads that offer twice the quota on one key.

import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { worstExcess } from '../../bench/fleet/traffic.js';
import { sum } from '../support/limiters.js';
import { FaultyProxy } from '../support/proxy.js';
import { HOST, startCluster, startRedis, startSentinel, until } from '../support/servers.js';
import { forTest } from './support/fleets.js';
import { Load } from './support/load.js';

const PER_MS = 5;
const QUOTA = { name: 'api', rate: 1000 * PER_MS, burst: 1000 };
/** The default lease for this limit, and the default timeout. */
const SLACK_MS = 100;
const BUCKET = 'tokenwell:v1:api:tb:hot';
const FAULT_MS = 1000;
const RECOVERY_MS = 5000;

async function alone() {
  const server = await forTest(startRedis());
  return { server, redis: server.url };
}

async function proxied() {
  const proxy = await forTest(FaultyProxy.start((await alone()).server));
  return { proxy, redis: proxy.url };
}

async function watched() {
  const group = await forTest(startSentinel());
  return { ...group, redis: group.options };
}

const sharded = (replicated) => async () => {
  const group = await forTest(startCluster({ replicated }));
  return { ...group, shard: await group.shardOf(BUCKET), redis: { startupNodes: group.startupNodes } };
};

async function during(begin, end) {
  await begin();
  await sleep(FAULT_MS);
  await end();
}

async function repeat(times, act) {
  for (let time = 0; time < times; time++) await sleep(FAULT_MS / times).then(() => act(time));
}

const setFor = (target, field, value) => {
  const before = target[field];
  const set = (to) => () => Object.assign(target, { [field]: to });
  return during(set(value), set(before));
};

async function breakConnections(proxy, act) {
  await repeat(20, act);
  expect(proxy.connections).toBeGreaterThan(15);
}

const isPrimary = async (server) => (await server.call('role'))[0] === 'master';

// `outage` says whether decisions must, may or must not be made without Redis. `bursts` is how many it may add.
const FAULTS = {
  'replies delayed past the timeout': {
    setUp: proxied,
    outage: 'must',
    strike: ({ proxy }) => setFor(proxy, 'delayMs', 300),
  },
  'some replies late': {
    setUp: proxied,
    outage: 'may',
    strike: ({ proxy }) => repeat(20, (time) => Object.assign(proxy, { delayMs: time % 4 === 0 ? 150 : 0 })),
  },
  'replies lost': { setUp: proxied, outage: 'must', strike: ({ proxy }) => setFor(proxy, 'swallows', true) },
  'connections dropped': {
    setUp: proxied,
    outage: 'may',
    strike: ({ proxy }) => breakConnections(proxy, () => proxy.dropConnections()),
  },
  'connections dropped in place of a reply': {
    setUp: proxied,
    outage: 'may',
    strike: ({ proxy }) => breakConnections(proxy, () => Object.assign(proxy, { cutsAfter: BUCKET })),
  },
  'Redis frozen': {
    setUp: alone,
    outage: 'must',
    strike: ({ server }) =>
      during(
        () => server.freeze(),
        () => server.thaw(),
      ),
  },
  'a restart with no data': {
    setUp: alone,
    outage: 'must',
    bursts: 1,
    strike: ({ server }) =>
      during(
        () => server.kill(),
        () => server.start(),
      ),
  },
  'SCRIPT FLUSH': {
    setUp: alone,
    outage: 'not',
    strike: ({ server }) => repeat(20, () => server.call('script', 'flush')),
  },
  'Redis out of memory': {
    setUp: alone,
    outage: 'must',
    strike: ({ server }) => during(...[1, 0].map((bytes) => () => server.call('config', 'set', 'maxmemory', bytes))),
  },
  'a Sentinel failover': {
    setUp: watched,
    outage: 'must',
    bursts: 1,
    async strike({ primary, replica }) {
      await primary.kill();
      await until(() => isPrimary(replica));
    },
  },
  'a Cluster failover': {
    setUp: sharded(true),
    outage: 'must',
    bursts: 1,
    async strike({ primaries, replicas, shard }) {
      await primaries[shard].kill();
      await until(() => isPrimary(replicas[shard]));
    },
  },
  'a slot migrating': {
    setUp: sharded(false),
    outage: 'not',
    async strike({ primaries, shard, slotOf }) {
      const [from, to, other] = [0, 1, 2].map((step) => primaries[(shard + step) % 3]);
      const slot = await slotOf(BUCKET);
      await to.call('cluster', 'setslot', slot, 'importing', from.id);
      await from.call('cluster', 'setslot', slot, 'migrating', to.id);
      await sleep(FAULT_MS / 2);
      expect(await from.call('migrate', HOST, to.port, BUCKET, 0, 5000)).toBe('OK');
      await sleep(FAULT_MS / 2);
      for (const server of [to, from, other]) await server.call('cluster', 'setslot', slot, 'node', to.id);
    },
  },
  'a node killed': { setUp: alone, outage: 'not', strike: (_, load) => load.kill(0) },
  'nodes paused for longer than their leases': {
    setUp: alone,
    outage: 'not',
    pauses: true,
    // The bucket fills meanwhile, so any stock or reply that outlived the pause would come on top of a whole burst.
    strike: (_, load) =>
      during(...['SIGSTOP', 'SIGCONT'].map((signal) => () => load.nodes.map((node) => node.kill(signal)))),
  },
};

test.each(Object.entries(FAULTS))('%s', async (_, { setUp, strike, outage, bursts = 0, pauses }) => {
  const world = await setUp();
  const load = await forTest(Load.start({ redis: world.redis, quota: QUOTA, load: 2 }));
  await sleep(700);
  const struckMs = load.now();
  await strike(world, load);
  const healedMs = load.now();
  // Until a second has passed with no degraded decision.
  const lastDegradedMs = async () => (await load.snapshot()).all.degraded.findLastIndex((count) => count > 0);
  do await sleep(1500);
  while (load.now() < healedMs + RECOVERY_MS + 1000 && load.now() - (await lastDegradedMs()) < 1300);
  const { all } = await load.snapshot();

  // Before the fault, six threads that start cold on few cores can keep Redis from its processor for a whole timeout.
  const degradedMs = all.degraded.flatMap((count, ms) => (count > 0 && ms >= struckMs ? [ms] : []));
  const outageMs = degradedMs.length === 0 ? 0 : degradedMs.at(-1) - degradedMs[0] + 1;
  expect(worstExcess(all.exact, PER_MS)).toBeLessThanOrEqual((1 + bursts) * QUOTA.burst + PER_MS * SLACK_MS);
  expect(sum(all.exact)).toBeLessThanOrEqual((1 + bursts) * QUOTA.burst + PER_MS * all.exact.length);
  // A decision by a share is recorded up to a timeout after its tokens were counted.
  expect(worstExcess(all.shared, PER_MS)).toBeLessThanOrEqual(QUOTA.burst + PER_MS * SLACK_MS);
  if (outage === 'not') expect(degradedMs).toEqual([]);
  if (outage === 'must') expect(sum(all.shared)).toBeGreaterThan(0.7 * PER_MS * outageMs);
  expect(degradedMs.filter((ms) => ms > healedMs + RECOVERY_MS)).toEqual([]);
  expect(sum(all.exact.slice(-1000))).toBeGreaterThan(0.9 * QUOTA.rate);
  // No call waited out the fault.
  if (!pauses) expect(Math.max(...all.waitMs)).toBeLessThan(FAULT_MS / 2);
});
