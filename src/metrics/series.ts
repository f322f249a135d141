// Every series, and how it is read. docs/metrics.md lists them.

import { Counter } from '../../native-layout/control.js';
import { FleetBuffer, LeaseTotal } from '../../native-layout/quota.js';
import type { Health } from '../fleet/health.js';
import type { Catalog } from './catalog.js';
import { keysInUse, latencyHistogram, type Sample, stockHeld } from './samples.js';
import { readEach } from './slices.js';
import { LimiterSource, QuotaSource, type Source } from './sources.js';

type Read = (catalog: Catalog) => Sample[] | Promise<Sample[]>;

export interface Series {
  readonly name: string;
  readonly help: string;
  readonly type: 'counter' | 'gauge' | 'histogram';
  /** How an `AggregatorRegistry` joins the values of several processes. */
  readonly aggregator: 'sum' | 'min' | 'max';
  readonly read: Read;
}

const LATENCY = 'tokenwell_redis_latency_seconds';

const limiters = (catalog: Catalog) => catalog.limits().filter((source) => source instanceof LimiterSource);
const quotas = (catalog: Catalog) => catalog.limits().filter((source) => source instanceof QuotaSource);

function ofEach<Kind extends Source>(pick: (catalog: Catalog) => Kind[]): (value: (source: Kind) => number) => Read {
  return (value) => (catalog) =>
    readEach(pick(catalog), (source) => ({ labels: { limit: source.name }, value: value(source) }));
}

const ofLimits = ofEach((catalog) => catalog.limits());
const ofLimiters = ofEach(limiters);
const ofQuotas = ofEach(quotas);

function ofFleets(value: (health: Health) => number): Read {
  return (catalog) => catalog.fleets().map(({ label, health }) => ({ labels: { fleet: label }, value: value(health) }));
}

function describe(catalog: Catalog): Sample[] {
  return catalog.limits().map((source) => {
    const fleet = catalog.fleetOf(source);
    const labels = { limit: source.name, algorithm: source.algorithm, kind: 'limiter' };
    return { labels: fleet === undefined ? labels : { ...labels, kind: 'quota', fleet: fleet.label }, value: 1 };
  });
}

function perSecond(source: Source): number {
  const { rate, perMs } = source.limit();
  return (rate * 1000) / perMs;
}

const counted = (counter: Counter) => (source: Source) => source.counters.total(counter);
const leased = (total: LeaseTotal) => (quota: QuotaSource) => quota.inventory.total(total);

function counter(name: string, help: string, read: Read): Series {
  return { name, help, type: 'counter', aggregator: 'sum', read };
}

function gauge(name: string, help: string, aggregator: Series['aggregator'], read: Read): Series {
  return { name, help, type: 'gauge', aggregator, read };
}

export const SERIES: readonly Series[] = [
  counter('rate_limited_requests_total', 'Calls that were refused.', ofLimits(counted(Counter.DENIED))),
  counter('tokenwell_allowed_requests_total', 'Calls that were admitted.', ofLimits(counted(Counter.ALLOWED))),
  counter(
    'tokenwell_delayed_requests_total',
    'Admitted waits and reservations whose tokens were not there at once.',
    ofLimits(counted(Counter.DELAYED)),
  ),
  counter(
    'tokenwell_no_room_total',
    'Calls that found no room for a new key, or in the queue to Redis.',
    ofLimits(counted(Counter.NO_ROOM)),
  ),
  gauge(
    'token_bucket_capacity_gauge',
    'Tokens now in the common bucket.',
    'min',
    ofLimits((source) => source.remaining()),
  ),
  gauge('tokenwell_rate_tokens_per_second', 'The rate in force.', 'max', ofLimits(perSecond)),
  gauge(
    'tokenwell_burst_tokens',
    'The burst in force, or the limit of a window.',
    'max',
    ofLimits((source) => source.limit().burst),
  ),
  gauge(
    'tokenwell_waiters',
    'Callers who are waiting for tokens.',
    'sum',
    ofLimits((source) => source.rollCall.total()),
  ),
  gauge('tokenwell_limit_info', 'Always 1. Its labels describe the limit.', 'max', describe),

  gauge('tokenwell_keys_in_use', 'An estimate of the keys whose bucket is blocked or not full.', 'sum', (catalog) =>
    keysInUse(limiters(catalog)),
  ),
  gauge(
    'tokenwell_max_keys',
    'The keys in use that a limiter is sure to have room for.',
    'sum',
    ofLimiters((limiter) => limiter.maxKeys),
  ),
  counter(
    'tokenwell_evictions_total',
    'Buckets forgotten to make room for a new key.',
    ofLimiters(counted(Counter.EVICTED)),
  ),

  gauge(
    'quota_remaining_gauge',
    'Tokens left fleet-wide in the common bucket, as this node last saw it and refilled to now.',
    'min',
    ofQuotas((quota) => quota.remaining()),
  ),
  counter('quota_replenish_events_total', 'Grants of leased stock.', ofQuotas(leased(LeaseTotal.GRANTS))),
  counter('tokenwell_leased_tokens_total', 'Tokens received as stock.', ofQuotas(leased(LeaseTotal.LEASED))),
  counter(
    'tokenwell_expired_tokens_total',
    'Leased tokens that were dropped unspent.',
    ofQuotas(leased(LeaseTotal.DROPPED)),
  ),
  gauge('tokenwell_stock_tokens', 'Leased tokens that this node holds, over all keys.', 'sum', (catalog) =>
    stockHeld(quotas(catalog)),
  ),
  counter(
    'tokenwell_global_decisions_total',
    'Decisions that waited for the global bucket.',
    ofQuotas(counted(Counter.WAITED)),
  ),
  counter(
    'tokenwell_degraded_decisions_total',
    'Decisions made without the global bucket, which could not be asked in time.',
    ofQuotas(counted(Counter.DEGRADED)),
  ),
  counter(
    'tokenwell_local_refusals_total',
    'Refusals for want of stock on this node, while the global bucket may have had tokens.',
    ofQuotas(counted(Counter.OUT_OF_STOCK)),
  ),

  {
    name: LATENCY,
    help: 'How long the calls that Redis answered took, heartbeats included.',
    type: 'histogram',
    aggregator: 'sum',
    read: (catalog) => catalog.fleets().flatMap((fleet) => latencyHistogram(LATENCY, fleet)),
  },
  counter(
    'tokenwell_redis_errors_total',
    'Calls to Redis that failed or timed out, heartbeats included.',
    ofFleets((health) => health.failures()),
  ),
  gauge(
    'tokenwell_breaker_open',
    '1 while a circuit breaker keeps decisions from waiting for Redis.',
    'max',
    ofFleets((health) => Number(health.has(FleetBuffer.BREAKER_OPEN))),
  ),
  gauge(
    'tokenwell_outage',
    '1 from a failed call to Redis until calls succeed again.',
    'max',
    ofFleets((health) => Number(health.has(FleetBuffer.OUTAGE))),
  ),
];
