import type { Logger } from 'pino';
import { type Fleet, join } from '../../fleet/fleet.js';
import type { Quota } from '../../fleet/quota.js';
import type { RedisFleetSettings, Settings } from '../config/settings.js';
import { messageOf } from '../failure.js';
import type { Keeper } from '../keeper.js';
import { FleetHash } from './fleet-hash.js';
import { Publisher } from './publisher.js';
import { RedisEstate } from './redis-estate.js';

/** The limits of a daemon that is a node of a fleet, and publishes them to it. */
export class FleetKeeper implements Keeper {
  private names: string[] = [];

  private constructor(
    private readonly fleet: Fleet,
    readonly publisher: Publisher,
    readonly estate: RedisEstate,
  ) {}

  /** Rejects for wrong settings, but not for a Redis that cannot be reached yet. */
  static async start(fleetSettings: RedisFleetSettings, settings: Settings, log: Logger): Promise<FleetKeeper> {
    const hash = new FleetHash(fleetSettings);
    const publisher = new Publisher(hash, settings, log);
    // First, so that no decision follows what an earlier file had published.
    await publisher.start();
    const fleet = await join(fleetSettings);
    fleet.on('outage', (error) => log.error({ cause: messageOf(error) }, 'Redis is out'));
    fleet.on('recovery', () => log.info('Redis is back'));
    fleet.on('policy', (limit, policy) => log.info({ limit, policy }, 'in force'));
    return new FleetKeeper(fleet, publisher, new RedisEstate(fleetSettings, hash));
  }

  apply(settings: Settings): Quota[] {
    const names = settings.limits.map(({ name }) => name);
    for (const name of this.names) if (!names.includes(name)) this.fleet.retire(name);
    this.names = names;
    this.publisher.update(settings);
    return settings.limits.map((limit) => this.fleet.declare(limit));
  }

  async close(): Promise<void> {
    await Promise.all([this.fleet.close(), this.publisher.close()]);
    await this.estate.close();
  }
}
