// The adapter for Fastify.

import type { FastifyInstance, FastifyPluginAsync, FastifyReply, FastifyRequest, RouteOptions } from 'fastify';
import { invalid, show } from '../errors.js';
import { checkNames } from '../limiter/arguments.js';
import type { Decision } from '../limiter/decision.js';
import { then } from '../soon.js';
import { ORIGIN } from './connect.js';
import { Guard, type Host } from './guard.js';
import { chained, onAnswer, signalOf } from './node.js';
import { GUARD_OPTIONS, type GuardOptions } from './options.js';
import { PROBLEM_TYPE, problemOf, statusOf } from './problem.js';
import { Warnings } from './warning.js';

export { clientAddress } from './connect.js';

const HOOKS = ['onRequest', 'preValidation', 'preHandler'] as const;

export interface RateLimitOptions extends GuardOptions<[request: FastifyRequest, reply: FastifyReply]> {
  /** When the limit is checked. Default: `'onRequest'` for the plugin's, and the end of `'preHandler'` for a route's. */
  hook?: (typeof HOOKS)[number] | undefined;
}

/** What it leaves out is as the plugin has it. */
export interface RouteRateLimitOptions extends RateLimitOptions {
  /** Whether the plugin's own check is left out. Default: only if the route names no limiter of its own. */
  replace?: boolean | undefined;
}

declare module 'fastify' {
  interface FastifyRequest {
    /** The strictest decision on this request so far. Undefined if every limit skipped it. */
    rateLimit: Decision | undefined;
  }
  interface FastifyContextConfig {
    /** This route's own limit, or `false` for none at all. */
    rateLimit?: RouteRateLimitOptions | false | undefined;
  }
}

type Done = (error?: Error) => void;
type Check = (request: FastifyRequest, reply: FastifyReply, done: Done) => void;

/** On an instance: its nearest registration, which alone serves its routes' limits. */
const NEAREST = Symbol('tokenwell.nearest');
/** In the config of a route whose limit is in place: the registration that it replaces, or null. */
const REPLACED = Symbol('tokenwell.replaced');
type Marked = { [NEAREST]?: Registration; [REPLACED]?: Registration | null };

const HOST: Host<FastifyRequest, FastifyReply> = {
  arrival: (request) => request.raw,
  forwardedAddress: ORIGIN.forwardedAddress,
  getField: (reply, name) => reply.getHeader(name),
  setField: (reply, name, value) => void reply.header(name, value),
  getDecision: (request) => request.rateLimit,
  setDecision: (request, decision) => {
    request.rateLimit = decision;
  },
  isAnswered: (reply) => reply.sent,
  signalOf: (reply) => signalOf(reply.raw),
  onAnswer: (reply, listener) => onAnswer(reply.raw, listener),
};

function sendProblem(_: FastifyRequest, reply: FastifyReply, decision: Decision): void {
  // To text, Fastify would add a charset, which this type does not have.
  reply.header('content-type', PROBLEM_TYPE).send(Buffer.from(problemOf(decision)));
}

function parseHook(hook: unknown): (typeof HOOKS)[number] {
  const known = HOOKS.find((name) => name === hook);
  if (known === undefined) throw invalid('hook', `one of '${HOOKS.join("', '")}'`, hook, 'string');
  return known;
}

/** Even with no value, as from a misspelt import: that is a mistake to report. */
function namesLimit(options: RateLimitOptions): boolean {
  return 'limiter' in options || 'limits' in options;
}

/** One `app.register(rateLimit, options)`. */
class Registration {
  private readonly warnings = new Warnings();

  constructor(private readonly options: Omit<RateLimitOptions, 'hook'>) {}

  /** The plugin's own check. With no limit of its own, it still finds routes whose limit was missed. */
  ownCheck(): Check {
    const { options } = this;
    const isGlobal = namesLimit(options);
    // Made either way, to check the options that routes inherit.
    const check = this.checkFor(isGlobal ? options : { ...options, limiter: () => undefined as never });
    return (request, reply, done) => {
      const config = request.routeOptions.config as RouteOptions['config'] & Marked;
      const own = config?.rateLimit;
      if (own && config[REPLACED] === undefined) done(missedRoute(request));
      else if (!isGlobal || own === false || (own && config[REPLACED] === this)) done();
      else check(request, reply, done);
    };
  }

  addRoute(route: RouteOptions): void {
    const own = route.config?.rateLimit;
    if (own === undefined || own === false) return;
    checkNames(own, [...GUARD_OPTIONS, 'hook', 'replace']);
    const isOwnLimit = namesLimit(own);
    const { hook = 'preHandler', replace = !isOwnLimit, ...options } = own;
    if (typeof replace !== 'boolean') throw invalid('replace', 'true or false', replace);
    const { limiter, limits, ...defaults } = this.options;
    const check = this.checkFor({ ...(isOwnLimit ? defaults : this.options), ...options });
    const stage = parseHook(hook);
    // Copies, since the route's twin for HEAD starts from the same array and config.
    Object.assign(route, {
      [stage]: [route[stage] ?? [], check].flat(),
      config: { ...route.config, [REPLACED]: replace ? this : null },
    });
  }

  private checkFor(options: RateLimitOptions): Check {
    const guard = new Guard(options, HOST, this.warnings);
    const { refuse = sendProblem } = options;
    const send = (request: FastifyRequest, reply: FastifyReply, decision: Decision): unknown =>
      then(refuse(request, reply.code(statusOf(decision)), decision), (body) => {
        if (body !== undefined) reply.send(body);
      });
    return chained(guard, send, (error, done: Done) => done(error));
  }
}

function missedRoute({ routeOptions }: FastifyRequest): Error {
  return new Error(
    `The rate limit of ${show(routeOptions.url)} is not in place. Declare the route after \`await app.register(rateLimit)\``,
  );
}

async function register(app: FastifyInstance & Marked, given: RateLimitOptions): Promise<void> {
  checkNames(given, [...GUARD_OPTIONS, 'hook']);
  const { hook = 'onRequest', ...options } = given;
  const registration = new Registration(options);
  app.addHook(parseHook(hook) as 'onRequest', registration.ownCheck());
  if (!app.hasRequestDecorator('rateLimit')) app.decorateRequest('rateLimit', undefined);
  app[NEAREST] = registration;
  app.addHook('onRoute', function (this: FastifyInstance & Marked, route) {
    if (this[NEAREST] === registration) registration.addRoute(route);
  });
}

/** Limits every request of the instance that registers it, and serves the limits in its routes' `config.rateLimit`. */
export const rateLimit: FastifyPluginAsync<RateLimitOptions> = Object.assign(register, {
  [Symbol.for('skip-override')]: true,
  [Symbol.for('fastify.display-name')]: 'tokenwell',
});
