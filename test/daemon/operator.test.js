import { join as joinPath } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { join, newPrefix } from '../fleet/support/fleets.js';
import { HOST, together } from '../support/http.js';
import { freePort, startRedis, until } from '../support/servers.js';
import { command, newFile, newFolder, save, slow, startDaemon, TOKEN } from './support.js';

const redis = await startRedis();
afterAll(() => redis.stop());

const LIMITS = {
  api: slow(2, { redisTimeout: '5s' }),
  login: { algorithm: 'sliding-log', limit: 5, per: '1d', redisTimeout: '5s' },
};
const env = { TOKENWELL_ADMIN_TOKEN: TOKEN };
const shared = () => ({ redis: redis.url, prefix: newPrefix() });

function operator(where) {
  const run = (...args) => command([...args, ...where], { env });
  const json = async (...args) => {
    const { code, stdout, stderr } = await run(...args, '--json');
    expect([code, stderr]).toEqual([0, '']);
    return JSON.parse(stdout);
  };
  return { run, json };
}

const WAYS = {
  'straight to Redis': [shared, ({ path }) => ['-c', path]],
  'through a daemon with Redis': [shared, ({ url }) => ['--url', url]],
  'through a daemon alone': [() => ({}), ({ url }) => ['--url', url]],
};

describe.each(Object.keys(WAYS))('%s', (way) => {
  async function start() {
    const [configOf, whereOf] = WAYS[way];
    const config = configOf();
    const path = newFile({ ...config, limits: LIMITS });
    const daemon = await startDaemon(['-c', path], { env });
    return {
      daemon,
      edit: (limits) => save(path, { ...config, limits }),
      ...operator(whereOf({ path, url: daemon.url })),
    };
  }

  test('status shows the limits, the nodes and their use, and counts no operator', async () => {
    const { daemon, run, json } = await start();
    await together(3, () => daemon.take('api', 'k'));
    await json('peek', 'k');
    await expect
      .poll(() => json('status'), { timeout: 20_000 })
      .toMatchObject({
        limits: [
          { name: 'api', burst: 2, source: 'file', nodes: 1, allowed: 2, denied: 1 },
          { name: 'login', algorithm: 'sliding-log', limit: 5, perMs: 86_400_000, nodes: 1, allowed: 0 },
        ],
        nodes: [{ pid: daemon.child.pid, allowed: 2, denied: 1 }],
      });
    expect((await run('status')).stdout).toMatch(/login +│ sliding-log +│ 5 per 1d +│ file/);
  });

  test('peek says why a key is refused, and block and reset change that', async () => {
    const { daemon, run, json } = await start();
    const key = '用户 {1}';
    const reasons = async (...args) =>
      (await json('peek', ...args)).limits.map((each) => `${each.reason} ${each.remaining}`);
    await daemon.take('api', key, 2);
    expect([await reasons(key), await reasons('--common', '--cost', 3)]).toEqual([
      ['limit 0', 'ok 5'],
      ['cost 2', 'ok 5'],
    ]);
    await json('block', key, '--for', '1h', '--only', 'login');
    expect((await run('peek', key)).stdout).toMatch(/api.*used up, retry in.*\n.*login.*blocked, retry in 59m/);
    expect((await daemon.take('login', key)).reason).toBe('blocked');
    expect((await json('reset', key)).limits).toEqual([{ name: 'api' }, { name: 'login' }]);
    expect(await reasons(key)).toEqual(['ok 2', 'ok 5']);
    await until(async () => (await daemon.take('login', key)).allowed);
  });

  test('set beats the file, through a reload too, until it is cleared', async () => {
    const { daemon, edit, json } = await start();
    const inForce = (limit) => until(async () => (await daemon.take('api', 'k', 0)).limit === limit);
    await json('set', 'api', '--rate', 7);
    const { after } = await json('set', 'api', '--burst', 9);
    expect(after).toMatchObject([{ rate: 7, perMs: 31_557_600_000, burst: 9, source: 'override' }]);
    edit({ api: slow(4, { redisTimeout: '5s' }) });
    await daemon.heard('reloaded');
    await inForce(9);
    expect((await json('clear', 'api')).before).toMatchObject([{ burst: 9 }]);
    await inForce(4);
  });

  test('slips change nothing, and have honest exit codes', async () => {
    const { run, json } = await start();
    for (const [args, code, message] of [
      [['set', 'apy', '--rate', 1], 1, "no limit named 'apy'"],
      [['reset', 'k', '--only', 'apy'], 1, "no limit named 'apy'"],
      [['set', 'login', '--rate', 1], 2, 'rate is not an option of a sliding-log'],
      [['set', 'api', '--limit', 1, '--algorithm', 'fixed-window'], 1, 'is not a fixed-window'],
      [['set', 'api'], 2, 'at least one of'],
    ])
      expect(await run(...args)).toMatchObject({ code, stdout: '', stderr: expect.stringContaining(message) });
    expect((await json('status')).limits.map(({ source }) => source)).toEqual(['file', 'file']);
  });
});

