import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { freePort, HOST } from './servers.js';

/** A bad network in front of a real server. Its fields may be changed at any time. */
export class FaultyProxy {
  /** For replies. The command has run by then. */
  delayMs = 0;
  /** Replies vanish, and the connection stays. */
  swallows = false;
  /** The connection drops in place of the reply to the next command that contains this text. */
  cutsAfter = undefined;
  /** That command is kept, to be sent again by hand. */
  lastCut = undefined;
  /** Called once a command has been passed on. */
  onCommand = undefined;
  sockets = new Set();
  /** How many clients have ever connected. */
  connections = 0;

  static async start(server) {
    const proxy = new FaultyProxy();
    const port = await freePort();
    proxy.listener = createServer({ noDelay: true }, (client) => proxy.join(client, server.port)).listen(port, HOST);
    await once(proxy.listener, 'listening');
    return Object.assign(proxy, { url: `redis://${HOST}:${port}` });
  }

  join(client, port) {
    this.connections++;
    const upstream = connect({ port, host: HOST, noDelay: true });
    for (const socket of [client, upstream]) {
      this.sockets.add(socket);
      socket.on('error', () => {});
      socket.on('close', () => {
        this.sockets.delete(socket);
        client.destroy();
        upstream.destroy();
      });
    }
    let cuts = false;
    let delivered = Promise.resolve();
    client.on('data', (bytes) => {
      if (this.cutsAfter !== undefined && bytes.includes(this.cutsAfter)) {
        Object.assign(this, { cutsAfter: undefined, lastCut: bytes });
        cuts = true;
      }
      upstream.write(bytes);
      this.onCommand?.(bytes);
    });
    upstream.on('data', (bytes) => {
      if (cuts) client.destroy();
      if (cuts || this.swallows) return;
      const due = this.delayMs > 0 ? new Promise((resolve) => setTimeout(resolve, this.delayMs)) : undefined;
      delivered = delivered.then(() => due).then(() => client.write(bytes));
    });
  }

  dropConnections() {
    for (const socket of this.sockets) socket.destroy();
  }

  async stop() {
    this.dropConnections();
    await once(this.listener.close(), 'close');
  }
}
