import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { afterAll, expect, test } from 'vitest';
import { sum } from '../support/limiters.js';
import { startRedis } from '../support/servers.js';
import { PAGES, promisedBy, snippetsOf } from './snippets.js';

const redis = await startRedis();
afterAll(() => redis.stop());

const root = fileURLToPath(new URL('../..', import.meta.url));
const run = (command, args, cwd) =>
  promisify(execFile)(command, args, {
    cwd,
    timeout: 60_000,
    env: { ...process.env, FORCE_COLOR: '0', NO_COLOR: undefined, REDIS_URL: redis.url },
  });

// An application with the packed tarball in its node_modules.
const app = mkdtempSync(join(tmpdir(), 'tokenwell-'));
afterAll(() => rmSync(app, { recursive: true }));
const installed = join(app, 'node_modules', 'tokenwell');
mkdirSync(installed, { recursive: true });
// Packed from a copy with no scripts: npm 10 runs `prepare` whatever it is told, which would rebuild under other tests.
const source = join(app, 'source');
const manifest = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
cpSync(join(root, 'dist'), join(source, 'dist'), { recursive: true });
writeFileSync(join(source, 'package.json'), JSON.stringify({ ...manifest, scripts: {} }));
await run('npm', ['pack', '--pack-destination', app], source);
const tarball = readdirSync(app).find((name) => name.endsWith('.tgz'));
await run('tar', ['-xzf', tarball, '--strip-components=1', '-C', installed], app);
const FRAMEWORKS = ['express', 'fastify', 'hono', '@hono'];
for (const name of [...Object.keys(manifest.dependencies), ...FRAMEWORKS, '@types'])
  symlinkSync(join(root, 'node_modules', name), join(app, 'node_modules', name));

async function runScript(name, text) {
  writeFileSync(join(app, name), text);
  return run(process.execPath, [name], app);
}

const USE = `
  const limiter = createLimiter({ rate: 1, per: '1h', burst: 1, clock: cachedClock() });
  console.log(limiter.allow('k'), limiter.allow('k'));`;

test.each([
  ['import', 'app.mjs', "import { cachedClock, createLimiter } from 'tokenwell';"],
  ['require', 'app.cjs', "const { cachedClock, createLimiter } = require('tokenwell');"],
])('%s works, and an hourly limiter that is never closed lets the process exit', async (_, name, load) => {
  expect(await runScript(name, load + USE)).toEqual({ stdout: 'true false\n', stderr: '' });
});

const USE_FLEET = `
  connect({ memory: true, thread: THREAD }).then(async (fleet) => {
    const quota = fleet.quota({ name: 'api', rate: 1, per: '1h', burst: 1, redisTimeout: '5s' });
    console.log((await quota.take()).allowed, (await quota.take()).allowed);
  });`;

test.each([
  ['import', 'fleet.mjs', "import { connect } from 'tokenwell/fleet';"],
  ['require', 'fleet.cjs', "const { connect } = require('tokenwell/fleet');"],
])('%s works for the fleet, with its thread', async (_, name, load) => {
  expect(await runScript(name, load + USE_FLEET.replace('THREAD', true))).toEqual({
    stdout: 'true false\n',
    stderr: '',
  });
});

test('the fleet works from a bundle, with no second file', async () => {
  const contents = `import { connect } from 'tokenwell/fleet';${USE_FLEET.replace('THREAD', false)}`;
  const options = { bundle: true, platform: 'node', format: 'cjs', write: false };
  const { warnings, outputFiles } = await build({ stdin: { contents, resolveDir: app }, ...options });
  expect(warnings).toEqual([]);
  expect((await runScript('bundle.cjs', outputFiles[0].text)).stdout).toBe('true false\n');
});

test('the root entry bundles without warnings or the fleet, ticker included', async () => {
  const contents = `import { cachedClock, createLimiter } from 'tokenwell';${USE}
    while (Atomics.load(new Int32Array(cachedClock().buffer), 0) === 0) await new Promise((done) => setTimeout(done, 1));`;
  const options = { bundle: true, platform: 'node', format: 'esm', write: false };
  const { warnings, outputFiles } = await build({ stdin: { contents, resolveDir: app }, ...options });
  expect(warnings).toEqual([]);
  expect(outputFiles[0].text).not.toMatch(/ioredis|cockatiel|ipaddr|src\/(fleet|http|metrics|daemon)\/\w+\.js/);
  expect((await runScript('bundle.mjs', outputFiles[0].text)).stdout).toBe('true false\n');
});

