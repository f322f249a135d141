import { readFile } from 'node:fs/promises';
import { Redis } from 'ioredis';
import { connect } from 'tokenwell/fleet';
import { describe, expect, onTestFinished, test } from 'vitest';
import { keysFrom } from '../support/limiters.js';
import { HOST, startCluster, startRedis, startSentinel, startTls, until } from '../support/servers.js';
import { inTurn, passed, rush, slow } from './support/calls.js';
import { forTest, join, runScript } from './support/fleets.js';

const declare = async (options, limit = slow(2)) =>
  (await join(options)).quota({ name: 'api', onOutage: 'deny', ...limit });
const REFUSED = { code: 'TOKENWELL_REDIS_REFUSED' };

describe('credentials', () => {
  const guarded = () => forTest(startRedis({ config: ['requirepass "p@ss/word"'], client: { password: 'p@ss/word' } }));

  test('a password and a database in the URL, with the line break that a secret file leaves', async () => {
    const server = await guarded();
    const quota = await declare({ redis: `redis://:p%40ss%2Fword@${HOST}:${server.port}/3\n` });
    expect(passed(await rush(quota, 3, 'k'))).toBe(2);
    expect(await server.call('info', 'keyspace')).toMatch(/db3:keys=2/);
  });

  test.each([false, true])('a wrong or missing password rejects, and is not shown (thread: %s)', async (thread) => {
    const { port, url } = await guarded();
    for (const redis of [url, `redis://:hunter2@${HOST}:${port}`, { host: HOST, port, password: 'hunter2' }]) {
      const error = await connect({ redis, thread }).catch((thrown) => thrown);
      expect(error).toMatchObject({ ...REFUSED, message: expect.stringMatching(/WRONGPASS|NOAUTH/) });
      expect(JSON.stringify([error, error.stack])).not.toMatch(/hunter2/);
    }
  });

  test("so does the application's client with a wrong password", async () => {
    const client = new Redis({ ...(await guarded()).options, password: 'wrong' }).on('error', () => {});
    onTestFinished(() => client.disconnect());
    await expect(connect({ redis: client })).rejects.toMatchObject(REFUSED);
  });

  test('a database that does not exist rejects', async () => {
    await expect(connect({ redis: `${(await forTest(startRedis())).url}/99` })).rejects.toMatchObject(REFUSED);
  });

  test('a user needs only the rights that the manual lists, and rejects without them', async () => {
    const server = await forTest(startRedis());
    const rights = '+eval +evalsha +time +mget +set +exists +hset +hget +hmget +hgetall +hdel +persist +pexpire +info';
    await server.call('acl', 'setuser', 'app', 'on', '>secret', '~tokenwell:*', ...rights.split(' '));
    const redis = `redis://app:secret@${HOST}:${server.port}`;
    const quota = await declare({ redis });
    await quota.override({ burst: 3 });
    await quota.charge('k', 1);
    expect(passed(await rush(quota, 3, 'k'))).toBe(2);
    await expect(connect({ redis, prefix: 'other' })).rejects.toMatchObject(REFUSED);
    await server.call('acl', 'setuser', 'app', '-time');
    await expect(connect({ redis })).rejects.toMatchObject(REFUSED);
  });

  test('TLS, by options and by URL; a certificate that is not trusted rejects', async () => {
    const server = await forTest(startTls(['requirepass secret'], { password: 'secret' }));
    expect(passed(await rush(await declare({ redis: server.options }), 1, 'k'))).toBe(1);
    const redis = `rediss://:secret@${HOST}:${server.port}`;
    await expect(connect({ redis })).rejects.toMatchObject({
      ...REFUSED,
      message: expect.stringMatching(/certificate/),
    });
    const script = `const quota = (await connect({ redis: '${redis}' })).quota(${JSON.stringify({ name: 'api', ...slow(2) })});
      console.log((await quota.take('k')).remaining);`;
    expect(await runScript(script, [], { NODE_EXTRA_CA_CERTS: server.certificate })).toBe('0');
  });
});

