export type { Decision } from '../limiter/decision.js';
export type { AddressOptions } from './client.js';
export { type Middleware, type RateLimitOptions, rateLimit } from './connect.js';
export type { HeaderStyle } from './fields.js';
export { clientAddress } from './origin.js';
export type { TrustProxy } from './trust.js';
