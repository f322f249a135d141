import { Registry } from 'prom-client';
import { registerMetrics } from 'tokenwell/metrics';

export function registryOf(...limits) {
  const registry = new Registry();
  registerMetrics(registry, limits);
  return registry;
}

/** Every sample of one scrape. */
export async function samplesOf(registry) {
  const metrics = await registry.getMetricsAsJSON();
  return metrics.flatMap(({ name, values }) =>
    values.map(({ metricName = name, labels, value }) => ({ name: metricName, labels, value })),
  );
}

/** The values of one limit and of one fleet, by the name of their series. */
export async function scrape(registry, limit = 'api', fleet) {
  const samples = (await samplesOf(registry)).filter(({ labels }) =>
    'limit' in labels ? labels.limit === limit : fleet === undefined || labels.fleet === fleet,
  );
  return Object.fromEntries(samples.map(({ name, value }) => [name, value]));
}
