import { randomUUID } from 'node:crypto';
import { FleetBuffer, QuotaBuffer, QuotaFormat } from '../../native-layout/quota.js';
import type { Limit } from '../algorithms/limit.js';
import type { ClockHandle } from '../clock/reader.js';
import { show } from '../errors.js';
import { badHandle, checkStamp, stamp } from '../limiter/stamp.js';
import type { QuotaSettings } from './options.js';
import { SharedPolicy } from './policy.js';

/** What all quotas of one `connect` share. */
export interface NodeHandle {
  /** Names the node in the fleet, and the channel to its reconciler. */
  readonly id: string;
  /** That of the fleet's keys, by which metrics name it. */
  readonly prefix: string;
  readonly state: SharedArrayBuffer;
  readonly clock: ClockHandle;
}

/** Pass this to a worker thread, by `workerData` or in a message, and give it to `attachQuota` there. */
export interface QuotaHandle extends QuotaSettings {
  readonly node: NodeHandle;
  readonly memory: SharedArrayBuffer;
  /** The limit of a `withLimit` view. */
  readonly plan: Limit | undefined;
}

export function allocateNode(clock: ClockHandle, prefix: string): NodeHandle {
  return { id: randomUUID(), prefix, state: new SharedArrayBuffer(FleetBuffer.BYTES), clock };
}

export function allocateQuota(node: NodeHandle, settings: QuotaSettings): QuotaHandle {
  const memory = new SharedArrayBuffer(QuotaBuffer.BYTES);
  stamp(memory, QuotaFormat.MAGIC);
  new SharedPolicy(memory, settings.algorithm).write({ ...settings.limit, source: 'code' });
  return Object.freeze({ ...settings, node, memory, plan: undefined });
}

export function checkHandle(handle: QuotaHandle): void {
  const { name, node, memory } = Object(handle) as QuotaHandle;
  if (typeof name !== 'string' || node === undefined)
    throw badHandle(`must be the \`handle\` of a quota, but got ${show(handle)}`);
  checkStamp(memory, QuotaFormat.MAGIC, 'quota');
}
