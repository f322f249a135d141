// A refusal's status and body, by RFC 9457 and the problem types of the IETF's RateLimit draft.

import type { Decision } from '../limiter/decision.js';
import { retryAfterSeconds } from './fields.js';

export const PROBLEM_TYPE = 'application/problem+json';

const TYPES = 'https://iana.org/assignments/http-problem-types';
const KINDS = {
  429: { type: `${TYPES}#quota-exceeded`, title: 'Too Many Requests' },
  503: { type: `${TYPES}#temporary-reduced-capacity`, title: 'Service Unavailable' },
};

export function statusOf({ reason }: Decision): 429 | 503 {
  return reason === 'outage' ? 503 : 429;
}

function detailOf({ reason }: Decision, retryAfter: number | undefined): string {
  if (reason === 'outage') return 'The rate limit cannot be checked at present.';
  if (reason === 'capacity') return 'The rate limit has no room for this request at present.';
  if (reason === 'cost') return 'The rate limit never allows a request of this cost.';
  return retryAfter === undefined ? 'The rate limit is used up, and does not refill.' : 'The rate limit is used up.';
}

/** It never shows a key, which may be a secret. */
export function problemOf(decision: Decision): string {
  const status = statusOf(decision);
  const { type, title } = KINDS[status];
  const retryAfter = retryAfterSeconds(decision);
  const detail = detailOf(decision, retryAfter);
  return JSON.stringify({ type, title, status, detail, 'violated-policies': [decision.name], retryAfter });
}
