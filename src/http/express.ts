// The adapter of tokenwell/http, with Express's own types for the request and the response.

import type { Request, RequestHandler, Response } from 'express';
import { type RateLimitOptions as AnyOptions, rateLimit as anyRateLimit } from './connect.js';

export { clientAddress } from './origin.js';

export type RateLimitOptions = AnyOptions<Request, Response>;

/** Middleware that calls `next` for a request within its limits, and answers any other itself. */
// biome-ignore lint/suspicious/noExplicitAny: any other type would be inferred for the route's parameters.
export const rateLimit: (options: RateLimitOptions) => RequestHandler<any> = anyRateLimit;
