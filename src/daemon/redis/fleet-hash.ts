// What the daemon and the operator's commands do in Redis, beyond what a node does. docs/redis.md describes the fields.

import { randomUUID } from 'node:crypto';
import { Deadlines } from '../../fleet/deadlines.js';
import { RedisBuckets, type Script, script } from '../../fleet/global/redis.js';
import { systemLoop } from '../../fleet/loop.js';
import type { RedisFleetSettings } from '../config/settings.js';

const TIMEOUT_MS = 2000;
const NOW_MS = `local time = redis.call('TIME')
local now = string.format('%.0f', time[1] * 1000 + math.floor(time[2] / 1000))`;

const READ = script(`${NOW_MS}
return { now, redis.call('HMGET', KEYS[1], unpack(ARGV)) }`);

const READ_ALL = script(`${NOW_MS}
return { now, redis.call('HGETALL', KEYS[1]) }`);

const READ_BUCKET = script(`return redis.call('MGET', KEYS[1])[1]`);

/** ARGV: the claims as they were read, the new claims, then each name and its limit, which is empty to withdraw it. */
const PUBLISH = script(`${NOW_MS}
local call, fleet = redis.call, KEYS[1]
if (call('HGET', fleet, 'claims') or '') ~= ARGV[1] then return 0 end
call('HSET', fleet, 'claims', ARGV[2])
for i = 3, #ARGV, 2 do
  local name, limit = ARGV[i], ARGV[i + 1]
  call('HSET', fleet, 'changed:' .. name, string.format('%.0f', time[1] * 1e6 + time[2]))
  if limit == '' then
    call('HDEL', fleet, 'file:' .. name)
  else
    call('HSET', fleet, 'file:' .. name, limit)
    call('PERSIST', fleet)
  end
  call('HDEL', fleet, 'countedAt')
end
return 1`);

/** Fields of the hash at one instant of Redis's clock. */
export interface Snapshot {
  readonly nowMs: number;
  readonly fields: ReadonlyMap<string, string>;
}

/** A connection of its own, which comes back by itself. Every call settles within two seconds. */
export class FleetHash {
  private readonly buckets: RedisBuckets;
  private readonly deadlines = new Deadlines(systemLoop);

  constructor({ holder, prefix }: RedisFleetSettings) {
    this.buckets = new RedisBuckets(holder.redis, randomUUID(), prefix);
  }

  /** Settles with the first attempt to connect. `onReady` is called for each later connection. */
  open(onReady: () => void = () => {}): Promise<void> {
    return this.deadlines.race(this.buckets.open(onReady), TIMEOUT_MS, true);
  }

  async read(names: readonly string[]): Promise<Snapshot> {
    const [now, values] = await this.run<[Buffer, (Buffer | null)[]]>(READ, 'fleet', [...names]);
    const found = names.flatMap((name, i) => (values[i] ? [[name, String(values[i])] as const] : []));
    return { nowMs: Number(now), fields: new Map(found) };
  }

  async readAll(): Promise<Snapshot> {
    const [now, flat] = await this.run<[Buffer, Buffer[]]>(READ_ALL, 'fleet', []);
    const found = flat.flatMap((name, i) => (i % 2 === 0 ? [[String(name), String(flat[i + 1])] as const] : []));
    return { nowMs: Number(now), fields: new Map(found) };
  }

  readBucket(bucket: string): Promise<Buffer | null> {
    return this.run(READ_BUCKET, bucket, []);
  }

  /** False, with nothing written, if the claims have changed since the snapshot. Empty text withdraws a limit. */
  async publish({ fields }: Snapshot, claims: string, limits: ReadonlyMap<string, string>): Promise<boolean> {
    return Number(await this.run(PUBLISH, 'fleet', [fields.get('claims') ?? '', claims, ...[...limits].flat()])) === 1;
  }

  close(): void {
    this.buckets.close();
  }

  private async run<Reply>(given: Script, name: string, args: string[]): Promise<Reply> {
    try {
      return await this.deadlines.race(this.buckets.evaluate<Reply>(given, name, args), TIMEOUT_MS, true);
    } catch (error) {
      this.buckets.mend(0);
      throw error;
    }
  }
}
