// Opens the port and the socket that the settings name.

import { once } from 'node:events';
import { lstat, unlink } from 'node:fs/promises';
import { type AddressInfo, connect, createServer, isIPv6 } from 'node:net';
import { availableParallelism } from 'node:os';
import type { Logger } from 'pino';
import type { Settings } from '../config/settings.js';
import { Failure, messageOf } from '../failure.js';
import { Listener, type Place, type Service } from './listener.js';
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

async function claimSocket(path: string): Promise<void> {
  if (Buffer.byteLength(path) > LONGEST_SOCKET_PATH)
    throw new Error(`a socket's path has at most ${LONGEST_SOCKET_PATH} bytes`);
  await removeIfStale(path);
  await tryPlace({ path });
}

/** Binds alone, since sharing would let a second daemon join the port unnoticed. Resolves with the port, if it is one. */
async function tryPlace(place: Place): Promise<number> {
  const probe = createServer((socket) => socket.destroy());
  await once(probe.listen(place), 'listening');
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  return port;
}

const cannotListen =
  (place: string) =>
  (error: unknown): never => {
    throw new Failure(`Cannot listen on ${place}: ${messageOf(error)}`);
  };

/** Before anything is published, so that a daemon that cannot start changes no limit. Resolves with the port to use. */
export async function claimPlaces({ host, port, socket }: Settings): Promise<number | undefined> {
  if (socket !== undefined) await claimSocket(socket).catch(cannotListen(socket));
  return port === undefined ? undefined : tryPlace({ host, port }).catch(cannotListen(urlOf(host, port)));
}

async function serveSocket(path: string, mode: number, menu: Menu, supervisor: Supervisor): Promise<Service> {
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

/** On the places that were claimed. */
export async function serve(settings: Settings, menu: Menu, supervisor: Supervisor, log: Logger): Promise<Service[]> {
  const { host, port, socket, socketMode } = settings;
  const services: Service[] = [];
  const opened: Record<string, unknown> = { socket };
  if (socket !== undefined)
    services.push(await serveSocket(socket, socketMode, menu, supervisor).catch(cannotListen(socket)));
  if (port !== undefined) {
    const threads = threadsFor(settings, log);
    const service = threads > 1 ? new Threads(menu, supervisor, threads) : new Listener(menu, supervisor.office);
    await service.listen({ host, port }, supervisor.onError).catch(cannotListen(urlOf(host, port)));
    Object.assign(opened, { url: urlOf(host, port), threads });
    services.push(service);
  }
  log.info(opened, 'listening');
  return services;
}
