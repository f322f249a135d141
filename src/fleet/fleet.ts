import { EventEmitter } from 'node:events';
import { FleetBuffer } from '../../native-layout/quota.js';
import { show, withCode } from '../errors.js';
import { deskOf } from './desk.js';
import { allocateNode, allocateQuota, type NodeHandle, type QuotaHandle } from './handle.js';
import { systemLoop } from './loop.js';
import type { Notice } from './messages.js';
import {
  type ConnectOptions,
  type FleetSettings,
  parseConnect,
  parseQuota,
  type QuotaOptions,
  type QuotaSettings,
} from './options.js';
import type { Policy } from './policy.js';
import { attachQuota, type Quota } from './quota.js';
import { closedError } from './requests.js';

export interface FleetEvents {
  /** A call to the global bucket has failed, after a time in which none had. */
  outage: [error: Error];
  /** Calls succeed again. */
  recovery: [];
  /** The limit in force for a quota has changed. */
  policy: [name: string, policy: Policy];
}

/** A running reconciler, on whichever thread. */
export interface Host {
  declare(handle: QuotaHandle): void;
  /** Only on the thread that connected. */
  retire?(name: string): void;
  close(): Promise<void>;
}

export type Start = (notify: (notice: Notice) => void) => Promise<Host>;

/** This process as one node of a fleet. */
export class Fleet extends EventEmitter<FleetEvents> {
  private readonly handles = new Map<string, QuotaHandle>();
  private host!: Host;
  private closing: Promise<void> | undefined = undefined;
  private fault: Error | undefined = undefined;

  private constructor(private readonly node: NodeHandle) {
    super();
  }

  /** @internal */
  static async start(node: NodeHandle, start: Start): Promise<Fleet> {
    const fleet = new Fleet(node);
    fleet.host = await start((notice) => fleet.announce(notice));
    return fleet;
  }

  /** What began the present outage, or undefined while the global bucket answers. */
  get outage(): Error | undefined {
    return this.fault;
  }

  /** Declares a quota. Every node that declares this name shares its buckets. */
  quota(options: QuotaOptions): Quota {
    const settings = parseQuota(options);
    if (this.closing !== undefined) throw closedError();
    if (this.handles.has(settings.name)) {
      const message = `Quota ${show(settings.name)} is already declared. Share it, or pass its handle to attachQuota`;
      throw withCode('TOKENWELL_DUPLICATE', new Error(message));
    }
    return this.declare(settings);
  }

  /** @internal Declares a quota, or replaces one. It keeps its stock and stats if its algorithm and lease stay. */
  declare(settings: QuotaSettings): Quota {
    const old = this.handles.get(settings.name);
    const isAlike = old?.algorithm === settings.algorithm && old.leaseMs === settings.leaseMs;
    const handle = isAlike ? Object.freeze({ ...old, ...settings }) : allocateQuota(this.node, settings);
    this.handles.set(settings.name, handle);
    this.host.declare(handle);
    return attachQuota(handle);
  }

  /** @internal */
  retire(name: string): void {
    this.handles.delete(name);
    this.host.retire?.(name);
  }

  /** Answers the calls already made, then leaves the fleet. A client of the application's own stays open. */
  close(): Promise<void> {
    if (this.closing === undefined) {
      Atomics.store(new Int32Array(this.node.state), FleetBuffer.CLOSED, 1);
      this.closing = deskOf(this.node)
        .drain()
        .then(() => this.host.close());
    }
    return this.closing;
  }

  // Later, so that `connect` has returned, and so that a listener that throws cannot harm the reconciler.
  private announce(notice: Notice): void {
    if (notice.event === 'policy') {
      systemLoop.soon(() => this.emit('policy', notice.name, notice.policy));
      return;
    }
    const fault = notice.event === 'outage' ? new Error(`The global bucket is out: ${notice.cause}`) : undefined;
    this.fault = fault;
    systemLoop.soon(() => (fault === undefined ? this.emit('recovery') : this.emit('outage', fault)));
  }
}

/** Joins a fleet. It rejects for wrong settings, but not for a Redis that cannot be reached yet. */
export async function connect(options: ConnectOptions): Promise<Fleet> {
  return join(parseConnect(options));
}

/** @internal */
export async function join(settings: FleetSettings): Promise<Fleet> {
  const node = allocateNode(settings.clock, settings.prefix);
  // A worker that only attaches never loads the reconciler or its libraries.
  const { start } = settings.thread
    ? await import('./reconciler/own-thread.js')
    : await import('./reconciler/this-thread.js');
  return Fleet.start(node, (notify) => start(node, settings, notify));
}
