export type { Decision } from '../limiter/decision.js';
export type { PlanOptions } from '../limiter/limits.js';
export { connect, type Fleet, type FleetEvents } from './fleet.js';
export type { RedisClusterOptions } from './global/redis-connection.js';
export type { QuotaHandle } from './handle.js';
export type { BreakerOptions, ConnectOptions, OutageRule, QuotaOptions } from './options.js';
export type { Policy } from './policy.js';
export { attachQuota, type Quota, type QuotaStats } from './quota.js';
export { takeAll } from './take-all.js';
