// Daemons, a library node and a real Redis.

import { utimesSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { join, newPrefix } from '../fleet/support/fleets.js';
import { HOST, isListening, send, together } from '../support/http.js';
import { freePort, startCluster, startRedis, until } from '../support/servers.js';
import { command, load, newFile, save, slow, startDaemon } from './support.js';

const redis = await startRedis();
afterAll(() => redis.stop());

const PATIENT = { redisTimeout: '5s' };
const admitted = (decisions) => decisions.filter(({ allowed }) => allowed).length;
const storedIn = (prefix, name) => redis.call('hget', `${prefix}:v1:fleet`, `file:${name}`).then(JSON.parse);
const answeredBy = (daemon) => daemon.get('/metrics').then(({ body }) => body);

test('two daemons and a node, through a reload under load, a restart of Redis and a SIGTERM', async () => {
  const server = await startRedis();
  onTestFinished(() => server.stop());
  const config = (burst) => ({ limits: { api: slow(burst, PATIENT), hot: { rate: 1e6, burst: 1e6, ...PATIENT } } });
  const paths = [newFile(config(100)), newFile(config(100))];
  const daemons = await together(2, (i) => startDaemon(['-c', paths[i]], { env: { TOKENWELL_REDIS_URL: server.url } }));
  const quota = (await join({ redis: server.url })).quota({ name: 'api', ...slow(1, PATIENT) });
  expect(quota.policy).toMatchObject({ burst: 100, source: 'file' });

  const loads = daemons.map((daemon) =>
    load(
      daemon,
      ['api', 'hot'].map((limit) => ({ limit, key: 'k' })),
    ),
  );
  const goOn = (count) => Promise.all(loads.map((each) => each.more(count)));
  const ofApi = () => loads.flatMap(({ tally }) => tally.decisions.map(([api]) => api));
  const own = await together(30, () => quota.take('k'));
  await goOn();
  expect(admitted([...own, ...ofApi()])).toBe(100);

  // One file alone changes. What was used stays used.
  save(paths[1], config(250));
  await until(() => quota.policy.burst === 250 && loads.every(({ tally }) => tally.decisions.at(-1)[0].limit === 250));
  await until(() => admitted([...own, ...ofApi()]) >= 250);
  await goOn();
  expect(admitted([...own, ...ofApi()])).toBe(250);
  await daemons[0].heard('a newer file is in force');

  await server.kill();
  await until(() => loads.every(({ tally }) => tally.decisions.at(-1)[0].degraded));
  await server.start();
  await until(async () => JSON.parse(await server.call('hget', 'tokenwell:v1:fleet', 'file:api')).burst === 250);
  await until(() => quota.policy.burst === 250 && loads.every(({ tally }) => !tally.decisions.at(-1)[0].degraded));

  expect(await daemons[0].stop()).toBe(0);
  await loads[1].more();
  expect(await daemons[1].stop()).toBe(0);
  for (const { faults, decisions } of await Promise.all(loads.map((each) => each.stop())))
    expect([
      faults,
      decisions.filter(([, hot]) => !hot.allowed && !hot.degraded).length < decisions.length / 100,
    ]).toEqual([[], true]);
  const fields = await server.call('hkeys', 'tokenwell:v1:fleet');
  expect([fields.filter((field) => field.startsWith('node:')).length, quota.policy.burst]).toEqual([1, 250]);
});

test('every token that a draining daemon takes is in an answer', async () => {
  const prefix = newPrefix();
  const limit = slow(1e6, { lease: 0, ...PATIENT });
  const daemon = await startDaemon(['-c', newFile({ redis: redis.url, prefix, limits: { api: limit } })]);
  const traffic = load(daemon, { limit: 'api', key: 'k' }, 32);
  await traffic.more(500);
  expect(await daemon.stop()).toBe(0);
  const { decisions, faults } = await traffic.stop();
  const { remaining } = await (await join({ redis: redis.url, prefix })).quota({ name: 'api', ...limit }).peek('k');
  expect([faults, admitted(decisions), 1e6 - remaining]).toEqual([[], decisions.length, decisions.length]);
});

test('of two files the newer wins with no fight, and the older takes over once its daemon is gone', async () => {
  const prefix = newPrefix();
  const [newer, older] = [2, 1].map((burst) => newFile({ redis: redis.url, prefix, limits: { api: slow(burst) } }));
  utimesSync(older, 1000, 1000);
  const winner = await startDaemon(['-c', newer]);
  const loser = await startDaemon(['-c', older]);
  await sleep(1000);
  expect([winner.logged('published').length, loser.logged('published').length]).toEqual([1, 0]);
  expect((await loser.take('api', 'k', 0)).limit).toBe(2);
  expect(await answeredBy(loser)).toContain('tokenwell_daemon_superseded_limits 1');
  await winner.stop('SIGKILL');
  await loser.heard('published');
  expect((await storedIn(prefix, 'api')).burst).toBe(1);
});

test('a limit that leaves the file is withdrawn, by a reload or a restart, even to an older file', async () => {
  const prefix = newPrefix();
  const config = (limits) => ({ redis: redis.url, prefix, limits });
  const path = newFile(config({ api: slow(5), 'b c': slow(5), d: slow(5) }));
  const daemon = await startDaemon(['-c', path]);
  const quota = (await join({ redis: redis.url, prefix })).quota({ name: 'b c', ...slow(1) });
  expect(quota.policy.burst).toBe(5);
  save(path, config({ api: slow(5), d: slow(5) }));
  await until(() => quota.policy.source === 'code');
  await daemon.stop();
  utimesSync(save(path, config({ api: slow(3) })), 1000, 1000);
  expect((await (await startDaemon(['-c', path])).take('api', 'k', 0)).limit).toBe(3);
  await until(async () => (await storedIn(prefix, 'd')) === null);
});

test('a reload can change the algorithm, the lease and the rule for outages, and keeps the counts', async () => {
  const server = await startRedis();
  onTestFinished(() => server.stop());
  const path = newFile({
    redis: server.url,
    limits: { a: slow(2, PATIENT), b: slow(2, PATIENT), c: slow(2, PATIENT) },
  });
  const daemon = await startDaemon(['-c', path, '--threads', 1]);
  await together(3, (i) => daemon.take('abc'[i], 'k', 2));
  const a = { algorithm: 'sliding-log', limit: 1, per: '1d', ...PATIENT };
  save(path, {
    redis: server.url,
    limits: { a, b: slow(2, { lease: 0, ...PATIENT }), c: slow(2, { onOutage: 'deny' }) },
  });
  await daemon.heard('reloaded');
  expect([admitted(await together(3, () => daemon.take('a', 'k'))), (await daemon.take('b', 'k')).reason]).toEqual([
    1,
    'limit',
  ]);
  expect(await answeredBy(daemon)).toMatch(/^tokenwell_\w*(allowed|admitted)\w*\{.*"c".*\} 1$/m);
  await server.kill();
  expect((await daemon.take('c', 'new')).reason).toBe('outage');
  expect((await daemon.get('/v1/auth/c')).status).toBe(503);
});

test('a reload during an outage refills no share, and forgets no block', async () => {
  const server = await startRedis();
  onTestFinished(() => server.stop());
  const config = (limits) => ({ redis: server.url, limits });
  const path = newFile(config({ api: slow(2, PATIENT) }));
  const daemon = await startDaemon(['-c', path, '--threads', 1]);
  await command(['block', 'bad', '--for', '1h', '-c', path]);
  await daemon.take('api', 'bad');
  await server.kill();
  expect(admitted(await together(3, () => daemon.take('api', 'k')))).toBe(2);
  for (const [i, limits] of [{ api: slow(2, { lease: 0 }) }, { other: slow(1) }, { api: slow(2) }].entries()) {
    save(path, config(limits));
    await daemon.heard('reloaded', i + 1);
  }
  expect([(await daemon.take('api', 'k')).reason, (await daemon.take('api', 'bad')).reason]).toEqual([
    'limit',
    'blocked',
  ]);
});

test("from the moment that its port accepts, it answers, and by its own file's limit", async () => {
  const [prefix, port] = [newPrefix(), await freePort()];
  const stale = JSON.stringify({ algorithm: 'token-bucket', rate: 1, perMs: 1000, burst: 99 });
  await redis.call('hset', `${prefix}:v1:fleet`, 'file:api', stale);
  const starting = startDaemon(['-c', newFile({ redis: redis.url, prefix, limits: { api: slow(2) } }), '--port', port]);
  await until(() => isListening(port));
  const { body } = await send(port, { method: 'POST', path: '/v1/take', body: '{"limit":"api"}' });
  expect([JSON.parse(body).limit, await (await starting).stop()]).toEqual([2, 0]);
});

test('a daemon that cannot listen publishes nothing', async () => {
  const prefix = newPrefix();
  const path = newFile({ redis: redis.url, prefix, limits: { api: slow(9) } });
  const { code } = await command(['daemon', '-c', path, '--port', redis.port]);
  expect([code, await redis.call('keys', `${prefix}*`)]).toEqual([1, []]);
});

test('it serves before Redis is there, publishes when it is, and never logs the password', async () => {
  const server = await startRedis({ config: ['requirepass hunter2'], client: { password: 'hunter2' } });
  onTestFinished(() => server.stop());
  const path = newFile({ limits: { api: slow(2) } });
  const env = (password) => ({ env: { REDIS_URL: `redis://:${password}@${HOST}:${server.port}` } });
  const wrong = await command(['daemon', '-c', path, '--port', await freePort()], env('hunter3'));
  expect(wrong).toMatchObject({ code: 1, stderr: expect.stringContaining('WRONGPASS') });
  await server.kill();
  const daemon = await startDaemon(['-c', path], env('hunter2'));
  expect([await daemon.take('api'), (await daemon.get('/readyz')).status]).toMatchObject([{ degraded: true }, 200]);
  await server.start();
  await Promise.all([daemon.heard('published'), daemon.heard('Redis is back')]);
  expect(JSON.stringify([wrong, daemon.logs, daemon.stderr, await answeredBy(daemon)])).not.toContain('hunter');
});

test('a user with only the documented rights can publish and operate', async () => {
  const rights = '+eval +evalsha +time +mget +set +exists +hset +hget +hmget +hgetall +hdel +persist +pexpire +info';
  await redis.call('acl', 'setuser', 'limits', 'on', '>secret', '~acl:*', ...rights.split(' '));
  const path = newFile({
    redis: { ...redis.options, username: 'limits', password: 'secret' },
    prefix: 'acl',
    limits: { api: slow(2) },
  });
  await (await startDaemon(['-c', path])).heard('published');
  expect(await command(['peek', 'k', '-c', path])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('allowed'),
  });
});

test('it works on a Cluster', async () => {
  const cluster = await startCluster();
  onTestFinished(() => cluster.stop());
  const path = newFile({ redis: { startupNodes: cluster.startupNodes }, limits: { api: slow(2, PATIENT) } });
  const daemon = await startDaemon(['-c', path]);
  expect(admitted(await together(5, () => daemon.take('api', 'k')))).toBe(2);
  const { stdout } = await command(['peek', 'k', '-c', path, '--json']);
  expect(JSON.parse(stdout).limits).toMatchObject([{ reason: 'limit', source: 'file' }]);
});
