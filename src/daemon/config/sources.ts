// Settings as they were given: flags over the environment over the file. Each remembers where it came from.

import { existsSync } from 'node:fs';
import type { z } from 'zod';
import { Failure } from '../failure.js';
import { fieldName, type Problem, parseWith } from './fields.js';
import { type ConfigFile, readConfigFile } from './file.js';

export type Flags = Readonly<Record<string, string | undefined>>;

export const DEFAULT_FILE = 'tokenwell.yaml';
const SETTING_FLAGS = ['redis', 'prefix', 'nodes', 'host', 'port', 'socket', 'threads', 'drainDelay', 'logLevel'];
const LIMIT_FLAGS = ['algorithm', 'rate', 'per', 'burst', 'limit'];
const VARIABLES = { redis: 'TOKENWELL_REDIS_URL', adminToken: 'TOKENWELL_ADMIN_TOKEN' };
const REFERENCE = /\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}/g;
const MOST_SHOWN = 20;

function flagOf(field: PropertyKey): string {
  return `--${String(field).replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
}

/** After parsing, so that a variable's value stays one value, whatever it holds. */
function expand(value: unknown, path: readonly PropertyKey[], problems: Problem[]): unknown {
  if (typeof value === 'string') {
    // As a secret, that text would be one that anyone can read.
    if (/^\$\(?[A-Z_][A-Z\d_]*\)?$/.test(value))
      problems.push({
        path,
        message: 'looks like a variable, which needs braces. If it is meant as it is, put it in one',
      });
    return value.replace(REFERENCE, (all, escaped: string, name: string, fallback: string | undefined) => {
      const found = escaped ? all.slice(1) : process.env[name] || fallback;
      if (found === undefined)
        problems.push({ path, isUnset: true, message: `needs the variable ${name}, which is empty or not set` });
      return found ?? '';
    });
  }
  // No field is deeper, and an alias can make a tree endless.
  if (typeof value !== 'object' || value === null || path.length > 4) return value;
  if (Array.isArray(value)) return value.map((each, index) => expand(each, [...path, index], problems));
  return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, expand(each, [...path, key], problems)]));
}

/** A missing space, or a comma with no quotes, makes a field's name of a password. */
function shownName({ path, isUnknown }: Problem): string {
  const isPlain = /^[\w$-]+$/.test(String(path.at(-1)));
  if (!isUnknown || (isPlain && path[0] !== 'redis')) return fieldName(path);
  return `a field${path.length > 1 ? ` of ${fieldName(path.slice(0, -1))}` : ''}${isPlain ? '' : ', whose colon may lack its space,'}`;
}

export class Sources {
  /** What beats the file, with the name by which it was given. */
  private readonly above = new Map<PropertyKey, { value: unknown; origin: string }>();

  private constructor(
    flags: Flags,
    readonly file: ConfigFile | undefined,
  ) {
    const give = (field: string, value: unknown, origin: string): unknown =>
      value !== undefined && this.above.set(field, { value, origin });
    // Many programs share this variable, so it yields to the file.
    if (file?.tree.redis === undefined) give('redis', process.env.REDIS_URL || undefined, 'REDIS_URL');
    for (const [field, name] of Object.entries(VARIABLES)) give(field, process.env[name], name);
    for (const field of SETTING_FLAGS) give(field, flags[field], flagOf(field));
    const limit = Object.fromEntries(LIMIT_FLAGS.map((field) => [field, flags[field]]));
    if (file === undefined) give('limits', { [flags.name ?? 'default']: limit }, '--name');
  }

  static hasLimit(flags: Flags): boolean {
    return LIMIT_FLAGS.some((field) => flags[field] !== undefined);
  }

  /** Undefined if no file is named or lies at hand, or if the flags give a limit. */
  static pathOf(flags: Flags): string | undefined {
    if (Sources.hasLimit(flags)) return undefined;
    return flags.config ?? (process.env.TOKENWELL_CONFIG || (existsSync(DEFAULT_FILE) ? DEFAULT_FILE : undefined));
  }

  static async read(flags: Flags): Promise<Sources> {
    const path = Sources.pathOf(flags);
    return new Sources(flags, path === undefined ? undefined : await readConfigFile(path));
  }

  /** From now on the file beats all else, but for its fields that need a variable which is not set. */
  preferFile(): void {
    for (const [field, value] of Object.entries(this.file?.tree ?? {})) {
      const problems: Problem[] = [];
      expand(value, [field], problems);
      if (!problems.some(({ isUnset }) => isUnset)) this.above.delete(field);
    }
  }

  /** Only what the schema has a field for is expanded, so a variable that nothing uses need not be set. */
  parse<Schema extends z.ZodObject>(schema: Schema): z.output<Schema> {
    const given: Record<PropertyKey, unknown> = {};
    const problems: Problem[] = [];
    for (const [field, value] of Object.entries(this.file?.tree ?? {})) {
      if (field.startsWith('x-') || this.above.has(field)) continue;
      given[field] = field in schema.shape ? expand(value, [field], problems) : value;
    }
    if (problems.length > 0) throw this.failure(problems);
    for (const [field, { value }] of this.above) given[field] = value;
    return parseWith(schema, given, (all) => this.failure(all)) as z.output<Schema>;
  }

  failure(problems: readonly Problem[]): Failure {
    const lines = problems.slice(0, MOST_SHOWN).map((problem) => `${this.locate(problem)} ${problem.message}`);
    if (problems.length > MOST_SHOWN) lines.push(`and ${problems.length - MOST_SHOWN} more`);
    const isMisuse = problems.every(({ path }) => this.above.get(path[0]!)?.origin.startsWith('--'));
    return new Failure(lines.join('\n'), isMisuse ? 400 : 500);
  }

  private locate(problem: Problem): string {
    const { path } = problem;
    const origin = this.above.get(path[0]!)?.origin;
    if (origin === undefined) return `${this.file!.path}:${this.file!.lineOf(path)}: ${shownName(problem)}`;
    return path.length > 2 ? flagOf(path[2]!) : origin;
  }
}
