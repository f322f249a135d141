import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { escapeName, unescapeName } from '../../fleet/global/names.js';
import { parseStored } from '../../fleet/global/redis.js';
import { published } from '../../fleet/published.js';
import type { Settings } from '../config/settings.js';
import { messageOf } from '../failure.js';
import { claimsIn, isPredecessor, RETURN_MS, type Resolution, resolveClaims } from './claims.js';
import type { FleetHash } from './fleet-hash.js';

const POLL_MS = 250;
/** A longer time between two looks at Redis is a break in touch. */
const BREAK_MS = 2000;

function storedLimits({ limits }: Settings): Map<string, string> {
  return new Map(limits.map((each) => [escapeName(each.name), JSON.stringify(published(each.algorithm, each.limit))]));
}

const algorithmOf = (stored: string | undefined): unknown => Object(parseStored(stored)).algorithm;

/** Keeps the limits in Redis as the file has them. */
export class Publisher {
  /** Whether the last look at Redis succeeded. */
  isInTouch = true;
  /** The limits for which a newer file is in force. */
  lost: Resolution['lost'] = new Map();
  private readonly identity: { id: string; host: string; path: string };
  private limits: Map<string, string>;
  private version: number;
  private newestSeen = 0;
  private isStarting = true;
  private inTouchSinceMs = 0;
  private lookedAtMs = 0;
  private running: Promise<void> | undefined = undefined;
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(
    private readonly hash: FleetHash,
    settings: Settings,
    private readonly log: Logger,
  ) {
    this.identity = { id: randomUUID(), host: hostname(), path: settings.file?.path ?? '' };
    this.limits = storedLimits(settings);
    this.version = Math.floor(Math.min(Date.now(), settings.file?.modifiedMs ?? Date.now()));
  }

  /** Resolves after the first attempt to publish, whatever came of it. */
  async start(): Promise<void> {
    await this.hash.open(() => void this.sync()).catch(() => {});
    await this.sync();
    this.timer = setInterval(() => void this.sync(), POLL_MS);
  }

  update(settings: Settings): void {
    const limits = storedLimits(settings);
    if (isDeepStrictEqual(limits, this.limits)) return;
    this.limits = limits;
    // Above all that it has seen, so that an edit wins on a machine whose clock is behind.
    this.version = Math.max(Date.now(), this.version + 1, this.newestSeen + 1);
    void this.sync();
  }

  /** The limits stay published, since the fleet should not change when a daemon restarts. */
  async close(): Promise<void> {
    clearInterval(this.timer);
    await this.running;
  }

  /** Never rejects. */
  private sync(): Promise<void> {
    this.running ??= this.reconcile()
      .then(
        () => this.noteTouch(undefined),
        (error) => this.noteTouch(messageOf(error)),
      )
      .finally(() => {
        this.running = undefined;
      });
    return this.running;
  }

  private async reconcile(): Promise<void> {
    const { identity, limits, isStarting, log } = this;
    const snapshot = await this.hash.read(['claims', ...[...limits.keys()].map((name) => `file:${name}`)]);
    if (Math.abs(snapshot.nowMs - this.lookedAtMs) > BREAK_MS) this.inTouchSinceMs = snapshot.nowMs;
    // A daemon that finds Redis there at its start knows of no outage to wait out.
    if (this.lookedAtMs === 0 && this.isInTouch) this.inTouchSinceMs -= RETURN_MS;
    this.lookedAtMs = snapshot.nowMs;
    // These limits must not go out under the next version's number.
    if (limits !== this.limits) return this.reconcile();
    for (const claim of claimsIn(snapshot)) {
      this.newestSeen = Math.max(this.newestSeen, claim.version);
      // A restart with an older file, as after a rollback, still replaces what this daemon published before.
      if (isStarting && isPredecessor(claim, identity)) this.version = Math.max(this.version, claim.version + 1);
    }
    const { version, inTouchSinceMs } = this;
    const me = { ...identity, version, isStarting, inTouchSinceMs, limits };
    const { claims, writes, lost, isDue } = resolveClaims(snapshot, me);
    for (const [name, { host, path, version }] of lost) {
      if (this.lost.get(name)?.version === version) continue;
      const isAlike = algorithmOf(snapshot.fields.get(`file:${name}`)) === algorithmOf(limits.get(name));
      const message = isAlike
        ? 'a newer file is in force'
        : 'a newer file has another algorithm, so this daemon keeps its own';
      log.warn({ limit: unescapeName(name), by: { host, path } }, message);
    }
    this.lost = lost;
    // Each lost race is another daemon's success.
    if (isDue && !(await this.hash.publish(snapshot, JSON.stringify(claims), writes))) return this.reconcile();
    this.isStarting = false;
    for (const [name, limit] of writes) log.info({ limit: unescapeName(name) }, limit ? 'published' : 'withdrawn');
  }

  private noteTouch(cause: string | undefined): void {
    if (cause !== undefined && this.isInTouch)
      this.log.warn({ cause }, 'cannot publish the limits, and will try again');
    this.isInTouch = cause === undefined;
  }
}
