// Global buckets that the node:cluster primary holds, for itself and its workers.

import cluster, { type Worker } from 'node:cluster';
import { show, withCode } from '../../errors.js';
import { type Holder, MemoryBuckets } from './memory.js';
import type { Beat, GlobalBuckets, Order, Receipt, Roster } from './protocol.js';

/** The oldest call is given up when a silent primary leaves more than this unanswered. */
const MOST_UNANSWERED = 4096;

/** The application's own listeners see these too, and can tell them by `tokenwell`, which holds the prefix. */
interface Message {
  readonly tokenwell: string;
  /** Absent from the primary's announcement that it has begun to serve. */
  readonly node?: string;
  readonly id?: number;
  readonly orders?: readonly Order[];
  readonly beat?: Beat;
  readonly result?: Receipt[] | Roster;
}

/** A worker that has gone needs no answer. */
function ignoreError(): void {}

const served = new Set<string>();

export class PrimaryBuckets extends MemoryBuckets {
  private readonly serve: (worker: Worker, message: Message | null) => void;

  constructor(
    holder: Holder,
    node: string,
    private readonly prefix: string,
  ) {
    super(holder, node);
    if (served.has(prefix)) {
      const message = `This primary already serves the prefix ${show(prefix)}. Share that fleet, or close it first`;
      throw withCode('TOKENWELL_DUPLICATE', new Error(message));
    }
    served.add(prefix);
    this.serve = (worker, message) => {
      if (message?.tokenwell !== prefix) return;
      const { node, id, orders, beat } = message;
      const result = orders === undefined ? holder.beat(node!, beat!) : holder.exchange(orders);
      worker.send({ tokenwell: prefix, node, id, result }, ignoreError);
    };
    cluster.on('message', this.serve);
    for (const worker of Object.values(cluster.workers ?? {})) worker?.send({ tokenwell: prefix }, ignoreError);
  }

  close(): void {
    cluster.off('message', this.serve);
    served.delete(this.prefix);
  }
}

export class WorkerBuckets implements GlobalBuckets {
  started = false;
  private readonly unanswered = new Map<number, (result: never) => void>();
  private calls = 0;
  private onReady: () => void = ignoreError;

  constructor(
    private readonly node: string,
    private readonly prefix: string,
  ) {}

  async open(onReady: () => void): Promise<void> {
    this.onReady = onReady;
    cluster.worker!.on('message', this.receive);
  }

  exchange(orders: readonly Order[]): Promise<Receipt[]> {
    return this.call({ orders });
  }

  beat(beat: Beat): Promise<Roster> {
    return this.call({ beat });
  }

  close(): void {
    cluster.worker!.off('message', this.receive);
  }

  private call<Result>(request: Pick<Message, 'orders' | 'beat'>): Promise<Result> {
    return new Promise((resolve, reject) => {
      const id = ++this.calls;
      this.unanswered.set(id, resolve);
      this.unanswered.delete(id - MOST_UNANSWERED);
      cluster.worker!.send({ tokenwell: this.prefix, node: this.node, id, ...request }, (error) => {
        if (error) reject(error);
      });
    });
  }

  private readonly receive = (message: Message | null): void => {
    if (message?.tokenwell !== this.prefix) return;
    if (message.node === undefined) this.onReady();
    if (message.node !== this.node) return;
    this.started = true;
    this.unanswered.get(message.id!)?.(message.result as never);
    this.unanswered.delete(message.id!);
  };
}
