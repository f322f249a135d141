import { createHash } from 'node:crypto';
import { type Cluster, Command } from 'ioredis';
import { withCode } from '../../errors.js';
import { systemLoop } from '../loop.js';
import type { Beat, GlobalBuckets, Order, Receipt, Roster, Standing } from './protocol.js';
import { type Connection, connectionTo, type RedisSetting } from './redis-connection.js';
import { FLEET_SCRIPT } from './scripts/fleet.js';
import { ORDERS_SCRIPT } from './scripts/orders.js';
import { decode, Encoder } from './wire.js';

const FORMAT = 'v1';

/** How long after its deadline a change may still be applied, which is how far off our idea of Redis's time may be. */
const GRACE_MS = 2000;
/** A client keeps every command until it is answered, so a frozen server gets no more than this. */
const MOST_UNANSWERED = 20_000;
/** A socket that has been silent for this much longer than any call waits is given up. */
const SILENCE_MS = 1500;

const WRONG_SETTINGS =
  /^(WRONGPASS|NOAUTH|NOPERM|ERR (invalid password|AUTH|DB index|unknown command|The user|ACL))|certificate/i;
const WRONG_CLIENT = /^(MOVED|CROSSSLOT)/;

export interface Script {
  readonly source: string;
  readonly sha: string;
}

export function script(source: string): Script {
  return { source, sha: createHash('sha1').update(source).digest('hex') };
}

const ORDERS = script(ORDERS_SCRIPT);
const FLEET = script(FLEET_SCRIPT);

export function parseStored(text: string | undefined): unknown {
  try {
    return text === undefined ? undefined : JSON.parse(text);
  } catch {
    // The reconciler passes over a limit that it cannot use, and the fleet's other limits still arrive.
    return text;
  }
}

function parseRoster(text: string): Roster {
  const stored: Record<string, { nodes: number; override?: string; file?: string; changed?: string }> =
    JSON.parse(text);
  return Object.entries(stored).map(([name, { nodes, override, file, changed }]): [string, Standing] => [
    name.slice(1),
    { nodes, override: parseStored(override), file: parseStored(file), changedUs: Number(changed ?? 0) },
  ]);
}

/** What is known of the server at the end of one route. */
interface Server {
  readonly route: string;
  /** Its time less ours, or somewhat more: a stall before a reply is read must not bring a deadline forward. */
  offsetMs: number;
  /** How often each script has been sent to it. */
  readonly loads: Map<string, number>;
  unanswered: number;
  silentSinceMs: number | undefined;
}

/** If the server's clock is far from where we think, a change is void. Its receipt puts us right, and it is sent again. */
function voidAfterUs({ offsetMs }: Server, deadlineMs: number): number {
  return Math.round((deadlineMs + offsetMs + GRACE_MS) * 1000);
}

export class RedisBuckets implements GlobalBuckets {
  readonly started: boolean = true;
  private readonly connection: Connection;
  private readonly prefix: string;
  private readonly encoder = new Encoder();
  private readonly servers = new Map<string, Server>();
  private known: { revision: string; roster: Roster } = { revision: '', roster: [] };
  private calls = 0;
  private onReady: () => void = () => {};

  constructor(
    setting: RedisSetting,
    private readonly node: string,
    prefix: string,
  ) {
    this.connection = connectionTo(setting);
    this.prefix = `${prefix}:${FORMAT}:`;
  }

  async open(onReady: () => void): Promise<void> {
    const { client } = this.connection;
    await this.connection.ready().finally(() => {
      this.onReady = onReady;
      client.on('ready', onReady);
    });
    // Keys of two slots, which one node of a Cluster refuses whatever slots it has.
    if (!client.isCluster) await client.exists(`${this.prefix}a`, `${this.prefix}b`);
  }

  rejectIfMisconfigured(error: Error): void {
    const cause = (error as { lastNodeError?: Error }).lastNodeError?.message ?? error.message;
    const advice = WRONG_CLIENT.test(cause) ? '. It is a Cluster: pass { startupNodes } or a Cluster client' : '';
    if (advice !== '' || WRONG_SETTINGS.test(cause))
      throw withCode('TOKENWELL_REDIS_REFUSED', new Error(`Cannot use this Redis: ${cause}${advice}`));
  }

  route(bucket: string): string {
    const { client } = this.connection;
    if (!client.isCluster) return '';
    const slot = new Command('get', [this.prefix + bucket], { keyPrefix: client.options.keyPrefix ?? '' }).getSlot();
    return (client as Cluster).slots[slot!]?.[0] ?? '';
  }

  exchange(orders: readonly Order[], timeoutMs: number): Promise<Receipt[]> {
    const server = this.serverOf(orders[0]!.bucket);
    if (!this.connection.client.isCluster) return this.send(orders, server, timeoutMs);
    // A Cluster takes one slot in a script, and one key while that slot moves. The scripts still leave in one write.
    const socket = this.connection.socketOf(server.route);
    socket?.cork();
    const calls = orders.map((order) => this.send([order], server, timeoutMs));
    socket?.uncork();
    return Promise.all(calls).then((receipts) => receipts.flat());
  }

