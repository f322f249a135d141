// Threads share one port and one limit. Sharing a port takes Linux or FreeBSD, and Node 22.12, 23.1 or later. Elsewhere
// one thread serves.

import { createServer } from 'node:http';
import { isMainThread, threadId, Worker, workerData } from 'node:worker_threads';
import { attachLimiter, createLimiter } from 'tokenwell';
import { rateLimit } from 'tokenwell/http';

const [major, minor] = process.versions.node.split('.').map(Number);
const hasOption = major > 23 || (major === 23 && minor >= 1) || (major === 22 && minor >= 12);
const reusePort = hasOption && (process.platform === 'linux' || process.platform === 'freebsd');

if (isMainThread) {
  const { handle } = createLimiter({ name: 'requests', rate: 10, per: '1m', burst: 10 });
  for (let i = 0; i < (reusePort ? 4 : 1); i++) new Worker(new URL(import.meta.url), { workerData: handle });
} else {
  const limit = rateLimit({ limiter: attachLimiter(workerData) });
  createServer((request, response) => {
    response.setHeader('x-served-by', `thread ${threadId}`);
    limit(request, response, () => response.end('Hello\n'));
  }).listen({ host: '127.0.0.1', port: Number(process.env.PORT ?? 3000), reusePort });
}
