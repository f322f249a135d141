// The adapter for node:http, node:http2, Connect and Express.

import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Decision } from '../limiter/decision.js';
import { Guard, type Host } from './guard.js';
import { chained, type NodeRequest, type NodeResponse, onAnswer, signalOf } from './node.js';
import type { GuardOptions } from './options.js';
import { ORIGIN } from './origin.js';
import { PROBLEM_TYPE, problemOf, statusOf } from './problem.js';

declare module 'http' {
  interface IncomingMessage {
    /** The strictest decision on this request so far. Undefined if every limit skipped it. */
    rateLimit?: Decision | undefined;
  }
}

declare module 'http2' {
  interface Http2ServerRequest {
    /** The strictest decision on this request so far. Undefined if every limit skipped it. */
    rateLimit?: Decision | undefined;
  }
}

export type RateLimitOptions<Req = IncomingMessage, Res = ServerResponse> = GuardOptions<[request: Req, response: Res]>;
export type Middleware<Req = IncomingMessage, Res = ServerResponse> = (request: Req, response: Res, next: Next) => void;
type Next = (error?: Error) => void;

const HOST: Host<NodeRequest, NodeResponse> = {
  ...ORIGIN,
  getField: (response, name) => response.getHeader(name),
  setField: (response, name, value) => response.setHeader(name, value),
  removeField: (response, name) => response.removeHeader(name),
  getDecision: (request) => request.rateLimit,
  setDecision: (request, decision) => {
    request.rateLimit = decision;
  },
  isAnswered: (response) => response.headersSent,
  signalOf,
  onAnswer,
};

function sendProblem(_: NodeRequest, response: NodeResponse, decision: Decision): void {
  response.setHeader('content-type', PROBLEM_TYPE);
  response.end(problemOf(decision));
}

/** Middleware that calls `next` for a request within its limits, and answers any other itself. */
export function rateLimit<Req extends NodeRequest = IncomingMessage, Res extends NodeResponse = ServerResponse>(
  options: RateLimitOptions<Req, Res>,
): Middleware<Req, Res> {
  const guard = new Guard<Req, Res>(options, HOST);
  const { refuse = sendProblem } = options;
  return chained<Req, Res, Next>(
    guard,
    (request, response, decision) => {
      response.statusCode = statusOf(decision);
      return refuse(request, response, decision);
    },
    (error, next, request, response) => {
      // Outside a framework, a `next` with no parameter is the handler itself, and would take an error for leave to run.
      if (next.length > 0 || 'originalUrl' in request) return next(error);
      guard.warnings.failed('A request was answered with a 500', error);
      if (!response.headersSent) response.statusCode = 500;
      response.end();
    },
  );
}
