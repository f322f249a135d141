// What other threads do while metrics are read.

import { parentPort, workerData } from 'node:worker_threads';
import { attachLimiter, waitAll } from 'tokenwell';
import { attachQuota } from 'tokenwell/fleet';
import { registryOf, scrape } from './support.js';

const { job, handle, calls } = workerData;
const limit = 'node' in handle ? attachQuota(handle) : attachLimiter(handle);

const JOBS = {
  scrape: () => scrape(registryOf(limit)),
  allow() {
    for (let call = 0; call < calls; call++) limit.allow(`key ${call % 10}`);
  },
  /** Spends in bursts, with pauses in which some of its stock expires. Returns the tokens that it got. */
  spend() {
    const pause = new Int32Array(new SharedArrayBuffer(4));
    let spent = 0;
    for (let round = 0; round < 150 || spent === 0; round++) {
      for (let call = 0; call < 50; call++) if (limit.allowLocal(`key ${call % 3}`, 2)) spent += 2;
      Atomics.wait(pause, 0, 0, round % 12);
    }
    return spent;
  },
  wait: () => Promise.all(Array.from({ length: calls }, () => limit.wait('k'))),
  waitAll: () => waitAll([[limit, 'k']]),
  waitSync: () => limit.waitSync('k', 1, { timeout: '1y' }),
};

parentPort.postMessage(await JOBS[job]());
