// Fastify hands work to a piscina pool. The request costs one token, and the worker takes one more for each step, from
// the same bucket. Try: curl -i 'http://127.0.0.1:3000/hash?steps=4'

import { pbkdf2Sync } from 'node:crypto';
import Fastify from 'fastify';
import { Piscina } from 'piscina';
import { attachLimiter, createLimiter } from 'tokenwell';
import { clientAddress, rateLimit } from 'tokenwell/fastify';

const work = Piscina.isWorkerThread
  ? attachLimiter(Piscina.workerData.work)
  : createLimiter({ name: 'work', rate: 10, per: '1m', burst: 10 });

export default function hash({ client, steps }) {
  let digest = 'seed';
  let done = 0;
  for (; done < steps && work.allow(client); done++) digest = pbkdf2Sync(digest, 'salt', 1000, 16, 'sha256');
  return { done, digest: digest.toString('hex') };
}

if (!Piscina.isWorkerThread) {
  const pool = new Piscina({ filename: import.meta.url, workerData: { work: work.handle } });
  const app = Fastify();
  await app.register(rateLimit, { limiter: work });
  app.get('/hash', (request) => pool.run({ client: clientAddress(request), steps: Number(request.query.steps ?? 1) }));
  await app.listen({ host: '127.0.0.1', port: Number(process.env.PORT ?? 3000) });
}
