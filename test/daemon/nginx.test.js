import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { listen } from '../http/frameworks.js';
import { HOST, inTurn, isListening, send, statusesOf } from '../support/http.js';
import { freePort, until } from '../support/servers.js';
import { DEPLOY, newFile, newFolder, save, startDaemon } from './support.js';

/** With the manual's own configuration, in front of an application that echoes the body. */
async function behindNginx(config) {
  const daemon = await startDaemon(['-c', newFile(config)]);
  const app = await listen((request, response) =>
    request.pipe(response.writeHead(request.url === '/secret' ? 403 : 200)),
  );
  const [port, folder] = [await freePort(), newFolder()];
  const site = readFileSync(join(DEPLOY, 'nginx.conf'), 'utf8')
    .replace(':7380', `:${daemon.where}`)
    .replace(':3000', `:${app}`)
    .replace('listen 8080', `listen ${HOST}:${port}`);
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path ${kind};`);
  const main = `daemon off; master_process off; pid pid; events {} http { access_log off; ${temporary.join(' ')}\n${site}}`;
  const nginx = spawn('nginx', ['-p', folder, '-e', 'log', '-c', save(join(folder, 'nginx.conf'), main)]);
  onTestFinished(() => nginx.kill('SIGKILL'));
  await once(nginx, 'spawn').catch(() => Promise.reject(new Error('This test needs nginx: `apt-get install nginx`')));
  await until(() => isListening(port));
  return (options) => send(port, options);
}

test('a client gets a 429 with Retry-After, whatever address it claims', async () => {
  const ask = await behindNginx({ limits: { api: { rate: 1, per: '1h', burst: 3 } } });
  expect((await ask({ path: '/secret' })).status).toBe(403);
  const responses = await inTurn(4, (i) =>
    ask({ method: 'POST', body: 'hello', headers: { 'x-forwarded-for': `203.0.113.${i}` } }),
  );
  expect(statusesOf(responses)).toEqual([200, 200, 429, 429]);
  expect(responses[0]).toMatchObject({ body: 'hello', headers: { 'ratelimit-policy': '"api";q=3;w=10800' } });
  expect(responses[0].headers['retry-after']).toBe(undefined);
  expect(Number(responses[2].headers['retry-after'])).toBeCloseTo(3600, -2);
  expect(responses[2].headers.ratelimit).toMatch(/^"api";r=0;t=\d+$/);
});

test('a refusal for an outage is a 503', async () => {
  const limits = { api: { rate: 1, burst: 3, onOutage: 'deny' } };
  const ask = await behindNginx({ redis: `redis://${HOST}:${await freePort()}`, limits });
  expect(await ask()).toMatchObject({ status: 503, headers: { 'retry-after': '1' } });
});
