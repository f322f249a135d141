import { hostname } from 'node:os';
import type { Limit } from '../../algorithms/limit.js';
import type { Beat, Roster, Standing } from '../global/protocol.js';
import { BEAT_TIMEOUT_MS } from '../messages.js';
import type { Policy } from '../policy.js';
import { published } from '../published.js';
import type { Wiring } from './circuit.js';
import type { Steward } from './steward.js';

const RECORD_EVERY_MS = 1000;

/** Publishes this node and its limits, and brings back the fleet's size and the limits stored for it. */
export class Heartbeat {
  /** Why the last beat failed, until one succeeds. */
  error: Error | undefined = undefined;
  private roster: Roster = [];
  private standings = new Map<string, Standing>();
  private inFlight = 0;
  private recordedAtMs = Number.NEGATIVE_INFINITY;
  /** The quotas that the fleet knows this node to have. */
  private recorded: ReadonlySet<Steward> = new Set();

  constructor(
    private readonly wiring: Wiring,
    private readonly stewards: ReadonlyMap<string, Steward>,
    private readonly onPolicy: (name: string, policy: Policy) => void,
    private readonly isObserver: boolean,
  ) {}

  /** A new quota follows what is known from its first decision on. */
  introduce(steward: Steward): void {
    const standing = this.standings.get(steward.capacity.name);
    if (standing !== undefined) steward.nodes = Math.max(steward.nodes, standing.nodes + 1);
    this.follow(steward);
  }

  /** Unless `urgent`, does nothing while a beat is unanswered. Never rejects. */
  async pulse(urgent: boolean): Promise<void> {
    if (this.inFlight > 0 && !urgent) return;
    const nowMs = this.wiring.loop.nowMs();
    const stewards = this.isObserver ? [] : [...this.stewards.values()];
    const recount = stewards.length !== this.recorded.size || stewards.some((each) => !this.recorded.has(each));
    const isDue = recount || this.error !== undefined || nowMs - this.recordedAtMs >= RECORD_EVERY_MS;
    const record = isDue && stewards.length > 0 ? this.record() : undefined;
    const counted = record ? new Set(stewards) : undefined;
    try {
      await this.beat({ record, recount }, false, counted);
      if (counted === undefined) return;
      this.recordedAtMs = nowMs;
      this.recorded = counted;
    } catch {
      // `beat` has recorded it.
    }
  }

  override(steward: Steward, limit: Limit | undefined): Promise<void> {
    const stored = limit ? published(steward.handle.algorithm, limit) : null;
    return this.beat({ override: { name: steward.capacity.name, limit: stored } }, true);
  }

  /** Never rejects: a record that stays behind expires. */
  async leave(timeoutMs: number): Promise<void> {
    const { buckets, deadlines } = this.wiring;
    if (this.stewards.size > 0) await deadlines.race(buckets.beat({ record: null }), timeoutMs, true).catch(() => {});
  }

  private record(): Beat['record'] {
    return { host: hostname(), pid: process.pid, quotas: [...this.stewards.values()].map((each) => each.describe()) };
  }

  private async beat(beat: Beat, keepsAlive: boolean, counted?: ReadonlySet<Steward>): Promise<void> {
    const { buckets, deadlines, loop } = this.wiring;
    const sentMs = loop.nowMs();
    this.inFlight++;
    try {
      this.adopt(await deadlines.race(buckets.beat(beat), BEAT_TIMEOUT_MS, keepsAlive), counted ?? this.recorded);
      this.error = undefined;
      this.wiring.onAnswer(sentMs);
    } catch (error) {
      this.error = error as Error;
      for (const steward of this.stewards.values()) steward.doubtCount();
      this.wiring.onFailure(this.error);
      throw error;
    } finally {
      this.inFlight--;
    }
  }

  private adopt(roster: Roster, counted: ReadonlySet<Steward>): void {
    const isNew = roster !== this.roster;
    this.roster = roster;
    if (isNew) this.standings = new Map(roster);
    for (const steward of this.stewards.values()) {
      if (isNew) this.follow(steward);
      if (counted.has(steward)) steward.count(Math.max(1, this.standings.get(steward.capacity.name)?.nodes ?? 0));
    }
  }

  follow(steward: Steward): void {
    const policy = steward.follow(this.standings.get(steward.capacity.name));
    if (policy !== undefined) this.onPolicy(steward.handle.name, policy);
  }
}
