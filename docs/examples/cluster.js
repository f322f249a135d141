// The processes of node:cluster share one limit, which their primary holds. No Redis is needed.

import cluster from 'node:cluster';
import { createServer } from 'node:http';
import { connect } from 'tokenwell/fleet';
import { rateLimit } from 'tokenwell/http';

const fleet = await connect({ cluster: true });

if (cluster.isPrimary) {
  for (let i = 0; i < 2; i++) cluster.fork();
} else {
  const limit = rateLimit({ limiter: fleet.quota({ name: 'requests', rate: 10, per: '1m', burst: 10 }) });
  createServer((request, response) => {
    response.setHeader('x-served-by', `process ${process.pid}`);
    limit(request, response, () => response.end('Hello\n'));
  }).listen(Number(process.env.PORT ?? 3000), '127.0.0.1');
}
