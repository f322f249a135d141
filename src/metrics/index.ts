import { invalid } from '../errors.js';
import type { Quota } from '../fleet/quota.js';
import type { Limiter } from '../limiter/limiter.js';
import { Catalog } from './catalog.js';
import { catalogIn, checkRegistry, install, type MetricsRegistry } from './registry.js';
import { sourceOf } from './sources.js';

export type { MetricsRegistry };

/**
 * Shows limiters and quotas in a prom-client registry, with totals over all threads. Call it again to add more. Returns
 * a function that removes these limits again.
 */
export function registerMetrics(registry: MetricsRegistry, limits: readonly (Limiter | Quota)[]): () => void {
  checkRegistry(registry);
  if (!Array.isArray(limits)) throw invalid('limits', 'an array of limiters and quotas', limits);
  const sources = Array.from(limits, sourceOf);
  const known = catalogIn(registry);
  const catalog = known ?? new Catalog();
  catalog.add(sources);
  if (known === undefined) install(registry, catalog);
  // Emptied, so that a second call removes nothing.
  return () => catalog.remove(sources.splice(0));
}
