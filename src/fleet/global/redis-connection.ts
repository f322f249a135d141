// The two kinds of ioredis client: the application's, which is only used, and our own, which is also kept connected.

import { setTimeout } from 'node:timers';
import { Cluster, type ClusterNode, type ClusterOptions, Redis, type RedisOptions } from 'ioredis';

/** For a Cluster client of the fleet's own. */
export interface RedisClusterOptions extends ClusterOptions {
  startupNodes: ClusterNode[];
}

export type RedisSetting = string | RedisOptions | RedisClusterOptions | Redis | Cluster;

const LONGEST_RETRY_MS = 500;

const DEFAULTS: RedisOptions = {
  connectTimeout: 3000,
  disconnectTimeout: 50,
  sentinelCommandTimeout: 1000,
  failoverDetector: true,
};

// No command is kept or resent, and no timer of ioredis runs: each would keep the process alive.
const FIXED: RedisOptions = {
  lazyConnect: true,
  retryStrategy: null,
  sentinelRetryStrategy: () => null,
  sentinelReconnectStrategy: () => null,
  autoResendUnfulfilledCommands: false,
  enableAutoPipelining: false,
};

const FIXED_FOR_CLUSTER: ClusterOptions = {
  lazyConnect: true,
  clusterRetryStrategy: () => null,
  // It would hide why it failed, such as a missing right. The first heartbeat tells whether the Cluster is up.
  enableReadyCheck: false,
  retryDelayOnFailover: 0,
  retryDelayOnClusterDown: 0,
  enableAutoPipelining: false,
};

export class Connection {
  /** Why the last attempt to connect failed, where that is known. */
  lastError: Error | undefined = undefined;

  constructor(readonly client: Redis | Cluster) {}

  /** Resolves when the client is ready, and rejects with its first error. */
  ready(): Promise<void> {
    const { client } = this;
    if (client.status === 'ready') return Promise.resolve();
    if (client.status === 'end') return Promise.reject(new Error('the client has been closed'));
    return new Promise((resolve, reject) => {
      const finish = (error?: Error): void => {
        client.off('ready', finish).off('error', finish);
        if (error instanceof Error) reject(error);
        else resolve();
      };
      client.on('ready', finish).on('error', finish);
      if (client.status === 'wait') client.connect().catch(reject);
    });
  }

  /** After a call that succeeded. */
  confirm(): void {}

  /** Gives up on a route's socket, which is silent, out of step, or leads to a replica. */
  drop(_route: string): void {}

  /** A route in a Cluster is the address of a shard's primary. */
  socketOf(route: string): Redis['stream'] | undefined {
    if (!this.client.isCluster) return (this.client as Redis).stream;
    return (this.client as Cluster).nodes().find(({ options }) => `${options.host}:${options.port}` === route)?.stream;
  }

  close(): void {}
}

function unrefWhenConnected(client: Redis): void {
  client.on('connect', () => client.stream.unref());
}

/** ioredis has no public way to the connections on which it hears of a Sentinel failover. */
function sentinelsOf(client: Redis | Cluster): Redis[] {
  const { connector } = client as unknown as { connector?: { failoverDetector?: { sentinels: { client: Redis }[] } } };
  return connector?.failoverDetector?.sentinels.map((sentinel) => sentinel.client) ?? [];
}

class OwnConnection extends Connection {
  private failures = 0;
  private closed = false;

  constructor(client: Redis | Cluster) {
    super(client);
    client.on('error', (error: Error) => {
      this.lastError = error;
    });
    client.on('end', () => this.reconnect(client, Math.min(2 ** this.failures++, LONGEST_RETRY_MS)));
    if (client instanceof Cluster) client.on('+node', unrefWhenConnected);
    else unrefWhenConnected(client);
    const watched = new WeakSet<Redis>();
    client.on('connect', () => {
      for (const sentinel of sentinelsOf(client).filter((each) => !watched.has(each))) {
        watched.add(sentinel);
        unrefWhenConnected(sentinel);
        sentinel.stream?.unref();
        sentinel.on('end', () => this.reconnect(sentinel, LONGEST_RETRY_MS));
      }
    });
  }

  override confirm(): void {
    this.failures = 0;
    this.lastError = undefined;
  }

  override drop(route: string): void {
    this.socketOf(route)?.destroy();
  }

  override close(): void {
    this.closed = true;
    const { client } = this;
    const nodes = client instanceof Cluster ? client.nodes() : [client];
    if (client.status !== 'end') client.disconnect();
    for (const node of nodes) node.stream?.destroy();
  }

  private reconnect(client: Redis | Cluster, delayMs: number): void {
    setTimeout(() => {
      const wanted =
        client === this.client ||
        (this.client.status === 'ready' && sentinelsOf(this.client).includes(client as Redis));
      // A failure ends the client again, which brings it back here.
      if (wanted && !this.closed) client.connect().catch(() => {});
    }, delayMs).unref();
  }
}

export function connectionTo(setting: RedisSetting): Connection {
  if (typeof setting === 'string') return new OwnConnection(new Redis(setting, { ...DEFAULTS, ...FIXED } as object));
  if ('callBuffer' in setting) return new Connection(setting);
  if (!('startupNodes' in setting))
    return new OwnConnection(new Redis({ ...DEFAULTS, ...setting, ...FIXED } as object));
  const { startupNodes, ...options } = setting;
  const redisOptions = { ...DEFAULTS, ...options.redisOptions, ...FIXED };
  return new OwnConnection(new Cluster(startupNodes, { ...options, ...FIXED_FOR_CLUSTER, redisOptions } as object));
}
