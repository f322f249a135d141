// The readings that take more than one number from one source.

import { LATENCY_BOUNDS_MS, Stocked } from '../../native-layout/quota.js';
import type { FleetSource } from './catalog.js';
import { inSlices, readEach } from './slices.js';
import type { LimiterSource, QuotaSource } from './sources.js';

export interface Sample {
  /** For the parts of a histogram. */
  readonly metricName?: string;
  readonly labels: Record<string, string | number>;
  readonly value: number;
}

/** A full table of leases takes too long for one slice, so it is read in parts that begin at these words of its bitmap. */
const PART_WORDS = 64;
const STOCK_PARTS = Array.from({ length: Stocked.WORDS / PART_WORDS }, (_, part) => part * PART_WORDS);

export async function keysInUse(limiters: readonly LimiterSource[]): Promise<Sample[]> {
  const samples: Sample[] = [];
  for (const limiter of limiters) {
    const census = limiter.census();
    await inSlices(() => census.step());
    samples.push({ labels: { limit: limiter.name }, value: census.keys });
  }
  return samples;
}

export async function stockHeld(quotas: readonly QuotaSource[]): Promise<Sample[]> {
  const samples: Sample[] = [];
  for (const { name, inventory } of quotas) {
    const parts = await readEach(STOCK_PARTS, (from) => inventory.stock(from, from + PART_WORDS));
    samples.push({ labels: { limit: name }, value: parts.reduce((sum, tokens) => sum + tokens) });
  }
  return samples;
}

export function latencyHistogram(name: string, { label: fleet, health }: FleetSource): Sample[] {
  const { counts, sumMs } = health.latencies();
  let total = 0;
  const buckets = counts.map((count, i): Sample => {
    const boundMs = LATENCY_BOUNDS_MS[i];
    total += count;
    const le = boundMs === undefined ? '+Inf' : boundMs / 1000;
    return { metricName: `${name}_bucket`, labels: { fleet, le }, value: total };
  });
  return [
    ...buckets,
    { metricName: `${name}_sum`, labels: { fleet }, value: sumMs / 1000 },
    { metricName: `${name}_count`, labels: { fleet }, value: total },
  ];
}
