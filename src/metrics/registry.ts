// All that touches prom-client. Its registry asks no more of a metric than the members of `Metric` below.

import { invalid, withCode } from '../errors.js';
import type { Catalog } from './catalog.js';
import { SERIES, type Series } from './series.js';

/** What is needed of a prom-client `Registry`. */
export interface MetricsRegistry {
  registerMetric(metric: object): void;
  getSingleMetric(name: string): unknown;
}

class Metric {
  /** An OpenMetrics registry cuts `_total` off this, and expects `get` to follow. */
  name: string;
  readonly help: string;
  readonly type: Series['type'];
  readonly aggregator: Series['aggregator'];

  constructor(
    private readonly series: Series,
    readonly catalog: Catalog,
  ) {
    this.name = series.name;
    this.help = series.help;
    this.type = series.type;
    this.aggregator = series.aggregator;
  }

  async get(): Promise<object> {
    const { name, help, type, aggregator } = this;
    return { name, help, type, aggregator, values: await this.series.read(this.catalog) };
  }

  /** The totals are those of `stats()`, which other threads and registries read too, so `resetMetrics` leaves them. */
  reset(): void {}
}

export function checkRegistry(registry: MetricsRegistry): void {
  const { registerMetric, getSingleMetric } = Object(registry);
  if (typeof registerMetric !== 'function' || typeof getSingleMetric !== 'function')
    throw invalid('registry', 'a prom-client Registry', registry);
}

/** Kept in the registry's own metrics, so that it goes when they are cleared. */
export function catalogIn(registry: MetricsRegistry): Catalog | undefined {
  return SERIES.map(({ name }) => registry.getSingleMetric(name)).find((metric) => metric instanceof Metric)?.catalog;
}

/** Registers every metric, or throws and registers none. */
export function install(registry: MetricsRegistry, catalog: Catalog): void {
  const taken = SERIES.find(({ name }) => registry.getSingleMetric(name) !== undefined);
  if (taken !== undefined) {
    const message = `The registry already has a metric named ${taken.name}. Rename that, or use another registry`;
    throw withCode('TOKENWELL_DUPLICATE', new Error(message));
  }
  for (const series of SERIES) registry.registerMetric(new Metric(series, catalog));
}
