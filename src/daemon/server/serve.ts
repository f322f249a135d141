import { availableParallelism } from 'node:os';
import type { Logger } from 'pino';
import type { Settings } from '../config/settings.js';
import { Failure, messageOf } from '../failure.js';
import { Listener, type Service } from './listener.js';
import { clearSocket, unsharedPort, urlOf } from './places.js';
import { canSharePort, type Supervisor, Threads } from './threads.js';

const MOST_DEFAULT_THREADS = 4;

export interface Opened {
  readonly service: Service;
  /** For the log. */
  readonly place: object;
}

async function openSocket(path: string, mode: number, { office, onError }: Supervisor): Promise<Opened> {
  await clearSocket(path);
  const service = new Listener(office);
  // Not a chmod afterwards, which would leave a moment with the wrong permissions.
  const umask = process.umask(~mode & 0o777);
  await service.listen({ path }, onError).finally(() => process.umask(umask));
  return { service, place: { socket: path } };
}

async function openPort(host: string, given: number, threads: number, supervisor: Supervisor): Promise<Opened> {
  const service = threads > 1 ? new Threads(supervisor, threads) : new Listener(supervisor.office);
  const port = threads > 1 || given === 0 ? await unsharedPort(host, given) : given;
  await service.listen({ host, port }, supervisor.onError);
  return { service, place: { url: urlOf(host, port), threads } };
}

function threadsFor({ threads }: Settings, log: Logger): number {
  if (canSharePort()) return threads ?? Math.min(availableParallelism(), MOST_DEFAULT_THREADS);
  if ((threads ?? 1) > 1) log.warn('threads share a port only from Node 22.12, on Linux or FreeBSD, so one serves');
  return 1;
}

const cannotListen =
  (place: string) =>
  (error: unknown): never => {
    throw new Failure(`Cannot listen on ${place}: ${messageOf(error)}`);
  };

/** Listens on the port and the socket that the settings name. Requests wait until each service has a menu. */
export async function open(settings: Settings, supervisor: Supervisor, log: Logger): Promise<Opened[]> {
  const { host, port, socket, socketMode } = settings;
  const opened: Opened[] = [];
  if (port !== undefined)
    opened.push(
      await openPort(host, port, threadsFor(settings, log), supervisor).catch(cannotListen(urlOf(host, port))),
    );
  if (socket !== undefined) opened.push(await openSocket(socket, socketMode, supervisor).catch(cannotListen(socket)));
  return opened;
}
