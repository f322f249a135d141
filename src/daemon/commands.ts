// What each command does. Each resolves with its exit code.

import { published } from '../fleet/published.js';
import { DEFAULT_IPV6_PREFIX, grouper, parseAddress } from '../http/address.js';
import { jsonSchema } from './config/schema.js';
import { checkFile } from './config/settings.js';
import { DEFAULT_FILE, type Flags, Sources } from './config/sources.js';
import { printable } from './escapes.js';
import { Failure } from './failure.js';
import { ask } from './operator/client.js';
import type { Operation } from './operator/names.js';
import { limitsReport, REPORTS } from './operator/reports.js';

function print(flags: Flags, result: object, report: () => string): void {
  console.log(flags.json ? JSON.stringify(result) : report());
}

export async function daemon(flags: Flags): Promise<number> {
  if (Sources.pathOf(flags) === undefined && !Sources.hasLimit(flags))
    throw new Failure(
      `There is no ${DEFAULT_FILE} here. Give --config, or a limit: --rate 100 --per 1m --burst 20`,
      400,
    );
  if (flags.name !== undefined && !Sources.hasLimit(flags))
    throw new Failure('--name goes with --rate or --limit', 400);
  await (await import('./daemon.js')).runDaemon(flags);
  return 0;
}

export async function check(file: string | undefined, flags: Flags): Promise<number> {
  const config = file ?? Sources.pathOf(flags) ?? DEFAULT_FILE;
  const settings = await checkFile(config);
  const limits = settings.limits.map(({ name, algorithm, limit }) => ({ name, ...published(algorithm, limit) }));
  const redis = settings.fleet !== undefined;
  const verdict = `${printable(config)} is valid. ${redis ? 'Redis shares these limits.' : 'With no Redis, the daemon limits on its own.'}`;
  print(flags, { limits, redis }, () => `${limitsReport(limits)}\n${verdict}`);
  return 0;
}

export function schema(): number {
  console.log(JSON.stringify(jsonSchema(), null, 2));
  return 0;
}

/** An address as a log shows it may not be the key of any bucket. */
function noteSpelling(key: unknown): void {
  const address = typeof key === 'string' ? parseAddress(key) : undefined;
  const usual = address && grouper(DEFAULT_IPV6_PREFIX)(address);
  if (usual && usual !== key) console.error(`Note: by default, a limit by address keys this client as ${usual}`);
}

export async function operator<Name extends Operation>(name: Name, flags: Flags, body: object): Promise<number> {
  noteSpelling(Object(body).key);
  const result = await ask(flags, name, body);
  print(flags, result, () => REPORTS[name](result));
  return 'limits' in result && result.limits.some((limit) => 'error' in limit) ? 1 : 0;
}