test('the types serve a strict project that compiles files in isolation', async () => {
  const text = `import { attachLimiter, createLimiter, type Decision, manualClock } from 'tokenwell';
    const limiter = attachLimiter(createLimiter({ rate: 1, burst: 1, clock: manualClock() }).handle);
    export const decision: Decision = limiter.take('k', 2);
    // @ts-expect-error a key is a string
    limiter.allow(5);
    import { Cluster, Redis } from 'ioredis';
    import { attachQuota, connect } from 'tokenwell/fleet';
    const [fleet] = await Promise.all([new Redis(), new Cluster([]), { port: 1 }, undefined].map((redis) => connect({ redis })));
    const quota = attachQuota(fleet!.quota({ name: 'api', rate: 1, burst: 1, onOutage: 'deny' }).handle);
    fleet!.on('policy', (name, { source }) => name.concat(source));
    export const later: Decision = await quota.withLimit({ rate: 2, burst: 2 }).take('k');
    import { takeAll, waitAll } from 'tokenwell';
    import { createErrorController } from 'tokenwell/adaptive';
    import { takeAll as takeAllLater } from 'tokenwell/fleet';
    const logins = createLimiter({ algorithm: 'sliding-log', limit: 5, per: '15m' });
    await logins.withLimit({ limit: 9 }).wait('k', 1, { timeout: '1s', signal: AbortSignal.timeout(5) });
    await waitAll([[logins, 'k'], [limiter]]);
    export const both: Decision[] = [takeAll([[logins]]), await takeAllLater([[logins, 'k', 2], [quota]])];
    createErrorController(quota, { min: 1, max: 2 }).report(true);
    // @ts-expect-error a window has no burst
    createLimiter({ algorithm: 'fixed-window', limit: 5, burst: 5 });
    // @ts-expect-error a forgotten await would admit everything
    quota.allow('k');`;
  expect(await checkTypes(text)).toBe('');
});

test.each(['http', 'express', 'fastify', 'hono', 'metrics'])(
  'tokenwell/%s can be required, and loads no framework or ioredis',
  async (name) => {
    const { stdout } = await runScript(
      'entry.cjs',
      `const entry = require('tokenwell/${name}');
    const packages = Object.keys(require.cache).filter((file) => /node_modules.(ioredis|fastify|hono|express|prom-client)./.test(file));
    console.log(typeof (entry.rateLimit ?? entry.registerMetrics), packages);`,
    );
    expect(stdout).toBe('function []\n');
  },
);

async function compile(files, more) {
  for (const [name, text] of Object.entries(files)) writeFileSync(join(app, name), text);
  const flags = `--noEmit --verbatimModuleSyntax --module nodenext --target es2023 --types node ${more}`.split(' ');
  const tsc = join(root, 'node_modules/typescript/bin/tsc');
  return (await run(process.execPath, [tsc, ...flags, ...Object.keys(files)], app).catch((error) => error)).stdout;
}

const checkTypes = (text) => compile({ 'typed.mts': text }, '--strict');

