// Checked settings, in the forms that the library takes.

import { resolve } from 'node:path';
import type { RedisSetting } from '../../fleet/global/redis-connection.js';
import {
  type FleetSettings,
  parseConnect,
  parseQuota,
  type QuotaOptions,
  type QuotaSettings,
} from '../../fleet/options.js';
import { Clients } from '../../http/client.js';
import { parseStyles } from '../../http/fields.js';
import { ORIGIN } from '../../http/origin.js';
import { Warnings } from '../../http/warning.js';
import type { Problem } from './fields.js';
import { ACCESS, type Access, CONFIG, type Config, DEFAULT_PORT } from './schema.js';
import { type Flags, Sources } from './sources.js';

export interface LimitSettings extends QuotaSettings {
  readonly key: Config['limits'][string]['key'];
}

export interface RedisFleetSettings extends FleetSettings {
  readonly holder: { readonly redis: RedisSetting };
}

export interface AccessSettings extends Omit<Access, 'redis' | 'prefix'> {
  /** Undefined without Redis. */
  readonly fleet: RedisFleetSettings | undefined;
}

export interface Settings extends AccessSettings, Omit<Config, keyof Access | 'limits' | 'nodes' | '$schema'> {
  readonly limits: readonly LimitSettings[];
  /** With its absolute path. Undefined for a limit given by flags. */
  readonly file: { readonly path: string; readonly modifiedMs: number; readonly isRegular: boolean } | undefined;
}

function redisSetting(given: NonNullable<Access['redis']>): RedisSetting {
  if (typeof given === 'string') return given;
  const { tls, startupNodes, ...rest } = given;
  if ([given.host, given.sentinels, startupNodes].filter(Boolean).length !== 1)
    throw new Error('redis needs exactly one of host, sentinels and startupNodes');
  if (given.sentinels && !given.name) throw new Error("redis needs the primary's name to go with its sentinels");
  const options = { ...rest, ...(tls && { tls: tls === true ? {} : tls }) };
  return startupNodes ? { startupNodes, redisOptions: options } : options;
}

/** Runs the library's own checks, whose messages begin with the name of the option at fault. */
class Checks {
  private readonly problems: Problem[] = [];

  run<Value>(within: readonly PropertyKey[], check: () => Value): Value {
    try {
      return check();
    } catch (error) {
      const [, field = '', message = ''] = /^(\w+):? (.*)/s.exec((error as Error).message) ?? [];
      const isName = field === 'name';
      this.problems.push(
        isName ? { path: within, message: `is a name, which ${message}` } : { path: [...within, field], message },
      );
      return undefined as Value;
    }
  }

  conclude(sources: Sources): void {
    if (this.problems.length > 0) throw sources.failure(this.problems);
  }
}

function accessOf({ redis, prefix, nodes, ...rest }: Access & Pick<Config, 'nodes'>, checks: Checks): AccessSettings {
  const connect = (): FleetSettings =>
    parseConnect({ prefix, nodes, ...(redis === undefined ? { memory: true } : { redis: redisSetting(redis) }) });
  const fleet = checks.run([], connect) as RedisFleetSettings;
  const { host, socket, adminToken, port = socket === undefined ? DEFAULT_PORT : undefined } = rest;
  return { host, port, socket, adminToken, fleet: redis === undefined ? undefined : fleet };
}

/** For an operator's command, which must work while a limit in the file is wrong. */
export async function readAccess({ config, redis, prefix, socket }: Flags): Promise<AccessSettings> {
  const sources = await Sources.read({ config, redis, prefix, socket });
  const checks = new Checks();
  const access = accessOf(sources.parse(ACCESS), checks);
  checks.conclude(sources);
  return access;
}

export async function readAdminToken({ config }: Flags): Promise<string | undefined> {
  return (await Sources.read({ config })).parse(ACCESS.pick({ adminToken: true })).adminToken;
}

function settingsOf(sources: Sources): Settings {
  const config = sources.parse(CONFIG);
  const { socketMode, threads, drainDelay, logLevel, forwardAuth } = config;
  const checks = new Checks();
  const limits = Object.entries(config.limits).map(([name, { key, ...options }]) =>
    checks.run(['limits', name], () => ({ ...parseQuota({ ...options, name } as QuotaOptions), key })),
  );
  const access = accessOf(config, checks);
  checks.run(['forwardAuth'], () => new Clients(forwardAuth, ORIGIN, new Warnings()));
  checks.run(['forwardAuth'], () => parseStyles(forwardAuth.headers ?? false));
  checks.conclude(sources);
  const { file: read } = sources;
  const file = read && { path: resolve(read.path), modifiedMs: read.modifiedMs, isRegular: read.isRegular };
  return { ...access, socketMode, threads, drainDelay, logLevel, forwardAuth, limits, file };
}

export async function readSettings(flags: Flags): Promise<Settings> {
  return settingsOf(await Sources.read(flags));
}

/** It also rejects for a fault in a field that a variable beats, which would show only where that is not set. */
export async function checkFile(config: string): Promise<Settings> {
  const sources = await Sources.read({ config });
  const settings = settingsOf(sources);
  sources.preferFile();
  settingsOf(sources);
  return settings;
}
