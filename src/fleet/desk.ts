import { nextTick } from 'node:process';
import { FleetBuffer } from '../../native-layout/quota.js';
import { RemoteLine } from './channel.js';
import { Verb } from './global/protocol.js';
import type { NodeHandle } from './handle.js';
import { type Loop, pause, systemLoop } from './loop.js';
import type { Line, Ticket } from './messages.js';

/** On one thread, over all quotas of a node. */
const MOST_WAITERS = 262_144;

/** Gathers what one thread asks of one node's reconciler, so that asks made together travel together. */
export class Desk {
  /** Calls that wait for an answer. */
  waiters = 0;
  /** Rises whenever the gathered tickets leave, after which they can take no more costs. */
  departures = 0;
  private tickets: Ticket[] = [];
  private isScheduled = false;
  private readonly state: Int32Array;

  constructor(
    node: NodeHandle,
    readonly line: Line,
    readonly loop: Loop,
  ) {
    this.state = new Int32Array(node.state);
  }

  get isClosed(): boolean {
    return Atomics.load(this.state, FleetBuffer.CLOSED) === 1;
  }

  get isFull(): boolean {
    return this.waiters >= MOST_WAITERS || this.tickets.length >= MOST_WAITERS;
  }

  /** Count a ticket's waiter after this. */
  submit(ticket: Ticket): void {
    this.tickets.push(ticket);
    // A piscina worker with synchronous tasks runs no callback at all, and nobody need await these.
    if (this.line.isRemote && ticket.ask.want > Verb.PEEK) {
      this.flush();
      this.line.poll?.();
    } else if (!this.isScheduled) {
      this.isScheduled = true;
      // A lone call goes at once. Under load, the calls of one turn of the loop go together.
      if (this.waiters === 0) nextTick(this.flushLater);
      else this.loop.soon(this.flushLater);
    }
  }

  flush(): void {
    const tickets = this.tickets;
    if (tickets.length === 0) return;
    this.tickets = [];
    this.departures++;
    this.line.send(tickets);
  }

  /** Resolves once every call has been answered, and all else has been sent. */
  async drain(): Promise<void> {
    for (this.flush(); this.waiters > 0; this.flush()) await pause(this.loop);
  }

  private readonly flushLater = (): void => {
    this.isScheduled = false;
    this.flush();
  };
}

const desks = new Map<string, Desk>();

export function openDesk(node: NodeHandle, line: Line, loop: Loop): Desk {
  for (const [id, desk] of desks) {
    if (!desk.isClosed || desk.waiters > 0) continue;
    desk.flush();
    desk.line.hangUp?.();
    desks.delete(id);
  }
  const desk = new Desk(node, line, loop);
  desks.set(node.id, desk);
  return desk;
}

/** This thread's desk for a node. */
export function deskOf(node: NodeHandle): Desk {
  return desks.get(node.id) ?? openDesk(node, new RemoteLine(node), systemLoop);
}
