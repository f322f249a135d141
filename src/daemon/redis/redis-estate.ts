import { show } from '../../errors.js';
import { type Fleet, join } from '../../fleet/fleet.js';
import { bucketName, escapeName } from '../../fleet/global/names.js';
import { parseQuota, type QuotaOptions } from '../../fleet/options.js';
import { asOptions } from '../../fleet/published.js';
import type { Quota } from '../../fleet/quota.js';
import type { Key } from '../../limiter/arguments.js';
import type { LimitUpdate } from '../../limiter/limits.js';
import type { RedisFleetSettings } from '../config/settings.js';
import { Failure, messageOf } from '../failure.js';
import type { Estate, LimitStatus, Survey } from '../operator/estate.js';
import { claimsIn, without } from './claims.js';
import type { FleetHash } from './fleet-hash.js';
import { storedPlan } from './stored-plan.js';
import { surveyOf } from './survey.js';

export function unreachable(error: unknown): never {
  throw new Failure(`Cannot use Redis: ${messageOf(error)}`, 503);
}

/** A fleet, reached through quotas of the operator's own, which lease nothing and count as no node. */
export class RedisEstate implements Estate {
  private observer: Promise<Fleet> | undefined = undefined;

  constructor(
    private readonly settings: RedisFleetSettings,
    private readonly hash: FleetHash,
  ) {}

  async survey(): Promise<Survey> {
    return surveyOf(await this.hash.readAll().catch(unreachable));
  }

  async subjectOf(limit: LimitStatus): Promise<Quota> {
    this.observer ??= join({ ...this.settings, isObserver: true }).catch((error) => {
      this.observer = undefined;
      throw error;
    });
    const { name, algorithm } = limit;
    const options = { name, algorithm, ...asOptions(limit), lease: 0, onOutage: 'deny', redisTimeout: '2s' };
    return (await this.observer).declare(parseQuota(options as QuotaOptions));
  }

  async planOf(limit: LimitStatus, key: Key): Promise<Quota | undefined> {
    const { name, algorithm } = limit;
    const stored = await this.hash.readBucket(bucketName(escapeName(name), algorithm, key)).catch(unreachable);
    const plan = storedPlan(algorithm, stored);
    return plan && (await this.subjectOf(limit)).withLimit(plan);
  }

  async override(limit: LimitStatus, update: LimitUpdate | undefined): Promise<void> {
    const quota = await this.subjectOf(limit);
    await (update === undefined ? quota.clearOverride() : quota.override(update));
  }

  async withdraw(name: string): Promise<void> {
    const escaped = escapeName(name);
    const snapshot = await this.hash.read(['claims']).catch(unreachable);
    const claims = claimsIn(snapshot);
    const live = claims.find(({ names, expiresMs }) => names.includes(escaped) && expiresMs >= snapshot.nowMs);
    if (live !== undefined) {
      const message = `A daemon on ${show(live.host)} has published ${show(name)} in the last 10 s, and would again`;
      throw new Failure(`${message}. Remove the limit from its file`, 409);
    }
    const rest = JSON.stringify(without(claims, new Set([escaped])));
    if (!(await this.hash.publish(snapshot, rest, new Map([[escaped, '']])).catch(unreachable)))
      await this.withdraw(name);
  }

  async close(): Promise<void> {
    await this.observer?.then(
      (fleet) => fleet.close(),
      () => {},
    );
    this.hash.close();
  }
}
