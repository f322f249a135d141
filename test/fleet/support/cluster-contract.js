// Runs the contract in a node:cluster worker, and prints the names of the cases that passed.

import cluster from 'node:cluster';
import { connect } from 'tokenwell/fleet';
import { MANY_NODES, ONE_NODE, runCase } from './contract.js';

const cases = Object.entries({ ...ONE_NODE, ...MANY_NODES });

(cluster.worker ?? cluster).setMaxListeners(cases.length);

if (cluster.isPrimary) {
  for (const [prefix] of cases) await connect({ cluster: true, prefix });
  cluster.fork();
} else {
  for (const [prefix, check] of cases) {
    await runCase(check, () => connect({ cluster: true, prefix }));
    console.log(prefix);
  }
  cluster.worker.disconnect();
}
