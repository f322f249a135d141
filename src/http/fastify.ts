// The adapter for Fastify.

import type { FastifyInstance, FastifyPluginAsync, FastifyReply, FastifyRequest, RouteOptions } from 'fastify';
import { show } from '../errors.js';
import type { Decision } from '../limiter/decision.js';
import { isPending, then } from '../soon.js';
import { ADDRESS_OPTIONS } from './client.js';
import { Guard, type Host } from './guard.js';
import { chained, onAnswer, signalOf } from './node.js';
import { checkBoolean, checkChoice, checkOptions, GUARD_OPTIONS, type GuardOptions } from './options.js';
import { ORIGIN } from './origin.js';
import { PROBLEM_TYPE, problemOf, statusOf } from './problem.js';
import { Warnings } from './warning.js';

export { clientAddress } from './origin.js';

const HOOKS = ['onRequest', 'preValidation', 'preHandler'] as const;

export interface RateLimitOptions extends GuardOptions<[request: FastifyRequest, reply: FastifyReply]> {
  /** When the limit is checked. Default: `'onRequest'`, but the end of `'preHandler'` for a route's own limiter or key. */
  hook?: (typeof HOOKS)[number] | undefined;
}

/** With a limiter of its own, it takes only the plugin's key, address options, `headers` and `refuse`. Without, all. */
export interface RouteRateLimitOptions extends RateLimitOptions {
  /** Whether the plugin's own check is left out. Default: only if the route has no limiter or key of its own. */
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
/** In the config of a route whose limit is in place: the registration that it replaces, and what runs instead. */
const PLACED = Symbol('tokenwell.placed');
type Marked = { [NEAREST]?: Registration; [PLACED]?: { replaces?: Registration; instead?: Check } };

const ROUTE_OPTIONS = ['hook', 'replace'];
const SHARED_OPTIONS = ['key', 'headers', 'refuse', ...ADDRESS_OPTIONS];

const HOST: Host<FastifyRequest, FastifyReply> = {
  ...ORIGIN,
  arrival: (request) => request.raw,
  getField: (reply, name) => reply.getHeader(name),
  setField: (reply, name, value) => void reply.header(name, value),
  removeField: (reply, name) => void reply.removeHeader(name),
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

/** Even with no value, as from a misspelt import: that is a mistake to report. */
function namesLimit(options: RateLimitOptions): boolean {
  return 'limiter' in options || 'limits' in options;
}

/** One `app.register(rateLimit, options)`. */
class Registration {
  private readonly warnings = new Warnings();

  constructor(
    private readonly options: Omit<RateLimitOptions, 'hook'>,
    private readonly hook: (typeof HOOKS)[number],
  ) {}

  /** The plugin's own check. With no limit of its own, it still finds routes whose limit was missed. */
  ownCheck(): Check {
    const { options } = this;
    const isGlobal = namesLimit(options);
    // Made either way, to check the options that routes inherit.
    const check = this.checkFor(isGlobal ? options : { ...options, limiter: () => undefined as never });
    return (request, reply, done) => {
      const config = request.routeOptions.config as RouteOptions['config'] & Marked;
      const own = config?.rateLimit;
      const placed = config?.[PLACED];
      if (own && placed === undefined && !this.isForeign(own)) done(missedRoute(request));
      else if (placed?.replaces === this && placed.instead !== undefined) placed.instead(request, reply, done);
      else if (!isGlobal || own === false || placed?.replaces === this) done();
      else check(request, reply, done);
    };
  }

  addRoute(route: RouteOptions): void {
    const own = route.config?.rateLimit;
    if (own === undefined || own === false || this.isForeign(own)) return;
    checkOptions(own, ROUTE_OPTIONS);
    const hasOwnBuckets = namesLimit(own) || own.key !== undefined;
    const { hook = hasOwnBuckets ? 'preHandler' : this.hook, replace = !hasOwnBuckets, ...options } = own;
    checkBoolean('replace', replace);
    checkChoice('hook', hook, HOOKS);
    const inherited = Object.entries(this.options).filter(
      ([name]) => !namesLimit(own) || SHARED_OPTIONS.includes(name),
    );
    const check = this.checkFor({ ...Object.fromEntries(inherited), ...options });
    // In the plugin's own place it comes before the route's hooks, and so covers requests that fail to authenticate.
    const takesPlace = replace && !hasOwnBuckets && hook === this.hook;
    // Copies, since the route's twin for HEAD starts from the same array and config.
    if (!takesPlace) Object.assign(route, { [hook]: [route[hook] ?? [], check].flat() });
    const placed = { ...(replace && { replaces: this }), ...(takesPlace && { instead: check }) };
    Object.assign(route, { config: { ...route.config, [PLACED]: placed } });
  }

  /** A shadow may run beside @fastify/rate-limit, whose routes use the same property. */
  private isForeign(own: object): boolean {
    const isKnown = (name: string): boolean => GUARD_OPTIONS.includes(name) || ROUTE_OPTIONS.includes(name);
    return this.options.shadow === true && !namesLimit(Object(own)) && !Object.keys(own).every(isKnown);
  }

  private checkFor(options: RateLimitOptions): Check {
    const guard = new Guard(options, HOST, this.warnings);
    const { refuse = sendProblem } = options;
    const send = (request: FastifyRequest, reply: FastifyReply, decision: Decision): unknown => {
      const given = refuse(request, reply.code(statusOf(decision)), decision);
      // As with a handler, an async function that has sent nothing by its end sends an empty body.
      return then(given, (body) => {
        if (body !== undefined || (isPending(given) && !reply.sent && !reply.raw.headersSent)) reply.send(body);
      });
    };
    return chained(guard, send, (error, done: Done) => done(error));
  }
}

function missedRoute({ routeOptions }: FastifyRequest): Error {
  if (routeOptions.url === undefined)
    return new Error("A not-found handler takes no config.rateLimit. The plugin's own limit covers unknown paths");
  return new Error(
    `The rate limit of ${show(routeOptions.url)} is not in place. Declare the route after \`await app.register(rateLimit)\``,
  );
}

async function register(app: FastifyInstance & Marked, given: RateLimitOptions): Promise<void> {
  if (given === undefined) throw new TypeError('rateLimit is a plugin: `await app.register(rateLimit, { limiter })`');
  checkOptions(given, ['hook']);
  const { hook = 'onRequest', ...options } = given;
  checkChoice('hook', hook, HOOKS);
  const registration = new Registration(options, hook);
  app.addHook(hook as 'onRequest', registration.ownCheck());
  if (!app.hasRequestDecorator('rateLimit')) app.decorateRequest('rateLimit', undefined);
  // A limit on trial must not take routes over from one in force.
  if (!options.shadow || app[NEAREST] === undefined) app[NEAREST] = registration;
  app.addHook('onRoute', function (this: FastifyInstance & Marked, route) {
    if (this[NEAREST] === registration) registration.addRoute(route);
  });
}

/** Limits every request of the instance that registers it, and serves the limits in its routes' `config.rateLimit`. */
export const rateLimit: FastifyPluginAsync<RateLimitOptions> = Object.assign(register, {
  [Symbol.for('skip-override')]: true,
  [Symbol.for('fastify.display-name')]: 'tokenwell',
});
