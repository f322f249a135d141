import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { freePort, HOST, startRedis, until } from '../support/servers.js';
import { installed, promtool } from './programs.js';
import { registryOf } from './support.js';

const docs = (name) => fileURLToPath(new URL(`../../docs/${name}`, import.meta.url));
const read = (name) => readFileSync(docs(name), 'utf8');
const dashboard = JSON.parse(read('monitoring/dashboard.json'));
const queries = dashboard.panels.flatMap(({ targets = [] }) => targets.map(({ expr }) => expr));
const alerts = read('monitoring/alerts.yml').match(/(?<=- alert: )\w+/g);

test('promtool passes the tests of the alert rules, and each rule has one', () => {
  const { status, output } = promtool(['test', 'rules', docs('monitoring/alerts.test.yml')]);
  expect(status, output).toBe(0);
  expect([...new Set(read('monitoring/alerts.test.yml').match(/(?<=alertname: )\w+/g))]).toEqual(alerts);
});

test('the dashboard uses every series', () => {
  const names = registryOf()
    .getMetricsAsArray()
    .map(({ name }) => name);
  expect(names.filter((name) => !JSON.stringify(dashboard).includes(name))).toEqual([]);
});

describe('Prometheus, scraping the example', () => {
  const folder = mkdtempSync(join(tmpdir(), 'tokenwell-prometheus-'));
  const children = [];
  let redis;
  let address;

  function launch(command, args, variables) {
    const child = spawn(command, args, { stdio: 'ignore', env: { ...process.env, ...variables } });
    children.push({ child, exit: once(child, 'exit') });
  }

  async function api(path, parameters) {
    const response = await fetch(`http://${address}/api/v1/${path}?${new URLSearchParams(parameters)}`);
    const { data, error } = await response.json();
    if (error !== undefined) throw new Error(error);
    return data;
  }

  /** With the values that Grafana gives its variables at first. */
  const filled = (query) => query.replaceAll('$__rate_interval', '1m').replace(/\$(job|limit)/g, '.+');
  const valuesOf = async (query) => (await api('query', { query })).result.map(({ value }) => Number(value[1]));
  const rules = async () => (await api('rules')).groups[0].rules;

  async function expectData(query) {
    const values = await valuesOf(query);
    expect(values.length, query).toBeGreaterThan(0);
    expect(values.every(Number.isFinite), query).toBe(true);
  }

  beforeAll(async () => {
    const prometheus = installed('prometheus');
    redis = await startRedis();
    const PORT = await freePort();
    address = `${HOST}:${await freePort()}`;
    launch(process.execPath, [docs('examples/metrics.js')], { PORT, REDIS_URL: redis.url });
    const config = {
      global: { scrape_interval: '1s', evaluation_interval: '1s' },
      rule_files: [docs('monitoring/alerts.yml')],
      scrape_configs: [{ job_name: 'example', static_configs: [{ targets: [`${HOST}:${PORT}`] }] }],
    };
    const file = join(folder, 'prometheus.yml');
    writeFileSync(file, JSON.stringify(config));
    launch(prometheus, [`--config.file=${file}`, `--storage.tsdb.path=${folder}`, `--web.listen-address=${address}`]);
    await until(async () => (await valuesOf('rate(tokenwell_leased_tokens_total[1m]) > 0')).length > 0, 60_000);
  });

  afterAll(async () => {
    for (const { child } of children) child.kill('SIGKILL');
    await Promise.all([...children.map(({ exit }) => exit), redis?.stop()]);
    rmSync(folder, { recursive: true });
  });

  test.each(queries)('has data for %s', (query) => expectData(filled(query)));

  test.each([
    ['job', ['example']],
    ['limit', ['backend', 'clients']],
  ])("has values for the dashboard's variable %s", async (name, values) => {
    const { query } = dashboard.templating.list.find((variable) => variable.name === name);
    const [, series, label] = /^label_values\((.*), (\w+)\)$/.exec(filled(query));
    expect(await api(`label/${label}/values`, { 'match[]': series })).toEqual(values);
  });

  test.each(alerts)('has data for what %s compares', async (alert) => {
    const { query } = (await rules()).find(({ name }) => name === alert);
    const always = query.replace(/(>|==) [\d.]+/g, '>= 0');
    expect(always).not.toBe(query);
    await expectData(always);
  });

  test('raises the alert for an outage when Redis dies', async () => {
    await redis.kill();
    await until(async () => (await rules()).find(({ name }) => name === 'TokenwellOutage').state !== 'inactive');
    await until(async () => (await valuesOf('tokenwell_degraded_decisions_total > 0')).length > 0);
    expect(await valuesOf('up')).toEqual([1]);
  });
});
