// A daemon with no Redis.

import { once } from 'node:events';
import { existsSync, mkdirSync, renameSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { pathToFileURL } from 'node:url';
import { describe, expect, test } from 'vitest';
import { canSharePort } from '../../dist/src/daemon/server/threads.js';
import { ALGORITHMS, optionsOf } from '../support/algorithms.js';
import { HOST, inTurn, statusesOf, together } from '../support/http.js';
import { freePort, until } from '../support/servers.js';
import { command, load, newFile, newFolder, save, slow, startDaemon, TOKEN } from './support.js';

const serve = (limits, more, options) => startDaemon(['--config', newFile({ limits, ...more })], options);
const admitted = (decisions) => decisions.filter(({ allowed }) => allowed).length;

describe('decisions', () => {
  test('flags alone give a limit, on loopback, which a request need not name', async () => {
    const daemon = await startDaemon(['--rate', 100, '--per', '1y', '--burst', 2]);
    const responses = await inTurn(3, (i) => daemon.post('/v1/take', { key: 'k', limit: i ? 'default' : undefined }));
    expect([daemon.url, statusesOf(responses)]).toEqual([`http://${HOST}:${daemon.where}`, [200, 200, 200]]);
    expect(responses.map(({ json }) => json)).toMatchObject([
      { allowed: true, name: 'default', reason: 'ok', limit: 2, remaining: 1, retryAfterMs: 0, degraded: false },
      { allowed: true, remaining: 0 },
      { allowed: false, reason: 'limit', retryAfterMs: expect.closeTo(315_576_000, -5) },
    ]);
  });

  test('each algorithm admits exactly its limit, over many connections', async () => {
    const daemon = await serve(Object.fromEntries(ALGORITHMS.map((name) => [name, optionsOf(name, 20, '100y')])));
    for (const name of ALGORITHMS)
      expect(admitted(await together(50, () => daemon.take(name, 'k')))).toBe(name === 'leaky-bucket' ? 1 : 20);
  });

  test('a batch is decided in order, keys and names stay text, and never is null', async () => {
    const name = 'a "ü"\n\\';
    const daemon = await serve({ [name]: slow(3) });
    const items = [{ key: '用', cost: 2 }, { key: '用', cost: 2 }, { key: '戶' }, { key: null }, {}, { cost: 4 }];
    const { json } = await daemon.post(
      '/v1/take',
      items.map((item) => ({ limit: name, ...item })),
    );
    expect(json.map(({ reason, remaining }) => `${reason} ${remaining}`).join()).toBe(
      'ok 1,limit 1,ok 2,ok 2,ok 1,cost 1',
    );
    expect(json[5]).toMatchObject({ name, retryAfterMs: null });
    expect((await daemon.post('/v1/take', [])).json).toEqual([]);
  });

  test('bad input is refused by its field, and takes nothing', async () => {
    const daemon = await serve({ api: slow(5) });
    const good = { limit: 'api', key: 'k' };
    for (const [body, status, field] of [
      ['', 400],
      ['{"limit":', 400],
      [Buffer.from('{"limit":"api","key":"\xe9"}', 'latin1'), 400],
      ['null', 400],
      [{ key: 'k' }, 400, 'limit'],
      [{ ...good, limit: 5 }, 400, 'limit'],
      [{ ...good, limit: 'constructor' }, 404, 'limit'],
      [{ ...good, key: 5 }, 400, 'key'],
      [{ ...good, key: 'k'.repeat(4097) }, 400, 'key'],
      ...[-1, 1.5, '1', null].map((cost) => [{ ...good, cost }, 400, 'cost']),
      [{ ...good, tokens: 2 }, 400, 'tokens'],
      [[good, [good]], 400, '[1]'],
      [[good, { ...good, cost: -1 }], 400, '[1].cost'],
      [[good, { limit: 'other' }], 404, '[1].limit'],
      [Array(10_001).fill(good), 413],
      [' '.repeat(4 * 2 ** 20 + 1), 413],
    ]) {
      const { json, headers } = await daemon.post('/v1/take', body);
      expect([json.status, json.field, headers['content-type']]).toEqual([status, field, 'application/problem+json']);
    }
    const chunked = { headers: { 'transfer-encoding': 'chunked' } };
    expect((await daemon.post('/v1/take', ' '.repeat(5 * 2 ** 20), chunked)).status).toBe(413);
    expect(statusesOf([await daemon.get('/v1/take'), await daemon.get('/')])).toEqual([405, 404]);
    expect((await daemon.post('/v1/take?key=k', { limit: 'api' })).status).toBe(400);
    expect(admitted((await daemon.post('/v1/take', Array(10_000).fill(good))).json)).toBe(5);
  });

  test('a body that is announced as too large is refused before it is sent', async () => {
    const { where: port } = await serve({ api: slow(5) });
    const headers = { 'content-length': 1e9, expect: '100-continue' };
    const sent = request({ host: HOST, port, method: 'POST', path: '/v1/take', headers, agent: false });
    const first = await Promise.race([once(sent, 'continue'), once(sent, 'response')]);
    sent.destroy();
    expect(first[0]?.statusCode).toBe(413);
  });

  test('health, readiness and metrics', async () => {
    const daemon = await serve({ api: slow(1) });
    await together(3, () => daemon.take('api', 'k'));
    const responses = await Promise.all(['/healthz', '/readyz', '/metrics'].map((path) => daemon.get(path)));
    expect(statusesOf(responses)).toEqual([200, 200, 200]);
    expect(responses[2].body).toMatch(/^rate_limited_requests_total\{.*"api".*\} 2$/m);
  });

  test('changes need the token, and with none set there are none', async () => {
    const [open, guarded] = [await serve({ api: slow(1) }), await serve({ api: slow(1) }, { adminToken: TOKEN })];
    const bearer = (token) => ({ headers: { authorization: `Bearer ${token}` } });
    const changes = {
      reset: { key: 'k' },
      block: { key: 'j', for: '1h' },
      set: { name: 'api', burst: 9 },
      clear: { name: 'api' },
    };
    for (const [name, body] of Object.entries(changes)) {
      const ask = (daemon, options) => daemon.post(`/v1/admin/${name}`, body, options);
      const responses = [
        await ask(open, bearer('undefined')),
        await ask(guarded),
        await ask(guarded, bearer(`${TOKEN}x`)),
      ];
      expect(statusesOf(responses)).toEqual([403, 401, 401]);
    }
    expect(await guarded.take('api', 'j')).toMatchObject({ allowed: true, limit: 1 });
    expect((await guarded.post('/v1/admin/reset', { key: 'j' }, bearer(TOKEN))).status).toBe(200);
    expect((await guarded.take('api', 'j')).allowed).toBe(true);
    expect(JSON.stringify(guarded.logs)).not.toContain(TOKEN);
  });
});

describe('forward-auth', () => {
  const from = (address, more) => ({ 'x-forwarded-for': address, ...more });

  test("it keys by the address that the proxy gives, and passes over the client's own path", async () => {
    const daemon = await serve({ api: slow(1), other: slow(9) });
    const asks = [
      ['/v1/auth/api', '198.51.100.1, 203.0.113.7'],
      ['/v1/auth/api/../other?key=2', '198.51.100.2, 203.0.113.7'],
      ['/v1/auth/api?x', '203.0.113.8'],
      ['/v1/auth/none', '203.0.113.9'],
      ['/v1/auth/%', '203.0.113.9'],
    ];
    const responses = await inTurn(5, (i) => daemon.get(asks[i][0], from(asks[i][1])));
    expect(statusesOf(responses)).toEqual([200, 429, 200, 404, 400]);
    expect(Number(responses[1].headers['retry-after'])).toBeCloseTo(31_557_600, -2);
  });

  test('several limits have their own keys, and a refusal charges none', async () => {
    const daemon = await serve({ 'a,b': slow(1, { key: { header: 'X-User' } }), all: slow(2, { key: 'none' }) });
    const ask = (i) => daemon.get('/v1/auth/a%2Cb,all', from(`203.0.113.${i}`, { 'x-user': 'aabc'[i] }));
    expect(statusesOf(await inTurn(4, ask))).toEqual([200, 429, 200, 429]);
    expect((await daemon.take('a,b', 'c')).allowed).toBe(true);
  });
});

describe('reloading', () => {
  test('an edit keeps what is used, and adds and removes limits', async () => {
    const path = newFile({ limits: { api: slow(3), old: slow(2) } });
    const daemon = await startDaemon(['-c', path]);
    await Promise.all([daemon.take('api', 'k', 3), daemon.take('old', 'k', 2)]);
    writeFileSync(path, JSON.stringify({ limits: { api: slow(5), added: slow(1) } }));
    await until(async () =>
      (await together(8, () => daemon.take('old', 'k', 0))).every(({ status }) => status === 404),
    );
    expect(await daemon.take('api', 'k')).toMatchObject({ allowed: true, limit: 5, remaining: 1 });
    expect((await daemon.take('added')).allowed).toBe(true);
    save(path, { limits: { old: slow(2) }, threads: 1 });
    await expect.poll(() => daemon.take('old', 'k'), { timeout: 20_000 }).toMatchObject({ reason: 'limit' });
    expect((await daemon.heard('need a restart')).fields).toEqual(['threads']);
  });

  test('a bad file is reported with its line and field, and the old limits stay', async () => {
    const path = newFile({ limits: { api: slow(3) } });
    const daemon = await startDaemon(['-c', path]);
    const isValid = async () => /^tokenwell_daemon_config_valid (\d)/m.exec((await daemon.get('/metrics')).body)[1];
    save(path, 'limits:\n  api:\n    rate: 1\n    burst: lots');
    expect((await daemon.heard('old limits stay')).problems).toEqual([
      expect.stringMatching(/yaml:4: limits.api.burst/),
    ]);
    expect([(await daemon.take('api')).limit, await isValid()]).toEqual([3, '0']);
    save(path, { limits: { api: slow(4) } });
    await until(async () => (await daemon.take('api', 'k', 0)).limit === 4);
    expect(await isValid()).toBe('1');
  });

  test("it follows a ConfigMap's swaps of a symlink, and SIGHUP", async () => {
    const folder = newFolder();
    const project = (burst) => {
      mkdirSync(join(folder, `..${burst}`));
      save(join(folder, `..${burst}/tokenwell.yaml`), { limits: { api: slow(burst) } });
      symlinkSync(`..${burst}`, join(folder, '..data_tmp'));
      renameSync(join(folder, '..data_tmp'), join(folder, '..data'));
    };
    project(1);
    symlinkSync('..data/tokenwell.yaml', join(folder, 'tokenwell.yaml'));
    const daemon = await startDaemon([], { env: { TOKENWELL_CONFIG: join(folder, 'tokenwell.yaml') } });
    for (const burst of [2, 3]) {
      project(burst);
      await until(async () => (await daemon.take('api', 'k', 0)).limit === burst);
    }
    daemon.child.kill('SIGHUP');
    expect(await daemon.heard('reloaded', 3)).toMatchObject({ changed: false });
  });
});

describe('starting and stopping', () => {
  test('a socket has its permissions, replaces a stale one but no live one, and goes at the end', async () => {
    const path = join(newFolder(), 's');
    const args = ['--limit', 1, '--algorithm', 'sliding-log', '--per', '1d', '--socket', path];
    await (await startDaemon(args)).stop('SIGKILL');
    const daemon = await startDaemon(args);
    await expect(startDaemon(args)).rejects.toThrow(/Cannot listen.*EADDRINUSE/);
    expect([daemon.url, statSync(path).mode & 0o777, (await daemon.take()).allowed]).toEqual([undefined, 0o660, true]);
    expect([await daemon.stop('SIGINT'), existsSync(path)]).toEqual([0, false]);
  });

  test('a second daemon does not join the port of the first', async () => {
    const limit = ['--rate', 1, '--burst', 1, '--threads', 2];
    const { where } = await startDaemon(limit);
    expect(await command(['daemon', ...limit, '--port', where])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('EADDRINUSE'),
    });
  });

  test('of two daemons that start together on one port, one gets it', async () => {
    const args = ['--rate', 1, '--burst', 1, '--threads', 2, '--port', await freePort()];
    const outcomes = await Promise.allSettled([startDaemon(args), startDaemon(args)]);
    expect(outcomes.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected']);
  });

  test.each([
    [[], 'There is no tokenwell.yaml here'],
    [['--rate', 1], '--burst is required'],
    [['--rate', 1, '--burst', 1, '--per', 60], '--per has no unit'],
    [['--rate', 1, '--burst', 1, '--port', 'http'], '--port must be a number'],
    [['--rate', 1, '--config', 'a.yaml'], 'cannot be used with'],
    [['--redis-url=redis://:hunter2@host'], "unknown option '--redis-url=redis://***@host'"],
  ])('%j is a wrong command line', async (args, message) => {
    expect(await command(['daemon', ...args])).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  });

  test('a drain finishes a request that has begun, and waits for no idle connection', async () => {
    const daemon = await serve({ api: slow(1) }, { drainDelay: '1s' });
    const [begun, idle] = [connect(daemon.where, HOST), connect(daemon.where, HOST)];
    begun.write('POST /v1/take HTTP/1.1\r\nHost: a\r\nContent-Length: 15\r\n\r\n{"limit"');
    const exit = daemon.stop();
    await until(async () => (await daemon.get('/readyz')).status === 503);
    await once(idle.resume(), 'close');
    begun.write(':"api"}');
    expect(await text(begun)).toMatch(/^HTTP\/1.1 200.*Connection: close.*"allowed":true/s);
    expect(await exit).toBe(0);
  });

  test.runIf(canSharePort())('threads share the limit, and one that dies is replaced', async () => {
    // Each thread ends when its own file appears.
    const folder = newFolder();
    const preload = join(folder, 'fault.mjs');
    writeFileSync(
      preload,
      `import { existsSync } from 'node:fs';
      import { threadId } from 'node:worker_threads';
      setInterval(() => { if (existsSync(${JSON.stringify(folder)} + '/' + threadId)) throw new Error('planted'); }, 10).unref();`,
    );
    const daemon = await serve(
      { api: slow(500) },
      { threads: 2 },
      { env: { NODE_OPTIONS: `--import ${pathToFileURL(preload)}` } },
    );
    await daemon.take('api', 'k', 100);
    for (const id of [1, 2]) writeFileSync(join(folder, `${id}`), '');
    expect(await daemon.heard('a thread died', 2)).toMatchObject({ cause: 'planted' });
    await until(async () => (await daemon.get('/metrics')).body.includes('tokenwell_daemon_thread_restarts_total 2'));
    const traffic = load(daemon, { limit: 'api', key: 'k' });
    await traffic.more(1000);
    const { decisions, faults } = await traffic.stop();
    expect([daemon.threads, admitted(decisions), faults, await daemon.stop()]).toEqual([2, 400, [], 0]);
  });
});
