import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { Counter, Registry } from 'prom-client';
import { attachLimiter, createLimiter } from 'tokenwell';
import { attachQuota } from 'tokenwell/fleet';
import { registerMetrics } from 'tokenwell/metrics';
import { expect, test } from 'vitest';
import { join, runNode } from '../fleet/support/fleets.js';
import { promtool } from './programs.js';
import { registryOf, samplesOf, scrape } from './support.js';

const path = (name) => fileURLToPath(new URL(name, import.meta.url));
const limiterNamed = (name) => createLimiter({ name, rate: 0, burst: 2 });
const quotaNamed = async (name, options) =>
  (await join({ memory: true, ...options })).quota({ name, rate: 0, burst: 2 });
const duplicate = expect.objectContaining({ code: 'TOKENWELL_DUPLICATE' });

async function labelsOf(registry, series, label) {
  return (await registry.getSingleMetric(series).get()).values.map(({ labels }) => labels[label]);
}
const limitsIn = (registry) => labelsOf(registry, 'rate_limited_requests_total', 'limit');
const fleetsIn = (registry) => labelsOf(registry, 'tokenwell_redis_errors_total', 'fleet');

test('promtool objects to nothing but the two fixed names that end in _gauge, whatever the limits are called', async () => {
  const name = 'a "b"\n\\n} 1 é';
  const text = await registryOf(limiterNamed(name), await quotaNamed('api', { prefix: name })).metrics();
  expect(text).toContain('\nrate_limited_requests_total{limit="a \\"b\\"\\n\\\\n} 1 é"} 0\n');
  expect(promtool(['check', 'metrics'], text).output.split('\n')).toEqual([
    "quota_remaining_gauge metric name should not include type 'gauge'",
    "token_bucket_capacity_gauge metric name should not include type 'gauge'",
  ]);
});

test('the manual lists every series with its aggregator, and no other', async () => {
  const manual = readFileSync(path('../../docs/metrics.md'), 'utf8');
  const listed = [...manual.matchAll(/^\| `(\w+)` +\| (\w+) +\| (\w+) +\|/gm)].map((row) => row.slice(1));
  const metrics = await registryOf().getMetricsAsJSON();
  expect(listed).toEqual(metrics.map(({ name, type, aggregator }) => [name, type, aggregator]));
});

test('one limit with 100,000 keys has as many series as with one key', async () => {
  const limiter = limiterNamed('local');
  const quota = await quotaNamed('api');
  const registry = registryOf(limiter, quota);
  const useKeys = async (count) => {
    const keys = Array.from({ length: count }, (_, i) => `key ${i}`);
    limiter.allowMany(keys);
    await Promise.all(keys.map((key) => quota.take(key)));
    return (await samplesOf(registry)).map(({ name, labels }) => [name, labels]);
  };
  const withOne = await useKeys(1);
  expect(withOne).toHaveLength(12 + 17 + 18);
  expect(await useKeys(100_000)).toEqual(withOne);
});

