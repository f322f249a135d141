import { once } from 'node:events';
import { type MessagePort, Worker } from 'node:worker_threads';
import type { Place, Service } from './listener.js';
import type { Errand, Menu, Office } from './menu.js';

const RESTART_MS = 100;

export interface ThreadData {
  readonly menu: Menu | undefined;
  readonly place: Place;
}

export type ToThread = Menu | 'stop accepting' | 'drain';
export type FromThread =
  | 'listening'
  | 'stopped accepting'
  | { readonly errand: Errand; readonly replyTo: MessagePort }
  | { readonly error: Error };

export interface Supervisor {
  readonly office: Office;
  onError(error: Error): void;
  onDeath(cause: unknown): void;
}

/** Older Nodes ignore `reusePort`. On macOS and Windows, newer ones fail to listen with it. */
export function canSharePort(): boolean {
  const [major = 0, minor = 0] = process.versions.node.split('.').map(Number);
  const hasOption = major > 23 || (major === 23 && minor >= 1) || (major === 22 && minor >= 12);
  return hasOption && (process.platform === 'linux' || process.platform === 'freebsd');
}

/** Worker threads that serve one port. One that dies is replaced. */
export class Threads implements Service {
  private readonly workers = new Set<Worker>();
  private place!: Place;
  private menu: Menu | undefined = undefined;
  private isStopping = false;

  constructor(
    private readonly supervisor: Supervisor,
    private readonly count: number,
  ) {}

  async listen(place: Place): Promise<void> {
    this.place = { ...place, reusePort: true };
    await Promise.all(Array.from({ length: this.count }, () => once(this.spawn(), 'message')));
  }

  update(menu: Menu): void {
    this.menu = menu;
    this.post(menu);
  }

  async stopAccepting(): Promise<void> {
    this.isStopping = true;
    this.post('stop accepting');
    const stopped = (worker: Worker): Promise<unknown> =>
      new Promise((resolve) => {
        worker.once('exit', resolve).on('message', (message) => message === 'stopped accepting' && resolve(message));
      });
    await Promise.all([...this.workers].map(stopped));
  }

  async drain(): Promise<void> {
    this.post('drain');
    await Promise.all([...this.workers].map((worker) => new Promise((resolve) => worker.once('exit', resolve))));
  }

  private post(message: ToThread): void {
    for (const worker of this.workers) worker.postMessage(message);
  }

  private spawn(): Worker {
    const { supervisor } = this;
    const workerData: ThreadData = { menu: this.menu, place: this.place };
    const worker = new Worker(new URL('./serving-thread.js', import.meta.url), { workerData });
    let cause: unknown = 'it exited';
    this.workers.add(worker);
    worker.on('message', async (message: FromThread) => {
      if (typeof message === 'string') return;
      if ('error' in message) supervisor.onError(message.error);
      else message.replyTo.postMessage(await supervisor.office(message.errand));
    });
    worker.on('error', (error) => {
      cause = error;
    });
    return worker.on('exit', () => {
      this.workers.delete(worker);
      if (this.isStopping) return;
      supervisor.onDeath(cause);
      setTimeout(() => this.isStopping || this.spawn(), RESTART_MS);
    });
  }
}
