import { hostname } from 'node:os';
import { isDeepStrictEqual } from 'node:util';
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
const MOST_ENTRIES = 2000;

interface Entry {
  readonly limiter: Limiter;
  /** As it was made. */
  readonly first: LimitSettings;
  fromFile: LimitUpdate;
  isOverridden: boolean;
  removal: NodeJS.Timeout | undefined;
}

const idOf = ({ algorithm, name }: Pick<LimitSettings, 'algorithm' | 'name'>): string => `${algorithm}:${name}`;

const amountsOf = ({ algorithm, limit }: LimitSettings): LimitUpdate => asOptions(published(algorithm, limit));

function newEntry(first: LimitSettings): Entry {
  const { name, algorithm, maxKeys, evicts } = first;
  const fromFile = amountsOf(first);
  const limiter = createLimiter({
    name,
    algorithm,
    ...fromFile,
    maxKeys,
    whenFull: evicts ? 'evict' : 'refuse',
  } as LimiterOptions);
  return { limiter, first, fromFile, isOverridden: false, removal: undefined };
}

/** The limits of a daemon with no Redis. */
export class LocalKeeper implements Keeper, Estate {
  readonly estate = this;
  private readonly entries = new Map<string, Entry>();
  private current: Entry[] = [];

  constructor(private readonly log: Logger) {}

  apply({ limits }: Settings): Limiter[] {
    // All are made before any is changed, since making one can fail.
    const entries = limits.map((limit) => this.entries.get(idOf(limit)) ?? newEntry(limit));
    const kept = new Set(entries);
    for (const [index, entry] of entries.entries()) this.renew(entry, limits[index]!);
    for (const [id, entry] of this.entries) if (!kept.has(entry)) this.remove(id, entry);
    this.current = entries;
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

  private remove(id: string, entry: Entry): void {
    if (this.entries.size <= MOST_ENTRIES)
      entry.removal ??= setTimeout(() => this.entries.delete(id), KEEP_REMOVED_MS).unref();
    else {
      clearTimeout(entry.removal);
      this.entries.delete(id);
    }
  }

  private renew(entry: Entry, settings: LimitSettings): void {
    const { name, maxKeys, evicts } = settings;
    this.entries.set(idOf(settings), entry);
    clearTimeout(entry.removal);
    entry.removal = undefined;
    const fromFile = amountsOf(settings);
    if (!entry.isOverridden && !isDeepStrictEqual(fromFile, entry.fromFile)) entry.limiter.update(fromFile);
    entry.fromFile = fromFile;
    if (maxKeys !== entry.first.maxKeys || evicts !== entry.first.evicts)
      this.log.warn({ limit: name }, 'a change of maxKeys or whenFull needs a restart');
  }
}
