import cluster from 'node:cluster';
import { isMainThread } from 'node:worker_threads';
import { ClockReader } from '../../clock/reader.js';
import { openDesk } from '../desk.js';
import type { Host } from '../fleet.js';
import { PrimaryBuckets, WorkerBuckets } from '../global/cluster.js';
import { Holder, MemoryBuckets } from '../global/memory.js';
import type { GlobalBuckets } from '../global/protocol.js';
import type { NodeHandle } from '../handle.js';
import { systemLoop } from '../loop.js';
import type { Notice } from '../messages.js';
import type { FleetSettings } from '../options.js';
import { Reconciler } from './reconciler.js';
import { Switchboard } from './switchboard.js';

async function bucketsFor({ id, clock }: NodeHandle, { holder, prefix }: FleetSettings): Promise<GlobalBuckets> {
  if (holder === 'memory') return new MemoryBuckets(new Holder(new ClockReader(clock)), id);
  if (holder !== 'cluster') return new (await import('../global/redis.js')).RedisBuckets(holder.redis, id, prefix);
  if (!isMainThread) throw new TypeError('cluster needs the main thread. Connect there, and pass handles to workers');
  return cluster.isPrimary
    ? new PrimaryBuckets(new Holder(new ClockReader(clock)), id, prefix)
    : new WorkerBuckets(id, prefix);
}

/** Runs the reconciler on the calling thread. */
export async function start(
  node: NodeHandle,
  settings: FleetSettings,
  notify: (notice: Notice) => void,
): Promise<Host> {
  const reconciler = new Reconciler(node, settings, await bucketsFor(node, settings), systemLoop, notify);
  await reconciler.start();
  const switchboard = new Switchboard(node, reconciler);
  openDesk(node, reconciler, systemLoop);
  return {
    declare: (handle) => reconciler.declare(handle),
    retire: (name) => reconciler.retire(name),
    async close() {
      switchboard.flush();
      await reconciler.close();
      await switchboard.close();
    },
  };
}
