// Opens the port and the socket that the settings name.

import { once } from 'node:events';
import { lstat, unlink } from 'node:fs/promises';
import { connect, isIPv6 } from 'node:net';
import { availableParallelism } from 'node:os';
import type { Logger } from 'pino';
import type { Settings } from '../config/settings.js';
import { Failure, messageOf } from '../failure.js';
import { Listener, type Service, stopAll } from './listener.js';
import type { Menu } from './menu.js';
import { canSharePort, type Supervisor, Threads } from './threads.js';

const MOST_DEFAULT_THREADS = 4;
/** What the system holds of a socket's path. Node would cut a longer one short. */
const LONGEST_SOCKET_PATH = process.platform === 'linux' ? 107 : 103;

export function urlOf(host: string, port: number): string {
  return `http://${isIPv6(host) ? `[${host}]` : host}:${port}`;
}

/** A daemon that was killed leaves its socket's file, on which nobody answers. */
async function removeIfStale(path: string): Promise<void> {
  if (!(await lstat(path).catch(() => undefined))?.isSocket()) return;
  const socket = connect(path);
  const error = await once(socket, 'connect').catch((cause) => cause);
  socket.destroy();
  if (error.code === 'ECONNREFUSED') await unlink(path);
}

async function serveSocket(path: string, mode: number, menu: Menu, supervisor: Supervisor): Promise<Service> {
  if (Buffer.byteLength(path) > LONGEST_SOCKET_PATH)
    throw new Error(`a socket's path has at most ${LONGEST_SOCKET_PATH} bytes`);
  await removeIfStale(path);
  const listener = new Listener(menu, supervisor.office);
  // Not a chmod afterwards, which would leave a moment with the wrong permissions.
  const umask = process.umask(~mode & 0o777);
  await listener.listen({ path }, supervisor.onError).finally(() => process.umask(umask));
  return listener;
}

function threadsFor({ threads }: Settings, log: Logger): number {
  if (canSharePort()) return threads ?? Math.min(availableParallelism(), MOST_DEFAULT_THREADS);
  if ((threads ?? 1) > 1) log.warn('threads share a port only from Node 22.12, on Linux or FreeBSD, so one serves');
  return 1;
}

export async function serve(settings: Settings, menu: Menu, supervisor: Supervisor, log: Logger): Promise<Service[]> {
  const { host, port, socket, socketMode } = settings;
  const services: Service[] = [];
  const opened: Record<string, unknown> = {};
  const explain = (place: string) => async (error: unknown) => {
    await stopAll(services);
    throw new Failure(`Cannot listen on ${place}: ${messageOf(error)}`);
  };
  if (socket !== undefined) {
    services.push(await serveSocket(socket, socketMode, menu, supervisor).catch(explain(socket)));
    opened.socket = socket;
  }
  if (port !== undefined) {
    const threads = threadsFor(settings, log);
    const service = threads > 1 ? new Threads(menu, supervisor) : new Listener(menu, supervisor.office);
    const listening =
      service instanceof Threads
        ? service.listen({ host, port }, threads)
        : service.listen({ host, port }, supervisor.onError);
    Object.assign(opened, { url: urlOf(host, (await listening.catch(explain(urlOf(host, port))))!), threads });
    services.push(service);
  }
  log.info(opened, 'listening');
  return services;
}
