// Two workers call before their primary has connected, and again just after. Prints the reasons that they were given.

import cluster from 'node:cluster';
import { on } from 'node:events';
import { connect } from 'tokenwell/fleet';
import { rush, slow } from './calls.js';

async function ask(worker) {
  for await (const [message] of on(worker, 'message')) if (message.reasons) return message.reasons;
}

async function tally(workers) {
  const counts = {};
  for (const reason of (await Promise.all(workers.map(ask))).flat()) counts[reason] = (counts[reason] ?? 0) + 1;
  return counts;
}

if (cluster.isPrimary) {
  const workers = [cluster.fork(), cluster.fork()];
  const before = await tally(workers);
  await connect({ cluster: true });
  for (const worker of workers) worker.send('again');
  console.log(JSON.stringify({ before, after: await tally(workers) }));
  cluster.disconnect();
} else {
  const quota = (await connect({ cluster: true })).quota({ name: 'api', ...slow(10), onOutage: 'allow' });
  const report = async () => {
    const reasons = [];
    // One after another, so that the breaker opens.
    while (reasons.length < 20) reasons.push(...(await rush(quota, 4, 'k')).map(({ reason }) => reason));
    process.send({ reasons });
  };
  process.on('message', (message) => message === 'again' && report());
  await report();
}
