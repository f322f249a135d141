// The config file's fields. What a limit may be is for the library to say, and is checked after these.

import { isIP } from 'node:net';
import { z } from 'zod';
import { ALGORITHMS } from '../../../native-layout/control.js';
import { STYLES } from '../../http/fields.js';
import { duration, flag, number, text, whole } from './fields.js';

const DEFAULT_HOST = '127.0.0.1';
export const DEFAULT_PORT = 7380;
const MOST_LIMITS = 1000;
const SHORTEST_TOKEN = 16;

const header = z.string().regex(/^[\w-]+$/, "must be a header's name");

const host = z
  .string()
  .refine(
    (given) => isIP(given) !== 0 || /^[\w.-]+$/.test(given),
    'must be a name or an address, with no port or scheme',
  );

export const AMOUNTS = {
  rate: number.optional().describe('Buckets: tokens regained in each `per`'),
  per: duration.optional().describe("A duration with its unit, such as '1s', '15m' or '1 hour'. Default 1s"),
  burst: number.optional().describe('Buckets: whole tokens that a full one holds'),
  limit: number.optional().describe('Windows: the most tokens in one `per`'),
};

const limit = z.strictObject({
  algorithm: z.enum(ALGORITHMS).optional().describe('Default token-bucket'),
  ...AMOUNTS,
  maxKeys: number.optional().describe('Without Redis: how many keys are sure of a bucket. Default 3 million'),
  whenFull: z.enum(['evict', 'refuse']).optional().describe('Past maxKeys. Default evict'),
  onOutage: z.enum(['share', 'deny', 'allow']).optional().describe('While Redis is out. Default share'),
  redisTimeout: duration.optional().describe('The longest that a decision waits for Redis. Default 100ms'),
  lease: duration.optional().describe('How long leased tokens live. 0 asks Redis for every decision'),
  key: z
    .union([z.enum(['address', 'none']), z.strictObject({ header })], 'must be address, none or { header: NAME }')
    .default('address')
    .describe('For forward-auth: whose bucket pays'),
});

const server = z.strictObject({ host, port: whole(1, 65_535) });
const pem = text.optional().describe('PEM text');

const redisOptions = z.strictObject({
  ...server.partial().shape,
  username: text.optional(),
  password: text.optional(),
  db: whole(0, 2 ** 31).optional(),
  tls: z
    .union(
      [flag(true), flag(false), z.strictObject({ ca: pem, cert: pem, key: pem, servername: text.optional() })],
      'must be true, false or a map of ca, cert, key and servername',
    )
    .optional(),
  sentinels: z.array(server).min(1, 'is empty').optional(),
  name: text.optional().describe("The primary's name, for the sentinels"),
  sentinelUsername: text.optional(),
  sentinelPassword: text.optional(),
  startupNodes: z.array(server).min(1, 'is empty').optional().describe('For a Cluster'),
});

const style = z.enum(STYLES);

const forwardAuth = z.strictObject({
  trustProxy: z
    .union([flag(false), z.number(), z.string(), z.array(z.string())], 'must be a number of proxies, or addresses')
    .default(1)
    .describe('The proxies between the client and the daemon, the one that asks included: a number, or addresses'),
  addressHeader: header.optional().describe('In which they name the client. Default x-forwarded-for'),
  ipv6Prefix: number.optional().describe('How many leading bits name an IPv6 client. Default 56'),
  headers: z
    .union([flag(false), style, z.array(style)], `must be false, or one or a list of ${STYLES.join(', ')}`)
    .optional()
    .describe('The style of the rate limit headers. Default ietf'),
});

/** What an operator's command needs, too. */
export const ACCESS = z.object({
  redis: z
    .union([z.string(), redisOptions], 'must be a URL or a map of options')
    .optional()
    .describe('A URL, or options. With none, the daemon limits on its own'),
  prefix: text.optional().describe('Of Redis keys. Default tokenwell'),
  host: host.default(DEFAULT_HOST).describe('The address to listen on'),
  port: whole(0, 65_535).optional().describe(`Default ${DEFAULT_PORT}, unless there is a socket`),
  socket: text.optional().describe('The path of a Unix socket to listen on'),
  adminToken: z
    .string()
    .trim()
    .refine(
      (token) => token.length >= SHORTEST_TOKEN && /^[!-~]*$/.test(token),
      `must be ${SHORTEST_TOKEN} or more ASCII characters, with no space`,
    )
    .optional()
    .describe('Lets its bearer change limits and buckets over HTTP'),
});

export const CONFIG = z
  .strictObject({
    $schema: z.string().optional(),
    limits: z
      .record(z.string(), limit, 'must map each name to its limit, as in `limits: { api: { rate: 100, burst: 20 } }`')
      .refine((all) => Object.keys(all).length > 0, 'is empty')
      .refine((all) => Object.keys(all).length <= MOST_LIMITS, `has more than ${MOST_LIMITS} limits`)
      .describe('The limits, by name'),
    ...ACCESS.shape,
    nodes: number.optional().describe("The fleet's size, for an outage before any heartbeat was read. Default 1"),
    socketMode: z
      .union([z.string(), z.number()], 'must be octal, such as 660')
      .refine((mode) => /^(0o?)?[0-7]{3}$/.test(`${mode}`), 'must be octal, such as 660')
      .transform((mode) => Number.parseInt(`${mode}`.slice(-3), 8))
      .prefault('660')
      .describe("The socket's permissions, in octal"),
    threads: whole(1, 64).optional().describe('How many serve the port. Default: the cores, up to 4'),
    drainDelay: duration.prefault(0).describe('How long to go on accepting connections after SIGTERM'),
    logLevel: z.enum(['info', 'warn', 'error', 'silent']).default('info'),
    forwardAuth: forwardAuth.prefault({}),
  })
  .meta({ title: 'tokenwell daemon', patternProperties: { '^x-': {} } });

export type Access = z.output<typeof ACCESS>;
export type Config = z.output<typeof CONFIG>;

export function jsonSchema(): object {
  return z.toJSONSchema(CONFIG, { io: 'input', target: 'draft-7' });
}
