import type { Algorithm, Limit } from '../algorithms/limit.js';
import { type Duration, durationMs } from '../clock/duration.js';
import { monotonicClock } from '../clock/monotonic.js';
import type { Clock, ClockHandle } from '../clock/reader.js';
import { invalid } from '../errors.js';
import { checkNames } from '../limiter/arguments.js';
import { refuseOptions } from '../limiter/limits.js';
import {
  type AlgorithmOptions,
  COMMON_OPTIONS,
  type CommonOptions,
  checkClock,
  parseOptions,
  START_OPTIONS,
} from '../limiter/options.js';
import type { RedisSetting } from './global/redis-connection.js';

export interface BreakerOptions {
  /** Failed calls in a row after which decisions stop waiting for the global bucket. Default 3. */
  failures?: number | undefined;
  /** How long it is then left alone between tries. Default 500 ms. */
  retryAfter?: Duration | undefined;
}

/** Exactly one of `redis`, `cluster` and `memory` is needed. */
export interface ConnectOptions {
  /** A URL, ioredis options, `{ startupNodes, ...options }` for a Cluster, or your own client. */
  redis?: RedisSetting | undefined;
  /** The `node:cluster` primary holds the global buckets. It must connect too. */
  cluster?: boolean | undefined;
  /** This fleet holds its own global buckets, for development and tests. */
  memory?: boolean | undefined;
  /** Only with `memory`. */
  clock?: Clock | undefined;
  /** Of Redis keys. Default `'tokenwell'`. */
  prefix?: string | undefined;
  /** The fleet's size, for an outage before any heartbeat was read. Default 1. */
  nodes?: number | undefined;
  /** Runs the reconciler on a thread of its own, so that a busy main thread does not hold up the workers. */
  thread?: boolean | undefined;
  breaker?: BreakerOptions | undefined;
}

export type OutageRule = 'share' | 'deny' | 'allow';

export type QuotaOptions = AlgorithmOptions & FleetOptions;

export interface FleetOptions extends CommonOptions {
  /** Nodes that declare the same name share its buckets. */
  name: string;
  /** Without the global bucket: each node enforces its share (the default), refuses all, or admits all. */
  onOutage?: OutageRule | undefined;
  /** The longest that a decision waits for the global bucket. Default 100 ms. */
  redisTimeout?: Duration | undefined;
  /** For a token bucket: how long leased tokens live, up to a second. 0 asks for every decision. Default 100 to 250 ms, from the limit. */
  lease?: Duration | undefined;
}

export interface BreakerSettings {
  readonly failures: number;
  readonly retryAfterMs: number;
}

export interface FleetSettings {
  readonly holder: { readonly redis: RedisSetting } | 'cluster' | 'memory';
  readonly clock: ClockHandle;
  readonly prefix: string;
  readonly nodes: number;
  readonly thread: boolean;
  readonly breaker: BreakerSettings;
  /** An operator's tool, which the fleet must not count as a node. */
  readonly isObserver: boolean;
}

export interface QuotaSettings {
  readonly name: string;
  readonly algorithm: Algorithm;
  readonly limit: Limit;
  readonly maxKeys: number;
  readonly evicts: boolean;
  readonly maxWaiters: number;
  readonly onOutage: OutageRule;
  readonly timeoutMs: number;
  readonly leaseMs: number | undefined;
}

const CONNECT_OPTIONS = ['redis', 'cluster', 'memory', 'clock', 'prefix', 'nodes', 'thread', 'breaker'];
const QUOTA_OPTIONS = [...COMMON_OPTIONS, 'onOutage', 'redisTimeout', 'lease'];
const OUTAGE_RULES = ['share', 'deny', 'allow'];

/** A block must reach every node within a second, and stock is spent without asking. */
const LONGEST_LEASE_MS = 1000;
const MAX_PREFIX_LENGTH = 256;

function checkCount(argument: string, value: number): void {
  if (!Number.isSafeInteger(value) || value < 1) throw invalid(argument, 'a whole number, 1 or more', value, 'number');
}

