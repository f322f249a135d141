import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { FleetBuffer } from '../../../native-layout/quota.js';
import { postToLobby } from '../channel.js';
import type { Host } from '../fleet.js';
import type { NodeHandle, QuotaHandle } from '../handle.js';
import { Health } from '../health.js';
import { systemLoop } from '../loop.js';
import type { Notice } from '../messages.js';
import type { FleetSettings } from '../options.js';

const RESTART_MS = 500;

export interface ThreadData {
  readonly node: NodeHandle;
  readonly settings: FleetSettings;
}

export type ThreadMessage = Notice | { readonly event: 'started' };

/** Keeps a reconciler running on a thread of its own, and starts another if that one dies. */
class ReconcilerThread implements Host {
  private readonly handles: QuotaHandle[] = [];
  private worker: Worker | undefined = undefined;
  private isClosed = false;

  constructor(
    private readonly data: ThreadData,
    private readonly notify: (notice: Notice) => void,
  ) {}

  /** Until it has started, the first thread keeps the process alive, and its failure is the caller's. */
  spawn(isFirst: boolean): Promise<void> {
    // The application's flags may not suit a file of ours, and its preloaded modules have no work here.
    const worker = new Worker(new URL('./reconciler-thread.js', import.meta.url), {
      workerData: this.data,
      execArgv: [],
    });
    let isOut = false;
    let cause = "the reconciler's thread ended";
    return new Promise((resolve, reject) => {
      worker.on('message', (message: ThreadMessage) => {
        isOut ||= message.event === 'outage';
        if (message.event !== 'started') return this.notify(message);
        worker.unref();
        this.worker = worker;
        for (const handle of this.handles) postToLobby(this.data.node, handle);
        if (this.isClosed) worker.postMessage('close');
        else if (!isFirst && !isOut) this.notify({ event: 'recovery' });
        return resolve();
      });
      worker.on('error', (error: Error) => {
        cause += `: ${error.message}`;
        if (isFirst) reject(error);
      });
      worker.on('exit', () => {
        const hadStarted = this.worker === worker;
        this.worker = undefined;
        if (this.isClosed || (isFirst && !hadStarted)) return;
        new Health(this.data.node).set(FleetBuffer.OUTAGE, true);
        if (hadStarted) this.notify({ event: 'outage', cause });
        systemLoop.after(RESTART_MS, () => this.isClosed || this.spawn(false)).unref();
      });
      if (!isFirst) worker.unref();
    });
  }

  declare(handle: QuotaHandle): void {
    this.handles.push(handle);
    if (this.worker !== undefined) postToLobby(this.data.node, handle);
  }

  async close(): Promise<void> {
    const { worker } = this;
    this.isClosed = true;
    if (worker === undefined) return;
    worker.ref();
    worker.postMessage('close');
    await once(worker, 'exit');
  }
}

export async function start(
  node: NodeHandle,
  settings: FleetSettings,
  notify: (notice: Notice) => void,
): Promise<Host> {
  const thread = new ReconcilerThread({ node, settings }, notify);
  await thread.spawn(true);
  return thread;
}