test("the middleware's types follow each framework", async () => {
  const text = `import { createServer } from 'node:http';
    import express, { type Request } from 'express';
    import Fastify from 'fastify';
    import { Hono } from 'hono';
    import { Registry } from 'prom-client';
    import { createLimiter, type Decision } from 'tokenwell';
    import { rateLimit as forExpress } from 'tokenwell/express';
    import { rateLimit as forFastify } from 'tokenwell/fastify';
    import { rateLimit as forHono } from 'tokenwell/hono';
    import { clientAddress, rateLimit } from 'tokenwell/http';
    import { registerMetrics } from 'tokenwell/metrics';
    const limiter = createLimiter({ rate: 1, burst: 1 });
    const seen: (Decision | undefined)[] = [];
    registerMetrics(new Registry(), [limiter]);
    const limit = rateLimit({ limiter, key: (request) => request.headers['x-api-key'] });
    createServer((request, response) => limit(request, response, () => seen.push(request.rateLimit)));
    import http2, { type Http2ServerRequest, type Http2ServerResponse } from 'node:http2';
    const forStreams = rateLimit<Http2ServerRequest, Http2ServerResponse>({ limiter, key: (request) => request.authority + clientAddress(request) });
    http2.createServer((request, response) => forStreams(request, response, () => seen.push(request.rateLimit)));
    express()
      .use(limit)
      .use(rateLimit({ limiter, key: (request: Request) => request.get('x-api-key') ?? clientAddress(request) }))
      .get('/:id', rateLimit({ limits: [limiter, { limiter, cost: async () => 2 }] }), (request) => {
        seen.push(request.rateLimit);
      });
    express()
      .use('/api', forExpress({ limiter, key: (request) => request.ip, refuse: (_, response) => response.json({}) }))
      .post('/:id', forExpress({ limiter, key: ({ body }) => body.user }), ({ params }) => void params.id.trim());
    const app = Fastify();
    await app.register(forFastify, { limiter, skip: (request) => request.routeOptions.url === '/' });
    app.get('/', { config: { rateLimit: { limiter, key: (request) => clientAddress(request) } } }, (request) => seen.push(request.rateLimit));
    // @ts-expect-error a route's cost is a number
    app.get('/', { config: { rateLimit: { cost: '5' } } }, () => '');
    type Env = { Variables: { user: string } };
    new Hono<Env>()
      .use(forHono<Env>({ limiter, key: (c) => c.get('user'), refuse: (c, { name }) => c.text(name) }))
      .get('/', forHono({ limiter }), (c) => c.json(seen.push(c.get('rateLimit'))));
    // @ts-expect-error a cost is a number
    rateLimit({ limiter, cost: () => '1' });`;
  expect(await checkTypes(text)).toBe('');
});

test('a handle sent to another process is refused there', async () => {
  const { stdout } = await runScript(
    'fork.mjs',
    `import { fork } from 'node:child_process';
    import { attachLimiter, createLimiter } from 'tokenwell';
    if (process.send === undefined) fork(process.argv[1]).send(createLimiter({ rate: 1, burst: 1 }).handle);
    else process.once('message', (handle) => {
      try { attachLimiter(handle); } catch (error) { console.log(error.code); }
    });`,
  );
  expect(stdout).toBe('TOKENWELL_BAD_HANDLE\n');
});

test('a process can make and drop limiters without end, and spawn while it holds many', async () => {
  const { stdout } = await runScript(
    'many.mjs',
    `import { execFileSync } from 'node:child_process';
    import { createLimiter } from 'tokenwell';
    const create = () => createLimiter({ rate: 1, burst: 1 });
    let passed = 0;
    for (let i = 0; i < 40_000; i++) if (create().allow('k')) passed++;
    const held = Array.from({ length: 1000 }, create);
    console.log(passed, String(execFileSync(process.execPath, ['-p', held.length])).trim());`,
  );
  expect(stdout).toBe('40000 1000\n');
});

test('holding limiters without end brings an error or nothing, never a crash', async () => {
  const { stdout } = await runScript(
    'hoard.mjs',
    `import { createLimiter } from 'tokenwell';
    const held = [];
    try {
      while (held.length < 20_000) held.push(createLimiter({ rate: 1, burst: 1 }));
    } catch (error) {
      if (error.code !== 'TOKENWELL_TOO_MANY_LIMITERS') throw error;
    }
    console.log(held.filter((limiter) => limiter.allow('k')).length);`,
  );
  expect(Number(stdout)).toBeGreaterThan(13_000);
});

const snippets = PAGES.flatMap((page) => snippetsOf(page).map((code, index) => [page, index, code]));

test.each(snippets)('%s: example %d prints what its comments say', async (_, __, code) => {
  expect(promisedBy(code)).not.toBe('');
  expect((await runScript('snippet.mjs', code)).stdout).toBe(promisedBy(code));
});

test('every example in the manual compiles against the types', async () => {
  const files = snippets.map(([page, index, code]) => [`${page.replace('/', '-')}-${index}.mjs`, code]);
  expect(await compile(Object.fromEntries(files), '--allowJs --checkJs --strict false')).toBe('');
});

test('the pool example grants at least the bursts and at most the limit', async () => {
  const { stdout } = await run(process.execPath, ['docs/examples/pool.js', '0.5'], root);
  const numbers = (pattern) => [...stdout.matchAll(pattern)].map(([, digits]) => Number(digits.replaceAll(',', '')));
  const [total] = numbers(/total granted: +([\d,]+)/g);
  expect(sum(numbers(/thread \d+: granted ([\d,]+),/g))).toBe(total);
  expect(total).toBeGreaterThan(100 * 500);
  expect(total).toBeLessThanOrEqual(numbers(/theoretical limit: +([\d,]+)/g)[0]);
});
