// A server whose processes share one limit through Redis, under PM2 or any other process manager.

import { createServer } from 'node:http';
import { connect } from 'tokenwell/fleet';
import { rateLimit } from 'tokenwell/http';

const { REDIS_URL, NODES = '1', PORT = '3000' } = process.env;

const fleet = await connect({ redis: REDIS_URL, nodes: Number(NODES) });
fleet.on('outage', (error) => console.error(error.message));
fleet.on('recovery', () => console.error('Limiting is fleet-wide again'));
const limit = rateLimit({ limiter: fleet.quota({ name: 'requests', rate: 10, per: '1m', burst: 10 }) });

createServer((request, response) => {
  limit(request, response, () => response.end(`Hello from process ${process.pid}\n`));
}).listen(Number(PORT), '127.0.0.1');
