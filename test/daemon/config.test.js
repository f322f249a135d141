// biome-ignore-all lint/suspicious/noTemplateCurlyInString: config files name variables so.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { readSettings } from '../../dist/src/daemon/config/settings.js';
import { command, DEPLOY, newFile, newFolder, TOKEN } from './support.js';

beforeEach(() => {
  for (const name of ['REDIS_URL', 'TOKENWELL_REDIS_URL', 'TOKENWELL_ADMIN_TOKEN']) vi.stubEnv(name, undefined);
});
afterEach(() => vi.unstubAllEnvs());

const read = (text, name, flags) => readSettings({ config: newFile(text, name), ...flags });
const messageFor = (...args) =>
  read(...args).then(
    () => 'no error',
    ({ message }) => message.replace(/^.*tokenwell\.\w+/gm, ''),
  );

const CLEAN = 'limits:\n  api:\n    rate: 1500\n    per: 1m\n    burst: 20\n';
const JSON_TEXT = '{\n\t"limits": {\n\t\t"api": { "rate": 1500, "per": "1m", "burst": 20 }\n\t}\n}';

test.each([
  ['clean', CLEAN],
  ['a BOM', `\ufeff${CLEAN}`],
  ['CRLF', CLEAN.replaceAll('\n', '\r\n')],
  ['CR', CLEAN.replaceAll('\n', '\r')],
  ['comments and a marker', `# Größe\n---\n${CLEAN.replaceAll('\n', ' # note\n\n')}`],
  ['1 minute', CLEAN.replace('1m', '1 minute')],
  ['60s', CLEAN.replace('1m', '60s')],
  ['a unit in capitals', CLEAN.replace('1m', '"1 Minute "')],
  ['quoted numbers', CLEAN.replace('1500', '"1500"').replace('20', "'20'")],
  ['other spellings of numbers', CLEAN.replace('1500', '1_500').replace('20', '2.0e1')],
  ['a leading zero', CLEAN.replace('20', '020')],
  ['an anchor', 'x-base: &base { per: 1m, burst: 9 }\nlimits:\n  api: { <<: *base, rate: 1500, burst: 20 }'],
  ['a variable with a default', CLEAN.replace('20', '${TOKENWELL_TEST_BURST:-20}')],
  ['JSON', JSON_TEXT, 'tokenwell.json'],
  [
    'JSON with a BOM, CRLF, comments and a last comma',
    `\ufeff// a\r\n${JSON_TEXT.replace('20 }', '20, /* b */ }')}`,
    'tokenwell.json',
  ],
])('a file with %s gives the same limit', async (_, text, name) => {
  expect((await read(text, name)).limits).toMatchObject([
    { name: 'api', algorithm: 'token-bucket', limit: { rate: 1500, perMs: 60_000, burst: 20 } },
  ]);
});

