// What all frameworks on Node's own request and response have in common.

import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Http2ServerRequest, Http2ServerResponse } from 'node:http2';
import type { Decision } from '../limiter/decision.js';
import { attempt, type Soon, then } from '../soon.js';
import type { Guard, Verdict } from './guard.js';

export type NodeRequest = IncomingMessage | Http2ServerRequest;
export type NodeResponse = ServerResponse | Http2ServerResponse;

export function signalOf(response: NodeResponse): AbortSignal {
  // Whatever its type says, an HTTP/2 response has no `destroyed` of its own.
  if (response.destroyed ?? (response as Http2ServerResponse).stream?.destroyed) return AbortSignal.abort();
  const controller = new AbortController();
  response.once('close', () => controller.abort());
  return controller.signal;
}

export function onAnswer(response: NodeResponse, listener: (status: number) => void): void {
  response.once('close', () => response.headersSent && listener(response.statusCode));
}

/** To a framework's `next`, no error means "go on", and to Express so do 'route' and 'router'. */
function asError(thrown: unknown): Error {
  if (typeof thrown === 'object' && thrown !== null) return thrown as Error;
  return new Error('An option of rateLimit threw something that is not an error', { cause: thrown });
}

/** Runs a guard as a handler that is given `next`. Whatever `next` throws is not the guard's to catch. */
export function chained<Req, Res, Next extends (error?: Error) => void>(
  guard: Guard<Req, Res>,
  refuse: (request: Req, response: Res, decision: Decision) => unknown,
  fail: (error: Error, next: Next, request: Req, response: Res) => void,
): (request: Req, response: Res, next: Next) => void {
  const sendRefusal = (request: Req, response: Res, next: Next, decision: Decision): void => {
    attempt(
      () => then(refuse(request, response, decision), () => {}),
      (error) => fail(asError(error), next, request, response),
    );
  };
  const obey = (request: Req, response: Res, next: Next, verdict: Verdict): void => {
    if (verdict === 'pass') next();
    else if (verdict !== 'drop') sendRefusal(request, response, next, verdict);
  };
  return (request, response, next) => {
    let verdict: Soon<Verdict>;
    try {
      verdict = guard.check(request, response);
    } catch (error) {
      fail(asError(error), next, request, response);
      return;
    }
    if (!(verdict instanceof Promise)) obey(request, response, next, verdict);
    else {
      verdict.then(
        (given) => obey(request, response, next, given),
        (error) => fail(asError(error), next, request, response),
      );
    }
  };
}
