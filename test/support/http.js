import { once } from 'node:events';
import { request } from 'node:http';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';

export const HOST = '127.0.0.1';

/** One request on a connection of its own, with headers exactly as given. `where` is a port or a socket's path. */
export async function send(where, { body, ...options } = {}) {
  const target = typeof where === 'number' ? { host: HOST, port: where } : { socketPath: where };
  const [response] = await once(request({ ...target, agent: false, ...options }).end(body), 'response');
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}

/** Rejects if not. It sends no request, so it costs no token. */
export async function isListening(port) {
  const socket = connect(port, HOST);
  await once(socket, 'connect');
  return socket.destroy();
}

export const statusesOf = (responses) => responses.map(({ status }) => status);

export async function inTurn(count, make) {
  const results = [];
  while (results.length < count) results.push(await make(results.length));
  return results;
}

export const together = (count, make) => Promise.all(Array.from({ length: count }, (_, i) => make(i)));
