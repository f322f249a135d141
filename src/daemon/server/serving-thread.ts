// The entry of a serving thread.

import { once } from 'node:events';
import { MessageChannel, type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { Listener } from './listener.js';
import type { Errand, Reply } from './menu.js';
import type { FromThread, ThreadData, ToThread } from './threads.js';

const { menu, place } = workerData as ThreadData;
const post = (message: FromThread, ...moved: MessagePort[]): void => parentPort!.postMessage(message, moved);

async function ask(errand: Errand): Promise<Reply> {
  const { port1, port2: replyTo } = new MessageChannel();
  post({ errand, replyTo }, replyTo);
  const [reply] = await once(port1, 'message');
  port1.close();
  return reply;
}

const listener = new Listener(ask);
if (menu !== undefined) listener.update(menu);
await listener.listen(place, (error) => post({ error }));
parentPort!.on('message', (message: ToThread) => {
  if (message === 'stop accepting') void listener.stopAccepting().then(() => post('stopped accepting'));
  else if (message === 'drain') void listener.drain().then(() => process.exit());
  else listener.update(message);
});
post('listening');
