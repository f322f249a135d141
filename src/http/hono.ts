// The adapter for Hono.

import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Context, Env, MiddlewareHandler, Next } from 'hono';
import type { Decision } from '../limiter/decision.js';
import { type Soon, then } from '../soon.js';
import { type AddressOptions, addressReader, type Origin } from './client.js';
import { Guard, type Host, type Verdict } from './guard.js';
import type { GuardOptions } from './options.js';
import { PROBLEM_TYPE, problemOf, statusOf } from './problem.js';

declare module 'hono' {
  interface ContextVariableMap {
    /** The strictest decision on this request so far. Undefined if every limit skipped it. */
    rateLimit: Decision | undefined;
  }
}

export type RateLimitOptions<E extends Env = Env> = GuardOptions<[c: Context<E>], Response>;

/** What @hono/node-server gives. `app.request` gives neither. */
interface Bindings {
  readonly incoming?: IncomingMessage;
  readonly outgoing?: ServerResponse;
}

/** One request's way through one middleware. */
interface Visit {
  readonly c: Context;
  readonly outgoing: ServerResponse | undefined;
  onAnswer: ((status: number) => void) | undefined;
}

function bindingsOf({ env }: Context): Bindings | undefined {
  return env?.server ?? env;
}

const ORIGIN: Origin<Context> = {
  arrival: (c) => bindingsOf(c)?.incoming ?? { headers: c.req.header(), socket: undefined },
  forwardedAddress: () => undefined,
};

// Node's own response takes fields many times faster than a `Headers`, and keeps them whatever the handler returns.
const HOST: Host<Context, Visit> = {
  ...ORIGIN,
  getField: ({ c, outgoing }, name) => (outgoing === undefined ? c.res.headers.get(name) : outgoing.getHeader(name)),
  setField: ({ c, outgoing }, name, value) =>
    outgoing === undefined ? c.res.headers.set(name, value) : void outgoing.setHeader(name, value),
  removeField: ({ c, outgoing }, name) =>
    outgoing === undefined ? c.res.headers.delete(name) : outgoing.removeHeader(name),
  getDecision: (c) => c.get('rateLimit'),
  setDecision: (c, decision) => c.set('rateLimit', decision),
  isAnswered: ({ outgoing }) => outgoing?.headersSent === true,
  signalOf: ({ c }) => c.req.raw.signal,
  onAnswer(visit, listener) {
    visit.onAnswer = listener;
  },
};

function sendProblem(c: Context, decision: Decision): Response {
  return c.body(problemOf(decision), statusOf(decision), { 'content-type': PROBLEM_TYPE });
}

/** Middleware that goes on for a request within its limits, and answers any other itself. */
export function rateLimit<E extends Env = Env>(options: RateLimitOptions<E>): MiddlewareHandler<E> {
  const guard = new Guard(options as GuardOptions<[Context, Visit]>, HOST);
  const { refuse = sendProblem } = options;
  const obey = (visit: Visit, next: Next, verdict: Verdict): Soon<unknown> => {
    const { c, onAnswer } = visit;
    if (verdict === 'pass') return onAnswer === undefined ? next() : next().then(() => onAnswer(c.res.status));
    if (verdict === 'drop') return c.body(null, 429);
    c.status(statusOf(verdict));
    // A `Response` that the user has made knows nothing of the context's status.
    return then(refuse(c as Context<E> & Context, verdict), (made) =>
      made?.status === 200 ? new Response(made.body, { status: statusOf(verdict), headers: made.headers }) : made,
    );
  };
  return (c, next) => {
    const visit: Visit = { c, outgoing: bindingsOf(c)?.outgoing, onAnswer: undefined };
    const outcome = then(guard.check(c, visit), (verdict) => obey(visit, next, verdict));
    return Promise.resolve(outcome) as Promise<Response | undefined>;
  };
}

/** The default key of a request: an IPv4 address, or an IPv6 network. */
export const clientAddress: (c: Context, options?: AddressOptions) => string = addressReader(ORIGIN);
