import { durationMs } from '../clock/duration.js';
import type { Decision } from '../limiter/decision.js';
import { stricter } from '../limiter/entries.js';
import { attempt, type Soon, then } from '../soon.js';
import { Clients, type Origin } from './client.js';
import { delay, isWorthWaiting, type Result } from './delay.js';
import { type FieldAccess, type FieldWriter, fieldWriters, oneForEachName, retryAfterSeconds } from './fields.js';
import { GONE } from './keys.js';
import { checkBoolean, checkChoice, checkFunction, checkOptions, type GuardOptions } from './options.js';
import { type Toll, takeOne } from './subject.js';
import { type Taking, take } from './taking.js';
import { type Reader, tollsReader } from './tolls.js';
import { Warnings } from './warning.js';

/** All that the core needs of a framework. */
export interface Host<Req, Res> extends Origin<Req>, FieldAccess<Res> {
  getDecision(request: Req): Decision | undefined;
  setDecision(request: Req, decision: Decision): void;
  /** Whether it is too late for headers, as after a timeout's answer. */
  isAnswered(response: Res): boolean;
  /** It aborts when the client leaves. */
  signalOf(response: Res): AbortSignal;
  /** Not for a request whose client left before it had a status. */
  onAnswer(response: Res, listener: (status: number) => void): void;
}

/** Go on to the handler, send this refusal, or do nothing, because nobody is left to answer. */
export type Verdict = 'pass' | 'drop' | Decision;

const COUNTS = ['all', 'failures', 'successes'];

/** Decisions made in shadow mode, which yield to any other in what the handler sees. */
const shadows = new WeakSet<Decision>();

const isGone = (toll: Toll): boolean => toll[1] === GONE;

/** One middleware's work on each request, in any framework. It makes a promise only where it must wait. */
export class Guard<Req, Res> {
  private readonly tollsOf: Reader<Req, Res, readonly Toll[]>;
  private readonly writers: readonly FieldWriter<Res>[];
  private readonly count: string;
  private readonly delayMs: number;
  private readonly isShadow: boolean;
  private readonly isFailure: GuardOptions<[Req, Res]>['isFailure'];

  constructor(
    options: GuardOptions<[Req, Res]>,
    private readonly host: Host<Req, Res>,
    readonly warnings = new Warnings(),
  ) {
    checkOptions(options);
    const { count = 'all', isFailure, delay = 0, shadow = false, headers = 'ietf' } = options;
    checkChoice('count', count, COUNTS);
    checkBoolean('shadow', shadow);
    checkFunction('refuse', options.refuse);
    checkFunction('isFailure', isFailure);
    if (isFailure !== undefined && options.count === undefined)
      throw new TypeError("isFailure needs count: 'failures' or 'successes'");
    const writers = fieldWriters(headers, host);
    const delayMs = durationMs('delay', delay);
    this.tollsOf = tollsReader(options, new Clients(options, host, warnings));
    this.writers = shadow ? [] : writers;
    this.count = count;
    this.delayMs = shadow ? 0 : delayMs;
    this.isShadow = shadow;
    this.isFailure = isFailure;
  }

  /** It throws or rejects if one of the user's functions does, and the request must then not go on. */
  check(request: Req, response: Res): Soon<Verdict> {
    return this.isShadow ? this.observe(request, response) : this.judge(request, response);
  }

  /** A limit on trial must not break a request, even by a fault in its options. */
  private observe(request: Req, response: Res): Soon<Verdict> {
    const excuse = (error: unknown): Verdict => {
      this.warnings.failed('A limit in shadow mode could not count a request', error);
      return 'pass';
    };
    return attempt(() => this.judge(request, response), excuse);
  }

  private judge(request: Req, response: Res): Soon<Verdict> {
    return then(this.tollsOf(request, response), (tolls) => {
      if (tolls.length === 0) return 'pass';
      if (tolls.some(isGone)) return this.isShadow ? 'pass' : 'drop';
      if (tolls.length === 1 && this.count === 'all' && this.delayMs === 0)
        return then(takeOne(tolls[0]!), (decision) => this.announce(request, response, tolls, decision));
      return then(take(tolls), (taking) => this.follow(request, response, tolls, taking));
    });
  }

  private follow(request: Req, response: Res, tolls: readonly Toll[], taking: Taking): Soon<Verdict> {
    if (!isWorthWaiting(taking.decision, this.delayMs)) {
      taking.count();
      return this.settle(request, response, tolls, taking);
    }
    const signal = this.host.signalOf(response);
    return delay(tolls, taking, this.delayMs, signal).then(
      // Not every response hears that its client has left: a pipelined one has no socket yet.
      (result) =>
        this.host.arrival(request).socket?.destroyed ? 'drop' : this.settle(request, response, tolls, result),
      (error) => (signal.aborted ? 'drop' : Promise.reject(error)),
    );
  }

  private settle(request: Req, response: Res, tolls: readonly Toll[], result: Result): Verdict {
    if (result.decision.allowed && this.count !== 'all')
      this.host.onAnswer(response, (status) => this.refundIfDue(request, response, status, result));
    return this.announce(request, response, oneForEachName(tolls, result), result.decision);
  }

  private refundIfDue(request: Req, response: Res, status: number, { refund }: Result): void {
    attempt(
      () => {
        const verdict = this.isFailure === undefined ? status >= 400 : this.isFailure(request, response);
        return then(verdict, (hasFailed) => Boolean(hasFailed) !== (this.count === 'failures') && refund());
      },
      (error) => this.warnings.failed('A request that may not count has kept its charge', error),
    );
  }

  private announce(request: Req, response: Res, tolls: readonly Toll[], decision: Decision): Verdict {
    const { host, writers } = this;
    const earlier = host.getDecision(request);
    if (this.isShadow) {
      shadows.add(decision);
      if (earlier === undefined) host.setDecision(request, decision);
      return 'pass';
    }
    // Another library may have used the same property.
    const counts = earlier?.reason !== undefined && !shadows.has(earlier);
    host.setDecision(request, counts ? stricter(earlier, decision) : decision);
    if (host.isAnswered(response)) return decision.allowed ? 'pass' : 'drop';
    for (let i = 0; i < writers.length; i++) writers[i]!(response, decision, tolls, earlier !== undefined);
    if (decision.allowed) return 'pass';
    const seconds = retryAfterSeconds(decision);
    if (seconds !== undefined) host.setField(response, 'retry-after', `${seconds}`);
    return decision;
  }
}
