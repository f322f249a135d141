// Three processes of two threads on one hot key. All record by the millisecond, on the clock that processes share.

import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { COSTS, spread } from '../../../bench/fleet/traffic.js';

export const NODES = 3;
export const THREADS = 2;
export const BINS = 30_000;
/** Tokens offered, admitted on the global bucket's word and admitted without it; counts of calls; the longest wait. */
export const FIELDS = ['offered', 'exact', 'shared', 'calls', 'refusals', 'degraded', 'waitMs'];

export const nowMs = () => Number(process.hrtime.bigint()) / 1e6;

function merge(reports) {
  const length = Math.max(...reports.map(({ calls }) => calls.length));
  const column = (field) =>
    Array.from({ length }, (_, at) => {
      const values = reports.map((report) => report[field][at] ?? 0);
      return field === 'waitMs' ? Math.max(...values) : values.reduce((total, value) => total + value);
    });
  return Object.fromEntries(FIELDS.map((field) => [field, column(field)]));
}

export class Load {
  reports = [];
  killed = new Set();

  /** `load` times the quota's rate is offered. The last node's reconciler has a thread of its own. */
  static async start({ redis, quota, load, shape = 'even', costs = 'unit' }) {
    const run = new Load();
    run.nodes = spread(shape, NODES).map((part, node) => {
      const perSecond = (part * load * quota.rate) / COSTS[costs].mean;
      const settings = { fleet: { redis, thread: node === NODES - 1 }, quota, perSecond, costs, seed: node };
      return fork(new URL('load-node.js', import.meta.url), [JSON.stringify(settings)], { execArgv: [] });
    });
    await Promise.all(run.nodes.map((node) => once(node, 'message')));
    // Until each has heard of the others.
    await sleep(400);
    run.startMs = nowMs();
    for (const node of run.nodes) node.send({ startMs: run.startMs });
    return run;
  }

  /** Milliseconds since the load began. */
  now() {
    return Math.floor(nowMs() - this.startMs);
  }

  async collect(node, reportMs) {
    if (!this.nodes[node].connected) throw new Error(`Node ${node} has died`);
    this.nodes[node].send({ reportMs });
    const [{ report }] = await once(this.nodes[node], 'message');
    this.reports[node] = merge(report);
  }

  async kill(node) {
    await this.collect(node, this.now());
    this.nodes[node].kill('SIGKILL');
    this.killed.add(node);
  }

  /** The bins so far, of each node and of all. */
  async snapshot() {
    const endMs = this.now();
    for (const node of this.nodes.keys()) if (!this.killed.has(node)) await this.collect(node, endMs);
    return { nodes: this.reports, all: merge(this.reports) };
  }

  stop() {
    for (const node of this.nodes) node.kill('SIGKILL');
  }
}