test.each([
  [CLEAN.replace('1m', '60'), ':4: limits.api.per has no unit: write 60s or 60ms'],
  [CLEAN.replace('1m', '1M'), ':4: limits.api.per is ambiguous'],
  [CLEAN.replace('1m', 'minutely'), ':4: limits.api.per must be a duration'],
  [CLEAN.replace('1500', '1,500'), ":3: limits.api.rate must be a number such as 1000 or 0.5, but got '1,500'"],
  [CLEAN.replace('1500', '1.500'), ':3: limits.api.rate is ambiguous: write 1500 or 1.5'],
  [CLEAN.replace('1500', ''), ':3: limits.api.rate must be a number'],
  [CLEAN.replace('1500', '-1'), ':3: limits.api.rate must be a finite number, 0 or more'],
  [CLEAN.replace('20', '2.5'), ':5: limits.api.burst must be a whole number'],
  [CLEAN.replace('burst', 'brust'), ':5: limits.api.brust is unknown. The fields here are algorithm, rate'],
  [CLEAN.replace('    burst: 20\n', ''), ':2: limits.api.burst is required'],
  [`${CLEAN}    limit: 5`, ':6: limits.api.limit is not an option of a token-bucket'],
  [`${CLEAN}    algorithm: gcra`, ':6: limits.api.algorithm must be one of token-bucket'],
  [`${CLEAN}    key: { heder: a }`, ':6: limits.api.key.heder is unknown'],
  [`${CLEAN}    rate: 2`, ":6: 'rate' is given twice"],
  [CLEAN.replace('    per', '\tper'), ':4: not valid YAML or JSON: Tabs are not allowed'],
  [CLEAN.replace('per: ', 'per:\u00a0'), ':4: this line has a no-break'],
  [CLEAN.replace('api', '__proto__'), ':2: __proto__ cannot be a name'],
  [CLEAN.replace('api', '""'), 'is a name, which must be text of 1 to 256'],
  [CLEAN.replace('20', '*twenty'), ':5: an alias has no anchor'],
  [`${CLEAN}---\n${CLEAN}`, ':6: a second document'],
  ['limits:\n  - name: api', ':1: limits must map each name to its limit'],
  ['limits: {}', ':1: limits is empty'],
  ['', ':1: the file must hold a map'],
  [`${CLEAN}port: 99999`, ':6: port must be a whole number from 0 to 65535'],
  [`${CLEAN}prefix: null`, ":6: 'prefix' is null"],
  [`${CLEAN}adminToken: $TOKENWELL_SECRET_TOKEN`, ':6: adminToken looks like a variable'],
  [`${CLEAN}host: 127.0.0.1:80`, ':6: host must be a name or an address'],
  ['limits:\n  api: { rate: ${RATE} }', ':2: inside { } or [ ], a value'],
  [`${CLEAN}redis:`, ':6: redis must be a URL'],
  [`${CLEAN}redis: \${TOKENWELL_TEST_UNSET}`, ':6: redis needs the variable TOKENWELL_TEST_UNSET'],
  [`${CLEAN}redis:\n  host: a\n  port: b`, ':8: redis.port must be a number'],
  [`${CLEAN}redis: { password: a }`, ':6: redis needs exactly one of host'],
  [`${CLEAN}forwardAuth:\n  trustProxy: 10.0.0.0/33`, ':7: forwardAuth.trustProxy must be'],
  [Buffer.from(`\ufeff${CLEAN}`, 'utf16le'), ': the file is not UTF-8'],
  [`${CLEAN}${'#'.repeat(2 ** 20)}`, ': the file is larger than'],
  [`limits: {${Array.from({ length: 1001 }, (_, i) => `a${i}: {}`)}}`, ':1: limits has more than 1000'],
])('bad file %# is reported with its cause', async (text, message) => {
  expect(await messageFor(text)).toContain(message);
});

test('all faulty limits are reported at once', async () => {
  expect((await messageFor('limits:\n  a: { rate: 1 }\n  b: { burst: 1 }')).match(/^:\d: \S+/gm)).toEqual([
    ':2: limits.a.burst',
    ':3: limits.b.rate',
  ]);
});

test.each([
  'redis: redis://:hunter2@host:port',
  'redis: "redis://:hunter2@host',
  'redis: !hunter2 x',
  'redis: { host: a, password: *hunter2 }',
  'redis:\n  host: a\n  password: |hunter2',
  'redis: [redis://:hunter2@host]',
  'redis://:hunter2@host: 1',
  'adminToken: hunter2',
  'redis: { host: a, password:hunter2 }',
  'redis: { host: a, password: x,hunter2 }',
])('no secret is shown of %j', async (line) => {
  const { code, stdout, stderr } = await command(['check', newFile(`${CLEAN}${line}\n`)]);
  expect([code, /tokenwell\.yaml:\d+: /.test(stderr)]).toEqual([1, true]);
  expect(stdout + stderr).not.toContain('hunter2');
});

