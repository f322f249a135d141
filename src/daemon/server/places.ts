// What must be known of a port or a socket before listening on it.

import { once } from 'node:events';
import { lstat, unlink } from 'node:fs/promises';
import { type AddressInfo, connect, createServer, isIPv6, type NetConnectOpts } from 'node:net';

/** What the system holds of a socket's path. Node would cut a longer one short. */
const LONGEST_SOCKET_PATH = process.platform === 'linux' ? 107 : 103;
const KNOCK_MS = 1000;

export function urlOf(host: string, port: number): string {
  return `http://${isIPv6(host) ? `[${host}]` : host}:${port}`;
}

/** Resolves with the error's code, or undefined if somebody listens. */
async function knock(place: NetConnectOpts): Promise<string | undefined> {
  const socket = connect(place);
  return once(socket, 'connect', { signal: AbortSignal.timeout(KNOCK_MS) })
    .then(
      () => undefined,
      (error) => error.code,
    )
    .finally(() => socket.destroy());
}

/** A daemon that was killed leaves its socket's file, on which nobody answers. */
export async function clearSocket(path: string): Promise<void> {
  if (Buffer.byteLength(path) > LONGEST_SOCKET_PATH)
    throw new Error(`a socket's path has at most ${LONGEST_SOCKET_PATH} bytes`);
  const isSocket = (await lstat(path).catch(() => undefined))?.isSocket();
  if (isSocket && (await knock({ path })) === 'ECONNREFUSED') await unlink(path);
}

/**
 * A port for threads to share, which a second daemon could join unnoticed. Binding it alone for a moment would tell, but
 * would also tell whoever waits for the port that the daemon is up.
 */
export async function unsharedPort(host: string, port: number): Promise<number> {
  if (port !== 0) {
    if ((await knock({ host, port })) === undefined) throw new Error('EADDRINUSE: address already in use');
    // Against a daemon that is starting too. Linux frees such a name when its process ends.
    if (process.platform === 'linux')
      await once(
        createServer((socket) => socket.destroy())
          .listen(`\0tokenwell:${host}:${port}`)
          .unref(),
        'listening',
      );
    return port;
  }
  const probe = createServer();
  await once(probe.listen({ host, port }), 'listening');
  const free = (probe.address() as AddressInfo).port;
  await once(probe.close(), 'close');
  return free;
}
