import { fileURLToPath } from 'node:url';
import { startRedis } from '../../test/support/servers.js';
import { inTurns, startServer, wrk } from '../wrk.js';

const file = (name) => fileURLToPath(new URL(name, import.meta.url));

export async function measureSideBySide(name, { clients, refuses }, contenders) {
  const redis = await startRedis();
  const script = clients ? [file('clients.lua'), `${clients}`] : [];
  const runs = new Map();
  for (const contender of contenders) {
    const { port } = await startServer((port) => [file('server.js'), name, contender, port, redis.url]);
    runs.set(contender, (seconds) => wrk(port, { seconds, script, refuses }));
  }
  return inTurns(runs).finally(() => redis.stop());
}
