import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { type ListenOptions, Server as NetServer, type Socket } from 'node:net';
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
const QUIET_TURN_MS = 0.05;
const LULL_PATIENCE_MS = 250;

/** Where to listen. `reusePort` is from Node 22.12. */
export type Place = ListenOptions & { reusePort?: boolean };

/** What the daemon asks of whatever serves for it. */
export interface Service {
  update(menu: Menu): void;
  stopAccepting(): Promise<void>;
  /** Closes each connection with its next answer, and resolves once none is left. */
  drain(): Promise<void>;
}

/** None drains until all have stopped accepting, or its clients would connect again to one that is just closing. */
export async function stopAll(services: readonly Service[]): Promise<void> {
  await Promise.all(services.map((service) => service.stopAccepting()));
  await Promise.all(services.map((service) => service.drain()));
}

/** One HTTP server, on the calling thread. */
export class Listener implements Service {
  private readonly server: Server;
  /** With the last response of each. */
  private readonly sockets = new Map<Socket, ServerResponse | undefined>();
  private routes: Routes | undefined = undefined;
  /** Those that came before the first menu. */
  private readonly early: [IncomingMessage, ServerResponse][] = [];
  private accepted = 0;
  private isDraining = false;
  private closed: Promise<unknown> | undefined = undefined;

  constructor(private readonly office: Office) {
    this.server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS, maxHeaderSize: MOST_HEADER_BYTES }, this.answer);
    this.server.on('checkContinue', (request, response) => {
      if (!isTooLarge(request)) response.writeContinue();
      this.answer(request, response);
    });
    this.server.on('connection', (socket) => {
      this.accepted++;
      this.sockets.set(
        socket.on('close', () => this.sockets.delete(socket)),
        undefined,
      );
    });
  }

  /** `onError` hears of a failure to accept, as when descriptors run out. */
  async listen(place: Place, onError: (error: Error) => void): Promise<void> {
    await once(this.server.listen(place), 'listening');
    this.server.on('error', onError);
  }

  update(menu: Menu): void {
    this.routes = new Routes(menu, this.office);
    for (const pair of this.early.splice(0)) this.routes.answer(...pair);
  }

  async stopAccepting(): Promise<void> {
    await this.lull();
    // The HTTP server's own close would cut idle connections at once, with requests on their way.
    this.closed = new Promise((resolve) => NetServer.prototype.close.call(this.server, resolve));
  }

  async drain(): Promise<void> {
    const { server, sockets } = this;
    this.isDraining = true;
    for (const response of sockets.values()) if (response?.headersSent === false) response.shouldKeepAlive = false;
    const idle = setInterval(() => {
      server.closeIdleConnections();
      for (const socket of sockets.keys()) if (socket.bytesRead === 0) socket.destroy();
    }, IDLE_GRACE_MS);
    const last = setTimeout(() => server.closeAllConnections(), LONGEST_DRAIN_MS);
    await this.closed;
    clearInterval(idle);
    clearTimeout(last);
  }

  /** A close resets whatever the kernel has queued since the loop last looked. So it follows a short turn that found nothing. */
  private async lull(): Promise<void> {
    const startMs = await nextTurn().then(() => performance.now());
    for (;;) {
      const [accepted, turnMs] = [this.accepted, performance.now()];
      await nextTurn();
      const nowMs = performance.now();
      const isShortEnough = nowMs - turnMs < QUIET_TURN_MS || nowMs - startMs > LULL_PATIENCE_MS;
      if ((accepted === this.accepted && isShortEnough) || nowMs - startMs > 4 * LULL_PATIENCE_MS) return;
    }
  }

  private readonly answer = (request: IncomingMessage, response: ServerResponse): void => {
    if (this.isDraining) response.shouldKeepAlive = false;
    else this.sockets.set(request.socket, response);
    if (this.routes === undefined) this.early.push([request, response]);
    else this.routes.answer(request, response);
  };
}