describe('Sentinel', () => {
  test.each([
    ['Sentinel replaces it', ({ sentinel }) => sentinel.call('sentinel', 'failover', 'main')],
    [
      'it is made a replica behind the back of Sentinel',
      async ({ primary, replica, sentinel }) => {
        await replica.call('replicaof', 'no', 'one');
        await primary.call('replicaof', HOST, replica.port);
        await sentinel.call('sentinel', 'remove', 'main');
        await sentinel.call('sentinel', 'monitor', 'main', HOST, replica.port, 1);
      },
    ],
    ['it freezes', ({ primary }) => primary.freeze()],
  ])('with its sockets open, the client leaves the primary when %s', async (_, demote) => {
    const group = await forTest(startSentinel());
    const quota = await declare({ redis: group.options }, { ...slow(5), lease: 0 });
    await quota.take('k', 3);
    await until(() => group.replica.call('exists', 'tokenwell:v1:api:tb:k'));
    await demote(group);
    await until(
      async () =>
        (await group.sentinel.call('sentinel', 'get-master-addr-by-name', 'main'))[1] === `${group.replica.port}`,
    );
    let tries = 0;
    await until(async () => {
      const key = `new${tries++}`;
      return (await quota.take(key)).allowed && group.replica.call('exists', `tokenwell:v1:api:tb:${key}`);
    }, 5000);
    expect(passed(await inTurn(quota, 5, 'k'))).toBe(2);
  });

  test('its connections keep no process alive', async () => {
    const { options } = await forTest(startSentinel());
    const script = `const quota = (await connect({ redis: ${JSON.stringify(options)} })).quota({ name: 'api', rate: 1, burst: 1 });
      await new Promise((resolve) => setTimeout(resolve, 300));
      console.log((await quota.take()).degraded);`;
    expect(await runScript(script)).toBe('false');
  });
});

describe('Cluster', () => {
  test('keys spread over the shards even with one hash tag, and no connection keeps a process alive', async () => {
    const { startupNodes, primaries } = await forTest(startCluster());
    const script = `const fleet = await connect({ redis: ${JSON.stringify({ startupNodes })} });
      const quota = fleet.quota({ name: '{api}', rate: 0, burst: 1, redisTimeout: '1s' });
      const decisions = await Promise.all(${JSON.stringify(keysFrom('{tag}', 300))}.map((key) => quota.take(key)));
      console.log(decisions.filter(({ allowed, degraded }) => allowed && !degraded).length);`;
    expect(await runScript(script)).toBe('300');
    for (const shard of primaries) expect(await shard.call('dbsize')).toBeGreaterThan(60);
  });

  test('a flood of keys sends each shard the script once, however cold it is', async () => {
    const { startupNodes, primaries } = await forTest(startCluster());
    const quota = await declare({ redis: { startupNodes } }, { ...slow(2), redisTimeout: '5s' });
    for (let round = 1; round <= 2; round++) {
      expect(passed(await Promise.all(keysFrom('k', 3000).map((key) => quota.take(key))))).toBe(3000);
      for (const shard of primaries) {
        // The heartbeat has a script too.
        expect(
          Number(/cmdstat_eval:calls=(\d+)/.exec(await shard.call('info', 'commandstats'))[1]),
        ).toBeLessThanOrEqual(2 * round);
        await shard.call('script', 'flush');
      }
    }
  });

  test('a user needs the rights that the manual lists, and one who cannot ask for the slots is told so', async () => {
    const { startupNodes, primaries } = await forTest(startCluster());
    const manual = await readFile(new URL('../../docs/redis.md', import.meta.url), 'utf8');
    const rights = /`(\+eval .*?)`/s.exec(manual)[1].split(/\s+/);
    const grant = (...rules) => Promise.all(primaries.map((shard) => shard.call('acl', 'setuser', 'app', ...rules)));
    const redis = { startupNodes, redisOptions: { username: 'app', password: 'secret' } };
    await grant('on', '>secret', '~tokenwell:*', ...rights);
    await expect(connect({ redis })).rejects.toMatchObject({ ...REFUSED, message: expect.stringMatching(/NOPERM/) });
    await grant('+cluster|slots');
    expect(passed(await rush(await declare({ redis }), 3, 'k'))).toBe(2);
  });

  test('a URL of one of its nodes rejects', async () => {
    const { primaries } = await forTest(startCluster());
    for (const { url } of primaries) await expect(connect({ redis: url })).rejects.toThrow(/It is a Cluster/);
  });

  test("one shard's outage leaves the keys of the others exact", async () => {
    const { startupNodes, primaries, shardOf } = await forTest(startCluster());
    for (const shard of primaries) await shard.call('config', 'set', 'cluster-require-full-coverage', 'no');
    const quota = await declare({ redis: { startupNodes } }, slow(100));
    const keys = keysFrom('k', 30);
    const onFirst = await Promise.all(keys.map(async (key) => (await shardOf(`tokenwell:v1:api:tb:${key}`)) === 0));
    const degraded = async () => (await Promise.all(keys.map((key) => quota.take(key)))).map((each) => each.degraded);
    await degraded();
    primaries[0].freeze();
    for (let round = 0; round < 6; round++) expect(await degraded()).toEqual(onFirst);
    primaries[0].thaw();
    await until(async () => !(await degraded()).includes(true), 5000);
  });
});