// No message shows the URL, which may hold a password.
function parseUrl(text: string): string {
  const url = text.trim();
  if (/^\/[^/]/.test(url)) return url;
  const problem = (cause: string): Error =>
    new RangeError(`redis must be a URL such as 'redis://127.0.0.1:6379' or a socket's path, but ${cause}`);
  if (url === '') throw problem('it is empty');
  if (!/^rediss?:\/\//i.test(url)) throw problem('it does not begin with redis:// or rediss://');
  const encode = 'Percent-encode any / ? # % or @ in a password';
  if (!URL.canParse(url) || /%(?![\da-f]{2})/i.test(url)) throw problem(`it is malformed. Check its port. ${encode}`);
  const { hostname, pathname, search, hash } = new URL(url);
  if (hostname === '') throw problem('it names no host');
  if (!/^\/?\d*$/.test(pathname) || hash !== '' || search.includes('@'))
    throw problem(`what follows its host is not the number of a database. ${encode}`);
  // ioredis turns TLS on only for a scheme in lower case.
  return url.replace(/^\w+/, (scheme) => scheme.toLowerCase());
}

function parseRedis(redis: RedisSetting, thread: boolean): RedisSetting {
  if (typeof redis === 'string') return parseUrl(redis);
  const isClient = typeof Object(redis).callBuffer === 'function';
  // Another library's client or options would otherwise pass for ioredis options that name localhost.
  if (!isClient && (typeof redis !== 'object' || redis === null || Array.isArray(redis) || 'connect' in redis))
    throw invalid('redis', 'a URL, ioredis options or an ioredis client', redis);
  if (!isClient && ('url' in redis || 'socket' in redis))
    throw new TypeError('redis has a `url` or `socket`, which ioredis ignores. Pass the URL itself, or host and port');
  if (!thread) return redis;
  try {
    return structuredClone(redis);
  } catch {
    throw new TypeError(
      'thread needs a redis URL, or options with no function in them: a client cannot change threads',
    );
  }
}

function parseBreaker(options: BreakerOptions): BreakerSettings {
  checkNames(options, ['failures', 'retryAfter']);
  const { failures = 3, retryAfter = 500 } = options;
  checkCount('breaker.failures', failures);
  return { failures, retryAfterMs: durationMs('breaker.retryAfter', retryAfter) };
}

export function parseConnect(options: ConnectOptions): FleetSettings {
  checkNames(options, CONNECT_OPTIONS);
  const { redis, cluster = false, memory = false, thread = false, prefix = 'tokenwell', nodes = 1 } = options;
  const { clock = monotonicClock(), breaker = {} } = options;
  for (const [name, value] of Object.entries({ cluster, memory, thread })) {
    if (typeof value !== 'boolean') throw invalid(name, 'true or false', value);
  }
  const chosen = [redis !== undefined, cluster, memory].filter(Boolean).length;
  if (chosen !== 1) {
    const unset = chosen === 0 && 'redis' in options ? ', but redis is undefined. Is its variable set?' : '';
    throw new TypeError(`connect needs exactly one of redis, cluster: true and memory: true${unset}`);
  }
  if (options.clock !== undefined && !memory) throw new TypeError('clock goes only with memory: true');
  if (cluster && thread) throw new TypeError('thread does not go with cluster: only a main thread reaches the primary');
  checkClock(clock);
  checkCount('nodes', nodes);
  if (typeof prefix !== 'string' || prefix === '' || prefix.length > MAX_PREFIX_LENGTH || /\p{Surrogate}/u.test(prefix))
    throw invalid('prefix', `text of 1 to ${MAX_PREFIX_LENGTH} characters`, prefix, 'string');
  const holder = redis === undefined ? (cluster ? 'cluster' : 'memory') : { redis: parseRedis(redis, thread) };
  return { holder, clock: { ...clock }, prefix, nodes, thread, breaker: parseBreaker(breaker), isObserver: false };
}

export function parseQuota(options: QuotaOptions): QuotaSettings {
  if (Object(options).clock !== undefined)
    throw new TypeError('clock is not an option of a quota. Pass it to connect, with memory: true');
  refuseOptions('quota', Object(options), START_OPTIONS, 'a fleet has no one start');
  checkNames(options, QUOTA_OPTIONS);
  const { onOutage = 'share', redisTimeout = 100, lease, ...rest } = options;
  if (rest.name === undefined) throw new TypeError('name is required: nodes that declare the same name share a quota');
  const { name, algorithm, limit, maxKeys, evicts, maxWaiters } = parseOptions(rest);
  if (!OUTAGE_RULES.includes(onOutage)) throw invalid('onOutage', "'share', 'deny' or 'allow'", onOutage, 'string');
  const timeoutMs = durationMs('redisTimeout', redisTimeout);
  if (timeoutMs < 1) throw new RangeError(`redisTimeout must be 1 ms or more, but got ${timeoutMs} ms`);
  const given = lease === undefined ? undefined : Math.min(durationMs('lease', lease), LONGEST_LEASE_MS);
  const leaseMs = algorithm === 'token-bucket' ? given : 0;
  if (leaseMs === 0 && given !== 0)
    refuseOptions(algorithm, options, ['lease'], 'it asks the global bucket for each decision');
  return { name, algorithm, limit, maxKeys, evicts, maxWaiters, onOutage, timeoutMs, leaseMs };
}