test('an OpenMetrics registry gets each suffix once, and takes more limits after a scrape', async () => {
  const registry = new Registry(Registry.OPENMETRICS_CONTENT_TYPE);
  registerMetrics(registry, [limiterNamed('a')]);
  await registry.metrics();
  registerMetrics(registry, [await quotaNamed('b')]);
  const text = await registry.metrics();
  expect(text).toContain(
    '# TYPE rate_limited_requests counter\nrate_limited_requests_total{limit="a"} 0\nrate_limited_requests_total{limit="b"} 0\n',
  );
  const families = text.match(/^# TYPE \w+/gm);
  expect(new Set(families).size).toBe(families.length);
});

test('default labels, merging and resetMetrics leave the totals as they are', async () => {
  const limiter = limiterNamed('api');
  const registry = registryOf(limiter);
  limiter.allow('k', 3);
  registry.setDefaultLabels({ app: 'shop', limit: 'none' });
  registry.resetMetrics();
  expect(await registry.metrics()).toContain('rate_limited_requests_total{limit="api",app="shop"} 1');
  expect((await samplesOf(registry))[0].labels).toEqual({ limit: 'api', app: 'shop' });
  expect(await Registry.merge([new Registry(), registry]).metrics()).toContain(
    'rate_limited_requests_total{limit="api"} 1',
  );
});

test('an AggregatorRegistry adds up what workers count, and not what they share', async () => {
  const lines = (await runNode([path('cluster.js')])).split('\n');
  expect(lines).toEqual(
    expect.arrayContaining([
      'rate_limited_requests_total{limit="local"} 2',
      'tokenwell_allowed_requests_total{limit="local"} 13',
      'tokenwell_allowed_requests_total{limit="api"} 15',
      'token_bucket_capacity_gauge{limit="local"} 0',
      'quota_remaining_gauge{limit="api"} 5',
      'tokenwell_burst_tokens{limit="api"} 20',
      'tokenwell_limit_info{limit="api",algorithm="token-bucket",kind="quota",fleet="tokenwell"} 1',
    ]),
  );
  expect(lines.filter((line) => line.startsWith('tokenwell_redis_latency_seconds'))).toHaveLength(15);
});

test('views and attachments are one set of series, with the limit that they came from', async () => {
  const plan = { rate: 9, burst: 9 };
  const [limiter, quota] = [limiterNamed('local'), await quotaNamed('api')];
  const registry = registryOf(limiter.withLimit(plan), attachLimiter(limiter.handle), quota.withLimit(plan));
  registerMetrics(registry, [limiter, quota, attachQuota(quota.handle)]);
  expect(await limitsIn(registry)).toEqual(['local', 'api']);
  for (const name of ['local', 'api'])
    expect(await scrape(registry, name)).toMatchObject({ tokenwell_burst_tokens: 2, token_bucket_capacity_gauge: 2 });
});

test('a limit stays until every call that added it is undone, and its name is then free', async () => {
  const [a, b] = [limiterNamed('a'), limiterNamed('b')];
  const registry = new Registry();
  const removeFirst = registerMetrics(registry, [a, b, b]);
  const removeSecond = registerMetrics(registry, [a]);
  removeFirst();
  removeFirst();
  expect(await limitsIn(registry)).toEqual(['a']);
  removeSecond();
  expect(await samplesOf(registry)).toEqual([]);
  registerMetrics(registry, [limiterNamed('a')]);
  expect(await limitsIn(registry)).toEqual(['a']);
});

test('a registry that was cleared starts afresh', async () => {
  const registry = registryOf(limiterNamed('a'), limiterNamed('b'));
  registry.clear();
  registerMetrics(registry, [limiterNamed('a')]);
  expect(await limitsIn(registry)).toEqual(['a']);
});

test('quotas of one fleet share its series, and two fleets keep apart', async () => {
  const fleet = await join({ memory: true });
  const registry = new Registry();
  const [removeA, removeB] = ['a', 'b'].map((name) =>
    registerMetrics(registry, [fleet.quota({ name, rate: 0, burst: 1 })]),
  );
  registerMetrics(registry, [await quotaNamed('c'), await quotaNamed('d', { prefix: 'other' })]);
  expect(await labelsOf(registry, 'tokenwell_limit_info', 'fleet')).toEqual([
    'tokenwell',
    'tokenwell',
    'tokenwell#2',
    'other',
  ]);
  removeA();
  expect(await fleetsIn(registry)).toEqual(['tokenwell', 'tokenwell#2', 'other']);
  removeB();
  expect(await fleetsIn(registry)).toEqual(['tokenwell#2', 'other']);
});

test('two limits with one name are refused, and nothing is added', async () => {
  const registry = registryOf(limiterNamed('a'));
  for (const clash of [
    [limiterNamed('a')],
    [await quotaNamed('a')],
    [limiterNamed('c'), limiterNamed('c')],
    [limiterNamed('\ud800'), limiterNamed('\ud801')],
  ])
    expect(() => registerMetrics(registry, [limiterNamed('b'), ...clash])).toThrow(duplicate);
  expect(await limitsIn(registry)).toEqual(['a']);
});

test("a metric of the application's own with one of the names is refused, and nothing is added", () => {
  const registry = new Registry();
  const own = new Counter({ name: 'quota_replenish_events_total', help: 'Own', registers: [registry] });
  expect(() => registerMetrics(registry, [limiterNamed('a')])).toThrow(duplicate);
  expect(registry.getMetricsAsArray()).toEqual([own]);
});

test.each([
  [[undefined, []], 'registry must be a prom-client Registry, but got undefined'],
  [[Registry, []], 'registry must be a prom-client Registry, but got a function'],
  [[new Registry(), limiterNamed('a')], 'limits must be an array of limiters and quotas, but got an object'],
  [[new Registry(), [limiterNamed('a').handle]], 'limits[0] must be a limiter or a quota, but got an object'],
  [[new Registry(), Array(1)], 'limits[0] must be a limiter or a quota, but got undefined'],
])('bad arguments are named: %#', (args, message) => {
  expect(() => registerMetrics(...args)).toThrow(new TypeError(message));
});

test.each([
  ['index.js', /src\/limiter\/limiter/, /metrics|census/],
  ['metrics/index.js', /src\/fleet\/quota/, /prom-client|ioredis|cockatiel|reconciler/],
])('%s loads only what it needs', async (entry, needed, unwanted) => {
  const options = { bundle: true, platform: 'node', write: false, metafile: true, absWorkingDir: path('../..') };
  const { metafile } = await build({ entryPoints: [`dist/src/${entry}`], format: 'esm', ...options });
  const files = Object.keys(metafile.inputs).join('\n');
  expect(files).toMatch(needed);
  expect(files).not.toMatch(unwanted);
});
