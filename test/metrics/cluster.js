// Two workers of node:cluster, whose primary prints their joined series.

import cluster from 'node:cluster';
import { once } from 'node:events';
import { AggregatorRegistry, register } from 'prom-client';
import { createLimiter } from 'tokenwell';
import { connect } from 'tokenwell/fleet';
import { registerMetrics } from 'tokenwell/metrics';
import { until } from '../support/servers.js';

const aggregator = new AggregatorRegistry();
const fleet = await connect({ cluster: true });

if (cluster.isPrimary) {
  for (const CALLS of [3, 12]) {
    const worker = cluster.fork({ CALLS });
    await new Promise((resolve) => worker.on('message', (message) => message === 'done' && resolve()));
  }
  console.log(await aggregator.clusterMetrics());
  for (const worker of Object.values(cluster.workers)) {
    worker.kill();
    await once(worker, 'exit');
  }
  await fleet.close();
} else {
  const limiter = createLimiter({ name: 'local', rate: 0, burst: 10 });
  const quota = fleet.quota({ name: 'api', rate: 0, burst: 20, redisTimeout: '10s' });
  registerMetrics(register, [limiter, quota]);
  await until(async () => !(await quota.peek()).degraded);
  for (let call = 0; call < Number(process.env.CALLS); call++) {
    limiter.allow();
    await quota.take();
  }
  process.send('done');
}