test('names and secrets stay the text that they are, whatever a variable holds', async () => {
  vi.stubEnv('TOKENWELL_TEST_USER', 'a: "b" # $&');
  const redis = 'redis:\n  host: h\n  password: 007\n  name: $${KEPT}\n  username: ${TOKENWELL_TEST_USER}';
  const { limits, fleet } = await read(`${CLEAN.replace('api', '1e3')}${redis}`);
  expect([limits[0].name, fleet.holder.redis]).toEqual([
    '1e3',
    { host: 'h', password: '007', name: '${KEPT}', username: 'a: "b" # $&' },
  ]);
});

test('a flag beats TOKENWELL_REDIS_URL, which beats the file, which beats REDIS_URL', async () => {
  const chosen = async (text, flags) => (await read(CLEAN + text, undefined, flags)).fleet?.holder.redis;
  expect(await chosen('')).toBe(undefined);
  vi.stubEnv('REDIS_URL', 'redis://shared');
  expect([await chosen(''), await chosen('redis: redis://file')]).toEqual(['redis://shared', 'redis://file']);
  vi.stubEnv('TOKENWELL_REDIS_URL', 'redis://own');
  expect(await chosen('redis: ${TOKENWELL_TEST_UNSET}')).toBe('redis://own');
  expect(await chosen('', { redis: 'redis://flag' })).toBe('redis://flag');
  vi.stubEnv('TOKENWELL_REDIS_URL', '');
  await expect(chosen('')).rejects.toThrow(/^TOKENWELL_REDIS_URL must be a URL.*empty/);
});

test('check lists the limits, and its exit code tells whether the file is good', async () => {
  const good = await command(['check', '--json'], { cwd: DEPLOY });
  expect([good.code, JSON.parse(good.stdout).limits]).toEqual([
    0,
    [
      { name: 'api', algorithm: 'token-bucket', rate: 100, perMs: 60_000, burst: 20 },
      { name: 'login', algorithm: 'sliding-log', limit: 5, perMs: 900_000 },
    ],
  ]);
  expect((await command(['check', '--config', join(DEPLOY, 'tokenwell.yaml')])).stdout).toMatch(/login .* 5 per 15m/);
  const missing = await command(['check', join(newFolder(), 'none.yaml'), '--json']);
  expect([missing.code, JSON.parse(missing.stdout).error]).toEqual([1, expect.stringContaining('cannot read')]);
});

test.each([
  ['redis: { host: a, prot: 1 }', ':6: a field of redis is unknown'],
  ['redis: http://a', ':6: redis must be'],
  ['adminToken: short', ':6: adminToken must be 16'],
  ['redis: redis://file', undefined],
  ['redis: ${TOKENWELL_TEST_UNSET}', undefined],
])('check judges %j even while a variable beats it', async (line, message) => {
  const env = { TOKENWELL_REDIS_URL: 'redis://own', TOKENWELL_ADMIN_TOKEN: TOKEN };
  expect(await command(['check', newFile(CLEAN + line)], { env })).toMatchObject(
    message === undefined ? { code: 0, stderr: '' } : { code: 1, stderr: expect.stringContaining(message) },
  );
});

test('the schema in the docs is the one that the command prints', async () => {
  const kept = JSON.parse(readFileSync(join(DEPLOY, 'tokenwell.schema.json')));
  expect(JSON.parse((await command(['schema'])).stdout)).toEqual(kept);
});

test("the manual's files are valid", async () => {
  vi.stubEnv('REDIS_PASSWORD', 'secret');
  const [configMap] = parseAllDocuments(readFileSync(join(DEPLOY, 'kubernetes.yaml'), 'utf8'));
  const blocks = readFileSync(join(DEPLOY, '../daemon.md'), 'utf8').matchAll(/```yaml\n(.*?)```/gs);
  for (const text of [configMap.getIn(['data', 'tokenwell.yaml']), ...Array.from(blocks, ([, block]) => block)])
    expect((await read(text)).limits[0].name).toBe('api');
});
