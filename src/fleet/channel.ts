// How other threads reach the reconciler.
//
// Everyone on a BroadcastChannel gets every message, and an idle piscina worker reads none. So each thread has a channel
// of its own, and opens the node's common one, the lobby, only for the moment that it takes to be heard.

import { randomUUID } from 'node:crypto';
import { BroadcastChannel, type MessagePort, receiveMessageOnPort } from 'node:worker_threads';
import { FleetBuffer, LineBuffer } from '../../native-layout/quota.js';
import { type Deadline, Deadlines } from './deadlines.js';
import type { NodeHandle, QuotaHandle } from './handle.js';
import { systemLoop } from './loop.js';
import { type Answer, type Ask, bareAnswer, type Line, Outcome, type Ticket, Want } from './messages.js';

/** A stalled reconciler finds no more requests than this waiting. */
const MOST_BACKLOG = 262_144;
const MOST_GIVEN_UP = 4096;
/** The reconciler's own deadline comes first, because only it can tell an outage. */
export const GRACE_MS = 30;

export interface Requests {
  readonly channel: string;
  /** Only in the lobby. */
  readonly line?: SharedArrayBuffer;
  readonly sentMs: number;
  /** The asks are numbered from here. */
  readonly firstId: number;
  readonly asks: readonly Ask[];
  readonly timeoutsMs: readonly number[];
}

export interface Answers {
  readonly ids: number[];
  readonly answers: Answer[];
}

export function open<Message>(name: string, receive: (message: Message) => void): BroadcastChannel {
  const channel = new BroadcastChannel(name);
  channel.onmessage = (event) => receive((event as MessageEvent).data);
  return channel.unref();
}

/** Reads what has arrived, without a turn of the event loop. */
export function drain<Message>(channel: BroadcastChannel, receive: (message: Message) => void): void {
  const port = channel as unknown as MessagePort;
  for (let next = receiveMessageOnPort(port); next !== undefined; next = receiveMessageOnPort(port))
    receive(next.message);
}

export function lobbyName(node: NodeHandle): string {
  return `tokenwell:${node.id}`;
}

export function postToLobby(node: NodeHandle, message: Requests | QuotaHandle): void {
  const lobby = new BroadcastChannel(lobbyName(node));
  lobby.postMessage(message);
  lobby.close();
}

/** A thread's line to a reconciler that runs elsewhere. */
export class RemoteLine implements Line {
  readonly isRemote = true;
  private readonly name = `tokenwell:${randomUUID()}`;
  private readonly line = new Int32Array(new SharedArrayBuffer(LineBuffer.BYTES));
  private readonly state: Int32Array;
  private readonly channel: BroadcastChannel;
  private readonly deadlines = new Deadlines(systemLoop);
  private readonly unanswered = new Map<number, { ticket: Ticket; deadline: Deadline }>();
  private readonly givenUp = new Map<number, Ticket>();
  private nextId = 0;

  constructor(private readonly node: NodeHandle) {
    this.state = new Int32Array(node.state);
    this.channel = open(this.name, this.receive);
  }

  send(tickets: readonly Ticket[]): void {
    const isBehind = Atomics.load(this.state, FleetBuffer.BACKLOG) >= MOST_BACKLOG;
    const firstId = this.nextId;
    for (const ticket of tickets) {
      const id = this.nextId++;
      if (ticket.ask.want >= Want.STOCK) continue;
      const deadline = this.deadlines.set(isBehind ? 0 : ticket.timeoutMs + GRACE_MS, true, () =>
        this.giveUp(id, ticket),
      );
      this.unanswered.set(id, { ticket, deadline });
    }
    if (isBehind) return;
    Atomics.add(this.state, FleetBuffer.BACKLOG, tickets.length);
    const requests: Requests = {
      channel: this.name,
      sentMs: systemLoop.nowMs(),
      firstId,
      asks: tickets.map(({ ask }) => ask),
      timeoutsMs: tickets.map(({ timeoutMs }) => timeoutMs),
    };
    const isHeard = Atomics.load(this.line, LineBuffer.HEARD) === Atomics.load(this.state, FleetBuffer.RECONCILER);
    if (isHeard) this.channel.postMessage(requests);
    else postToLobby(this.node, { ...requests, line: this.line.buffer as SharedArrayBuffer });
  }

  poll(): void {
    if (this.unanswered.size > 0) drain(this.channel, this.receive);
  }

  hangUp(): void {
    this.channel.close();
  }

  private readonly receive = ({ ids, answers }: Answers): void => {
    for (let i = 0; i < ids.length; i++) this.answer(ids[i]!, answers[i]!);
    // Those never posted, or posted to a reconciler that died, would otherwise stay for good.
    if (this.givenUp.size === MOST_GIVEN_UP) this.givenUp.clear();
  };

  private giveUp(id: number, ticket: Ticket): void {
    this.answer(id, bareAnswer(Outcome.BUSY, "the reconciler's thread is busy"));
    // Only those that the reconciler had sent on before it stalled can have taken tokens, and they come first.
    if (this.givenUp.size < MOST_GIVEN_UP) this.givenUp.set(id, ticket);
  }

  private answer(id: number, answer: Answer): void {
    const waiting = this.unanswered.get(id);
    if (waiting === undefined) {
      this.givenUp.get(id)?.afterthought?.(answer);
      this.givenUp.delete(id);
      return;
    }
    this.unanswered.delete(id);
    this.deadlines.clear(waiting.deadline);
    waiting.ticket.answer(answer);
  }
}
