import { hostname } from 'node:os';
import type { Logger } from 'pino';
import { asOptions, published } from '../fleet/published.js';
import { createLimiter, type Limiter } from '../limiter/limiter.js';
import type { LimitUpdate } from '../limiter/limits.js';
import type { LimiterOptions } from '../limiter/options.js';
import type { LimitSettings, Settings } from './config/settings.js';
import { Failure } from './failure.js';
import type { Keeper } from './keeper.js';
import { type Estate, type LimitStatus, type Survey, totalOf } from './operator/estate.js';

/** A limit that comes back within this time, as after a slip in an edit, finds its buckets as they were. */
const KEEP_REMOVED_MS = 600_000;

interface Entry {
  readonly limiter: Limiter;
  /** As it was made. */
  readonly first: LimitSettings;
  fromFile: LimitUpdate;
  isOverridden: boolean;
  removal: NodeJS.Timeout | undefined;
}

const idOf = ({ algorithm, name }: Pick<LimitSettings, 'algorithm' | 'name'>): string => `${algorithm}:${name}`;

/** The limits of a daemon with no Redis. */
export class LocalKeeper implements Keeper, Estate {
  readonly estate = this;
  private readonly entries = new Map<string, Entry>();
  private current: Entry[] = [];

  constructor(private readonly log: Logger) {}

  apply({ limits }: Settings): Limiter[] {
    const previous = this.current;
    this.current = limits.map((limit) => this.entryFor(limit));
    const kept = new Set(this.current);
    for (const entry of previous.filter((each) => !kept.has(each)))
      entry.removal = setTimeout(() => this.entries.delete(idOf(entry.first)), KEEP_REMOVED_MS).unref();
    return this.current.map(({ limiter }) => limiter);
  }

  async close(): Promise<void> {}

  async survey(): Promise<Survey> {
    const limits = this.current.map(({ limiter, isOverridden }): LimitStatus => {
      const { name, algorithm, limit } = limiter;
      const source = isOverridden ? 'override' : 'file';
      return { name, ...published(algorithm, limit), source, nodes: 1, ...totalOf([limiter.stats()]) };
    });
    const uses = limits.map(({ name, algorithm, allowed, denied }) => ({ name, algorithm, allowed, denied }));
    return { limits, nodes: [{ host: hostname(), pid: process.pid, ...totalOf(uses), limits: uses }] };
  }

  async subjectOf(limit: LimitStatus): Promise<Limiter> {
    return this.entries.get(idOf(limit))!.limiter;
  }

  async planOf(): Promise<undefined> {}

  async override(limit: LimitStatus, update: LimitUpdate | undefined): Promise<void> {
    const entry = this.entries.get(idOf(limit))!;
    entry.limiter.update(update ?? entry.fromFile);
    entry.isOverridden = update !== undefined;
  }

  async withdraw(): Promise<void> {
    throw new Failure('This daemon has no Redis, so it has published nothing', 409);
  }

  private entryFor(settings: LimitSettings): Entry {
    const { name, algorithm, limit, maxKeys, evicts } = settings;
    const fromFile = asOptions(published(algorithm, limit));
    const entry = this.entries.get(idOf(settings));
    if (entry === undefined) {
      const options = { name, algorithm, ...fromFile, maxKeys, whenFull: evicts ? 'evict' : 'refuse' };
      const limiter = createLimiter(options as LimiterOptions);
      const made = { limiter, first: settings, fromFile, isOverridden: false, removal: undefined };
      this.entries.set(idOf(settings), made);
      return made;
    }
    clearTimeout(entry.removal);
    entry.fromFile = fromFile;
    if (!entry.isOverridden) entry.limiter.update(fromFile);
    if (maxKeys !== entry.first.maxKeys || evicts !== entry.first.evicts)
      this.log.warn({ limit: name }, 'a change of maxKeys or whenFull needs a restart');
    return entry;
  }
}