  async beat({ record, recount, override }: Beat): Promise<Roster> {
    const id = String(++this.calls);
    const known = this.known;
    const sentMs = systemLoop.nowMs();
    const server = this.serverOf('fleet');
    const [answered, nowUs, revision, roster] = await this.run<Buffer[]>(
      FLEET,
      server,
      [`${this.prefix}fleet`],
      [
        id,
        this.node,
        JSON.stringify(record) ?? '',
        recount ? '1' : '0',
        known.revision,
        override?.name ?? '',
        override?.limit ? JSON.stringify(override.limit) : '',
        `${voidAfterUs(server, sentMs + GRACE_MS)}`,
      ],
    );
    this.accept(server, String(answered) === id ? Number(nowUs) : undefined, sentMs);
    this.known = roster!.length === 0 ? known : { revision: String(revision), roster: parseRoster(String(roster)) };
    return this.known.roster;
  }

  /** Runs another script on one of the fleet's keys, which is named without the prefix. */
  async evaluate<Reply>(given: Script, name: string, args: string[]): Promise<Reply> {
    const reply = await this.run<Reply>(given, this.serverOf(name), [this.prefix + name], args);
    this.connection.confirm();
    return reply;
  }

  mend(patienceMs: number): void {
    const { client } = this.connection;
    if (client.isCluster && client.status === 'ready') (client as Cluster).refreshSlotsCache();
    const nowMs = systemLoop.nowMs();
    for (const server of this.servers.values()) {
      const isOwed = server.unanswered > 0 || client.status === 'connect';
      server.silentSinceMs = isOwed ? (server.silentSinceMs ?? nowMs) : undefined;
      if (nowMs - (server.silentSinceMs ?? nowMs) <= patienceMs + SILENCE_MS) continue;
      server.silentSinceMs = undefined;
      this.connection.drop(server.route);
    }
  }

  close(): void {
    this.connection.client.off('ready', this.onReady);
    this.connection.close();
  }

  private serverOf(bucket: string): Server {
    const route = this.route(bucket);
    if (!this.servers.has(route))
      this.servers.set(route, {
        route,
        offsetMs: Date.now() - systemLoop.nowMs(),
        loads: new Map(),
        unanswered: 0,
        silentSinceMs: undefined,
      });
    return this.servers.get(route)!;
  }

  private async send(orders: readonly Order[], server: Server, timeoutMs: number): Promise<Receipt[]> {
    const id = ++this.calls;
    const sentMs = systemLoop.nowMs();
    const keys = orders.map(({ bucket }) => this.prefix + bucket);
    const text = this.encoder.encode(id, orders, voidAfterUs(server, sentMs + timeoutMs));
    const receipts = decode(await this.run<Buffer>(ORDERS, server, keys, [text]), id, orders);
    this.accept(server, receipts?.[0]?.atUs, sentMs);
    return receipts!;
  }

  /** Takes the server's time from a reply, which has none if it was another call's. */
  private accept(server: Server, nowUs: number | undefined, sentMs: number): void {
    if (nowUs === undefined) {
      this.connection.drop(server.route);
      throw new Error('Redis sent the reply to another command');
    }
    server.offsetMs = nowUs / 1000 - sentMs;
    this.connection.confirm();
  }

  private async run<Reply>({ sha, source }: Script, server: Server, keys: string[], args: string[]): Promise<Reply> {
    const { client, lastError } = this.connection;
    // Or the command would wait in the client's offline queue, and take tokens long after its caller has gone.
    if (client.status !== 'ready')
      throw new Error(`not connected to Redis${lastError ? `: ${lastError.message}` : ''}`);
    if (server.unanswered >= MOST_UNANSWERED) throw new Error('Redis has left too many commands unanswered');
    server.unanswered++;
    try {
      const loads = server.loads.get(sha);
      for (let tries = 0; ; tries++) {
        // Of calls that find the script missing together, the first brings it for the rest.
        const brings = loads === undefined || tries > 1 || (tries === 1 && loads === server.loads.get(sha));
        if (brings) server.loads.set(sha, (server.loads.get(sha) ?? 0) + 1);
        try {
          const script = brings ? source : sha;
          return (await client.callBuffer(
            brings ? 'eval' : 'evalsha',
            script,
            `${keys.length}`,
            ...keys,
            ...args,
          )) as Reply;
        } catch (error) {
          const { message } = error as Error;
          if (message.includes('READONLY')) this.connection.drop(server.route);
          if (brings || !message.startsWith('NOSCRIPT')) throw error;
        }
      }
    } finally {
      server.unanswered--;
      server.silentSinceMs = undefined;
    }
  }
}
