// The entry of a reconciler's own thread.

import { parentPort, workerData } from 'node:worker_threads';
import type { ThreadData, ThreadMessage } from './own-thread.js';
import { start } from './this-thread.js';

const { node, settings } = workerData as ThreadData;
const port = parentPort!;
const post = (message: ThreadMessage): void => port.postMessage(message);

const host = await start(node, settings, post);
port.once('message', async () => {
  await host.close();
  process.exit();
});
post({ event: 'started' });