test('a fleet with no daemon can be operated, and peek reads a key under its plan', async () => {
  const { prefix } = shared();
  const { run, json } = operator(['--redis', redis.url, '--prefix', prefix]);
  const fleet = await join({ redis: redis.url, prefix });
  const name = 'a\u001b[2Jb';
  const quota = fleet.quota({ name, ...LIMITS.api });
  await quota.withLimit({ rate: 3, per: '1d', burst: 10 }).take('gold', 4);
  await fleet
    .quota({ name: 'login', ...LIMITS.login })
    .withLimit({ limit: 8 })
    .take('gold', 7);
  expect((await json('peek', 'gold')).limits).toMatchObject([
    { name, allowed: true, remaining: 6, source: 'plan' },
    { allowed: true, remaining: 1, under: { limit: 8, perMs: 86_400_000 } },
  ]);
  const { stdout } = await run('set', name, '--burst', 6);
  expect([stdout.includes('a\\u001b[2Jb'), stdout.includes('\u001b')]).toEqual([true, false]);
  await until(() => quota.policy.burst === 6);
});

test('what a daemon has left published can be cleared, but not while it lives', async () => {
  const path = newFile({ ...shared(), limits: { api: slow(2) } });
  const { run, json } = operator(['-c', path]);
  const daemon = await startDaemon(['-c', path]);
  expect(await run('clear', 'api', '--published')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('its file'),
  });
  await daemon.stop();
  await until(async () => (await run('clear', 'api', '--published')).code === 0);
  expect(await json('status')).toEqual({ limits: [], nodes: [] });
});

test("commands find a daemon's socket in its file, even while a limit there is wrong", async () => {
  const socket = joinPath(newFolder(), 's');
  await startDaemon(['--rate', 1, '--burst', 1, '--socket', socket]);
  const { stdout } = await command(['status', '--json', '-c', newFile({ socket, limits: { api: { rate: 'x' } } })]);
  expect(JSON.parse(stdout).limits).toMatchObject([{ name: 'default' }]);
  expect(await command(['reset', 'k', '--socket', socket])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('TOKENWELL_ADMIN_TOKEN'),
  });
});

test('with nothing to reach it fails, and a wrong command line is told apart', async () => {
  const place = `${HOST}:${await freePort()}`;
  for (const [args, code, message] of [
    [['status', '--redis', `redis://:hunter2@${place}`], 1, /^Cannot use Redis: connect ECONNREFUSED [\d.:]+\n$/],
    [['status', '--url', `http://${place}`], 1, /No daemon answers/],
    [['reset', '--url', `http://${place}`], 2, /a key, or --common/],
    [['block', 'k', '--for', 5, '--url', `http://${place}`], 2, /has no unit/],
    [['peek', '2001:db8::1', '--url', `http://${place}`], 1, /keys this client as 2001:db8::\/56/],
    [['statsu'], 2, /Did you mean status/],
  ])
    expect(await command(args)).toMatchObject({ code, stderr: expect.stringMatching(message) });
  const prefixed = await command(['status', '--prefix', 'staging'], { env: { TOKENWELL_URL: `http://${place}` } });
  expect(prefixed).toMatchObject({ code: 2, stderr: expect.stringContaining('--prefix needs --redis') });
  expect(await command(['--help'])).toMatchObject({ code: 0, stdout: expect.stringContaining('Exit codes') });
});

test.each([
  [['block', 'k'], "required option '--for <duration>' not specified"],
  [['status', '--rediss=redis://:hunter2@host'], "unknown option '--rediss=redis://***@host'"],
])('with --json, the wrong command line %j is answered in JSON', async (args, message) => {
  const { code, stdout, stderr } = await command([...args, '--json']);
  expect([code, JSON.parse(stdout).error.split('\n')[0], stderr.split(message).length]).toEqual([2, message, 2]);
});
