import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { type AddressInfo, type ListenOptions, Server as NetServer, type Socket } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { isTooLarge } from './body.js';
import type { Menu, Office } from './menu.js';
import { Routes } from './routes.js';

/** Longer than proxies and clients keep an idle connection, so that none is closed as a request sets out on it. */
const KEEP_ALIVE_MS = 125_000;
/** A proxy passes on its client's headers, and takes more of them than Node does by default. */
const MOST_HEADER_BYTES = 64 * 1024;
/** In a drain, a connection has this long to send the request whose answer closes it. */
const IDLE_GRACE_MS = 1000;
const LONGEST_DRAIN_MS = 10_000;
const MOST_TURNS_TO_ACCEPT = 1000;

/** Where to listen. `reusePort` is from Node 22.12. */
export type Place = ListenOptions & { reusePort?: boolean };

/** What the daemon asks of whatever serves for it. */
export interface Service {
  update(menu: Menu): void;
  /** From now on, it is not ready, and each answer closes its connection. */
  retire(): void;
  /** Accepts no more, and resolves once all that it has accepted is answered. */
  drain(): Promise<void>;
}

/** One HTTP server, on the calling thread. */
export class Listener implements Service {
  private readonly server: Server;
  private readonly sockets = new Set<Socket>();
  private routes!: Routes;
  private accepted = 0;
  private isRetiring = false;

  constructor(
    menu: Menu,
    private readonly office: Office,
  ) {
    this.update(menu);
    this.server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS, maxHeaderSize: MOST_HEADER_BYTES }, this.answer);
    this.server.on('checkContinue', (request, response) => {
      if (!isTooLarge(request)) response.writeContinue();
      this.answer(request, response);
    });
    this.server.on('connection', (socket) => {
      this.accepted++;
      this.sockets.add(socket.on('close', () => this.sockets.delete(socket)));
    });
  }

  /** Resolves with the port, if it is on one. `onError` hears of a failure to accept, as when descriptors run out. */
  async listen(place: Place, onError: (error: Error) => void): Promise<number | undefined> {
    await once(this.server.listen(place), 'listening');
    return (this.server.on('error', onError).address() as AddressInfo).port;
  }

  update(menu: Menu): void {
    this.routes = new Routes(menu, this.office, () => !this.isRetiring);
  }

  retire(): void {
    this.isRetiring = true;
  }

  async drain(): Promise<void> {
    const { server, sockets } = this;
    this.retire();
    // A close resets the connections that the kernel has queued, and each turn of the loop accepts one.
    for (let seen = -1, turns = 0; seen !== this.accepted && turns < MOST_TURNS_TO_ACCEPT; turns++) {
      seen = this.accepted;
      await nextTurn().then(nextTurn);
    }
    const idle = setInterval(() => {
      server.closeIdleConnections();
      for (const socket of sockets) if (socket.bytesRead === 0) socket.destroy();
    }, IDLE_GRACE_MS);
    const last = setTimeout(() => server.closeAllConnections(), LONGEST_DRAIN_MS);
    // The HTTP server's own close would cut idle connections at once, with requests on their way.
    await new Promise((resolve) => NetServer.prototype.close.call(server, resolve));
    clearInterval(idle);
    clearTimeout(last);
  }

  private readonly answer = (request: IncomingMessage, response: ServerResponse): void => {
    if (this.isRetiring) response.shouldKeepAlive = false;
    this.routes.answer(request, response);
  };
}
