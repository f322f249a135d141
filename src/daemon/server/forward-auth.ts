// The library's middleware, for a proxy that asks about each request. The file alone says whose bucket pays.

import type { IncomingMessage, ServerResponse } from 'node:http';
import { remembered } from '../../http/address.js';
import { type Middleware, type RateLimitOptions, rateLimit } from '../../http/connect.js';
import type { Subject } from '../../http/subject.js';
import type { LimitSettings } from '../config/settings.js';
import { Failure, messageOf } from '../failure.js';
import type { Menu } from './menu.js';
import { sendProblem } from './replies.js';
import { unknownLimit } from './take.js';

/** A proxy may append the request's own path, as Envoy does. */
export const FORWARD_AUTH_PATH = /^\/v1\/auth(-request)?\/[^/?]+/;

function keyOption(key: LimitSettings['key']): RateLimitOptions['key'] {
  if (key === 'address') return undefined;
  if (key === 'none') return false;
  const name = key.header.toLowerCase();
  return (request) => request.headers[name]?.toString();
}

/** nginx's auth_request takes any refusal but a 401 or a 403 for a fault. */
function refuseForNginx(_: IncomingMessage, response: ServerResponse): void {
  response.setHeader('tokenwell-status', response.statusCode);
  response.statusCode = 403;
  response.end();
}

export class ForwardAuth {
  private readonly keys: ReadonlyMap<string, LimitSettings['key']>;
  private readonly middlewareAt = remembered((path) => this.build(path));

  constructor(
    private readonly subjects: ReadonlyMap<string, Subject>,
    private readonly menu: Menu,
  ) {
    this.keys = new Map(menu.limits.map(({ handle, key }) => [handle.name, key]));
  }

  /** `path` is what `FORWARD_AUTH_PATH` matched. It throws if that names no limits. */
  answer(path: string, request: IncomingMessage, response: ServerResponse): void {
    this.middlewareAt(path)(request, response, (error) => (error ? sendProblem(response, error) : response.end()));
  }

  private build(path: string): Middleware {
    const [, , kind, list] = path.split('/');
    try {
      const limits = [...new Set(list!.split(',').map(decodeURIComponent))].map((name) => {
        const limiter = this.subjects.get(name);
        if (limiter === undefined) throw unknownLimit(name);
        return { limiter, key: keyOption(this.keys.get(name)!) };
      });
      return rateLimit({ ...this.menu.forwardAuth, limits, refuse: kind === 'auth' ? undefined : refuseForNginx });
    } catch (error) {
      throw error instanceof Failure ? error : new Failure(`The path's limits are wrong: ${messageOf(error)}`, 400);
    }
  }
}
