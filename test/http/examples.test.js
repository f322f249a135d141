import { spawn } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { forTest } from '../fleet/support/fleets.js';
import { inTurn, isListening, send, statusesOf, together } from '../support/http.js';
import { freePort, startRedis, until } from '../support/servers.js';

async function start(name, variables) {
  const PORT = await freePort();
  const file = fileURLToPath(new URL(`../../docs/examples/${name}`, import.meta.url));
  const server = spawn(process.execPath, [file], { env: { ...process.env, PORT, ...variables }, stdio: 'inherit' });
  onTestFinished(() => server.kill());
  await until(() => isListening(PORT));
  return (options) => send(PORT, options);
}

const times = (count, status) => Array(count).fill(status);

test('two processes of the server share one limit', async () => {
  const { url } = await forTest(startRedis());
  const asks = await inTurn(2, () => start('server.js', { REDIS_URL: url }));
  expect(statusesOf(await inTurn(20, (i) => asks[i % 2]()))).toEqual([...times(10, 200), ...times(10, 429)]);
});

test.each([
  ['cluster.js', 2],
  ['threads.js', Number.parseInt(process.versions.node, 10) >= 22 && process.platform === 'linux' ? 4 : 1],
])('%s: %d servers on one port share one limit', async (name, servers) => {
  const ask = await start(name);
  const responses = [];
  const startMs = performance.now();
  await until(async () => {
    responses.push(...(await inTurn(20, () => ask())));
    return new Set(responses.map(({ headers }) => headers['x-served-by'])).size === servers;
  });
  const admitted = responses.filter(({ status }) => status === 200).length;
  expect(admitted).toBeGreaterThanOrEqual(10);
  expect(admitted).toBeLessThanOrEqual(10 + (performance.now() - startMs) / 6000);
});

test("the pool's workers spend from the request's bucket", async () => {
  const ask = await start('pool-server.js');
  const responses = await inTurn(3, () => ask({ path: '/hash?steps=6' }));
  expect(responses.map(({ status, body }) => [status, JSON.parse(body).done])).toEqual([
    [200, 6],
    [200, 2],
    [429, undefined],
  ]);
});

test('the login guard counts failures, however the name is spelt', async () => {
  const ask = await start('login.js');
  const headers = { 'content-type': 'application/x-www-form-urlencoded' };
  const logIn = (user, password) =>
    ask({ method: 'POST', path: '/login', headers, body: `${new URLSearchParams({ user, password })}` });
  expect(statusesOf(await inTurn(7, () => logIn('demo', 'correct horse')))).toEqual(times(7, 200));
  const guesses = await together(30, (i) => logIn(i % 2 ? 'Demo ' : 'demo', `guess ${i}`));
  expect(statusesOf(guesses).sort()).toEqual([...times(5, 401), ...times(25, 429)]);
  expect(statusesOf(await inTurn(16, (i) => logIn(`user ${i}`, 'guess')))).toEqual([...times(15, 401), 429]);
});

test("a model's long replies put the tenant in debt", async () => {
  const ask = await start('model-tokens.js');
  const options = {
    method: 'POST',
    path: '/complete',
    headers: { authorization: 'Bearer demo' },
    body: 'x'.repeat(400),
  };
  const responses = await inTurn(3, () => ask(options));
  expect(statusesOf(responses)).toEqual([200, 200, 429]);
  // 1,400 tokens are used of 1,000, and the prompt needs 100: 500 more, at 3.6 s each.
  expect(Number(responses[2].headers['retry-after'])).toBeGreaterThan(1700);
  expect(Number(responses[2].headers['retry-after'])).toBeLessThanOrEqual(1800);
  expect(JSON.parse(responses[2].body)['violated-policies']).toEqual(['tokens']);
});
