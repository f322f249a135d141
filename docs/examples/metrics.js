// A server with a limiter and a quota, whose series Prometheus can scrape at /metrics.

import { createServer } from 'node:http';
import { Registry } from 'prom-client';
import { createLimiter } from 'tokenwell';
import { connect } from 'tokenwell/fleet';
import { registerMetrics } from 'tokenwell/metrics';

const { REDIS_URL, PORT = '3000' } = process.env;

const fleet = await connect({ redis: REDIS_URL });
const clients = createLimiter({ name: 'clients', rate: 10, per: '1s', burst: 20 });
const backend = fleet.quota({ name: 'backend', rate: 2000, per: '1s', burst: 2000 });

const registry = new Registry();
registerMetrics(registry, [clients, backend]);

async function admits(client) {
  return clients.allow(client) && (await backend.take()).allowed;
}

createServer(async (request, response) => {
  if (request.url === '/metrics') {
    response.writeHead(200, { 'content-type': registry.contentType }).end(await registry.metrics());
  } else if (await admits(request.socket.remoteAddress)) response.end('Hello\n');
  else response.writeHead(429).end();
}).listen(Number(PORT), '127.0.0.1');

// Made-up traffic, so that a dashboard has something to show: many quiet clients, and one that is over its limit.
setInterval(() => {
  for (let call = 0; call < 5; call++) void admits(`client ${Math.floor(Math.random() * 500)}`);
  void admits('greedy');
}, 10);
