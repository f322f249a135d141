import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { Failure } from '../failure.js';
import { isOperation, isReadOnly, type Operation } from '../operator/names.js';
import { withJson } from './body.js';
import { FORWARD_AUTH_PATH, ForwardAuth } from './forward-auth.js';
import { type Errand, type Menu, type Office, subjectsOf } from './menu.js';
import { jsonReply, send, sendAsciiJson, sendProblem } from './replies.js';
import { Taker } from './take.js';

const TAKE = '/v1/take';
const ADMIN = '/v1/admin/';

const digest = (text: string): Buffer => createHash('sha256').update(text).digest();

function checkMethod({ method }: IncomingMessage, response: ServerResponse, ...allowed: string[]): void {
  if (allowed.includes(method!)) return;
  response.setHeader('allow', allowed.join(', '));
  throw new Failure(`This path takes ${allowed.join(' or ')}`, 405);
}

/** One thread's answers under one menu. */
export class Routes {
  private readonly taker: Taker;
  private readonly forwardAuth: ForwardAuth;

  constructor(
    private readonly menu: Menu,
    private readonly office: Office,
  ) {
    const subjects = subjectsOf(menu);
    this.taker = new Taker(subjects, menu.implied);
    this.forwardAuth = new ForwardAuth(subjects, menu);
  }

  answer(request: IncomingMessage, response: ServerResponse): void {
    try {
      if (request.url === TAKE && request.method === 'POST') this.take(request, response);
      else this.route(request, response);
    } catch (error) {
      sendProblem(response, error);
    }
  }

  private take(request: IncomingMessage, response: ServerResponse): void {
    withJson(request, response, (body) => {
      const text = this.taker.take(body);
      if (typeof text === 'string') return sendAsciiJson(response, text);
      text.then(
        (later) => sendAsciiJson(response, later),
        (error) => sendProblem(response, error),
      );
    });
  }

  private route(request: IncomingMessage, response: ServerResponse): void {
    const forwarded = FORWARD_AUTH_PATH.exec(request.url!)?.[0];
    const path = request.url!.split('?', 1)[0]!;
    const operation = path.startsWith(ADMIN) ? path.slice(ADMIN.length) : '';
    if (forwarded !== undefined) this.forwardAuth.answer(forwarded, request, response);
    else if (isOperation(operation)) this.operate(operation, request, response);
    else if (path === TAKE) {
      checkMethod(request, response, 'POST');
      throw new Failure('This path takes no query. Put limit, key and cost in the body', 400);
    } else if (path === '/healthz' || path === '/readyz' || path === '/metrics') {
      checkMethod(request, response, 'GET', 'HEAD');
      if (path === '/readyz' && !this.menu.isReady) throw new Failure('The daemon is shutting down', 503);
      if (path === '/metrics') this.relay({ kind: 'metrics' }, response);
      else send(response, jsonReply({ status: 'ok' }));
    } else throw new Failure('There is no such path. Decisions are at POST /v1/take', 404);
  }

  private operate(name: Operation, request: IncomingMessage, response: ServerResponse): void {
    checkMethod(request, response, 'POST');
    if (!isReadOnly(name)) this.checkToken(request, response);
    withJson(request, response, (body) => this.relay({ kind: 'operate', name, body }, response));
  }

  private checkToken({ headers }: IncomingMessage, response: ServerResponse): void {
    const { adminToken } = this.menu;
    if (adminToken === undefined)
      throw new Failure(
        'The daemon has no admin token, so it takes no changes. Start it with TOKENWELL_ADMIN_TOKEN',
        403,
      );
    const given = /^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1] ?? '';
    if (timingSafeEqual(digest(given), digest(adminToken))) return;
    response.setHeader('www-authenticate', 'Bearer');
    throw new Failure("A change needs the daemon's admin token, as in TOKENWELL_ADMIN_TOKEN", 401);
  }

  private relay(errand: Errand, response: ServerResponse): void {
    void this.office(errand).then((reply) => send(response, reply));
  }
}
