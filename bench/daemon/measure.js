import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { send } from '../../test/support/http.js';
import { startRedis } from '../../test/support/servers.js';
import { inTurns, startServer, wrk } from '../wrk.js';
import { BARE } from './jobs.js';

const file = (name) => fileURLToPath(new URL(name, import.meta.url));

export const MAIN = file('../../dist/package/cli.js');
/** Each admits every call. Under the first, every key stays live. The second leases, and under the third keys expire. */
const LIVE = '--rate 1 --per 1h --burst 1000000000';
const OPEN = '--rate 1000000000 --burst 1000000000';
const SMALL = '--rate 5 --burst 5';

function startDaemon(limit, redis) {
  const flags = `daemon --name api --threads 1 ${limit}${redis ? ` --redis ${redis.url}` : ''}`.split(' ');
  return startServer((port) => [MAIN, ...flags, '--port', port], { env: {} });
}

async function metric(port, pattern) {
  const { body } = await send(port, { path: '/metrics' });
  return Number(new RegExp(`^${pattern}(?:\\{.*\\})? (.+)`, 'm').exec(body)[1]);
}

/** With the headers and body of one of the daemon's own answers. */
async function startBare(request) {
  const daemon = await startDaemon(LIVE);
  const { headers, body } = await send(daemon.port, request);
  await daemon.stop();
  const { date, connection, ...own } = headers;
  return startServer((port) => [file('bare.js'), port, JSON.stringify(Object.entries(own).flat()), body]);
}

/** The median of the resident memory in each fifth of the time, in MB. */
async function soak(port, { soakSeconds, batch }) {
  const samples = [];
  const timer = setInterval(
    async () => samples.push((await metric(port, 'process_resident_memory_bytes')) / 1e6),
    1000,
  );
  const script = [file('take.lua'), '0', `${batch}`];
  const requests = await wrk(port, { path: '/v1/take', seconds: soakSeconds, connections: 8, script });
  clearInterval(timer);
  const fifth = Math.floor(samples.length / 5);
  const megabytes = [0, 1, 2, 3, 4].map(
    (i) => samples.slice(i * fifth, (i + 1) * fifth).sort((a, b) => a - b)[fifth >> 1],
  );
  return {
    keys: requests * batch * soakSeconds,
    ...Object.fromEntries(megabytes.map((mb, i) => [`minute${i + 1}`, mb])),
  };
}

async function measure(job, contenders, redis) {
  const { keys, batch, isAuth, soakSeconds } = job;
  const path = isAuth ? '/v1/auth/api' : '/v1/take';
  const script = isAuth ? [file('../http/clients.lua'), '4'] : [file('take.lua'), `${keys}`, `${batch ?? 0}`];
  const ports = new Map();
  for (const name of contenders) {
    const starting = name.endsWith('Redis')
      ? startDaemon(soakSeconds ? SMALL : OPEN, redis)
      : name === BARE
        ? startBare({ path, method: 'POST', body: isAuth ? undefined : '{"key":"a"}' })
        : startDaemon(LIVE);
    ports.set(name, (await starting).port);
  }
  if (soakSeconds)
    return Object.fromEntries(await Promise.all([...ports].map(async ([name, port]) => [name, await soak(port, job)])));
  const run = (port) => async (seconds) =>
    (batch ?? 1) * (await wrk(port, { path, seconds, script, connections: batch ? 8 : 64 }));
  const results = await inTurns(new Map([...ports].map(([name, port]) => [name, run(port)])));
  for (const [name, port] of ports)
    if (name !== BARE) assert.equal(await metric(port, 'rate_limited_requests_total'), 0, `refusals of ${name}`);
  return results;
}

export async function measureSideBySide(_, job, contenders) {
  const redis = await startRedis();
  return measure(job, contenders, redis).finally(() => redis.stop());
}
