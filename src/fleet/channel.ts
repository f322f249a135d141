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
const GRACE_MS = 30;
/** Nothing says that a thread has ended, so its channel is closed after three of these with no request. */
const IDLE_MS = 1000;

interface Requests {
  readonly channel: string;
  /** Only in the lobby. */
  readonly line?: SharedArrayBuffer;
  readonly sentMs: number;
  /** The asks are numbered from here. */
  readonly firstId: number;
  readonly asks: readonly Ask[];
  readonly timeoutsMs: readonly number[];
}

interface Answers {
  readonly ids: number[];
  readonly answers: Answer[];
}

function open<Message>(name: string, receive: (message: Message) => void): BroadcastChannel {
  const channel = new BroadcastChannel(name);
  channel.onmessage = (event) => receive((event as MessageEvent).data);
  return channel.unref();
}

/** Reads what has arrived, without a turn of the event loop. */
function drain<Message>(channel: BroadcastChannel, receive: (message: Message) => void): void {
  const port = channel as unknown as MessagePort;
  for (let next = receiveMessageOnPort(port); next !== undefined; next = receiveMessageOnPort(port))
    receive(next.message);
}

function lobbyName(node: NodeHandle): string {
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

/** The reconciler's end of one thread's channel. */
class Caller {
  /** Rounds of the idle check since its last request. */
  idleRounds = 0;
  unanswered = 0;
  private outbox: Answers | undefined = undefined;

  constructor(
    readonly channel: BroadcastChannel,
    readonly line: Int32Array,
  ) {}

  answer(id: number, answer: Answer): void {
    if (this.outbox === undefined) {
      this.outbox = { ids: [], answers: [] };
      queueMicrotask(() => {
        this.channel.postMessage(this.outbox);
        this.unanswered -= this.outbox!.ids.length;
        this.outbox = undefined;
      });
    }
    this.outbox.ids.push(id);
    this.outbox.answers.push(answer);
  }
}

/** Takes other threads' requests, and hands them to the reconciler together, once in each turn of the loop. */
export class Switchboard {
  private readonly state: Int32Array;
  private readonly number: number;
  private readonly lobby: BroadcastChannel;
  private readonly callers = new Map<string, Caller>();
  private readonly idleCheck = setInterval(() => this.hangUpIdle(), IDLE_MS).unref();
  private tickets: Ticket[] = [];

  constructor(
    node: NodeHandle,
    private readonly reconciler: Line & { declare(handle: QuotaHandle): void },
  ) {
    this.state = new Int32Array(node.state);
    Atomics.store(this.state, FleetBuffer.BACKLOG, 0);
    this.number = Atomics.add(this.state, FleetBuffer.RECONCILER, 1) + 1;
    this.lobby = open(lobbyName(node), this.receiveInLobby);
  }

  /** Hands over every request that has been posted so far. */
  flush(): void {
    drain(this.lobby, this.receiveInLobby);
    for (const { channel } of this.callers.values()) drain(channel, this.receive);
    this.handOver();
  }

  /** The reconciler must be closed first, so that it turns away what is still on its way. */
  async close(): Promise<void> {
    clearInterval(this.idleCheck);
    do {
      this.flush();
      await new Promise<void>(systemLoop.soon);
    } while ([...this.callers.values()].some((caller) => caller.unanswered > 0));
    this.lobby.close();
    for (const name of this.callers.keys()) this.hangUp(name);
  }

  private readonly receiveInLobby = (message: Requests | QuotaHandle): void => {
    if ('memory' in message) {
      this.reconciler.declare(message);
      return;
    }
    if (!this.callers.has(message.channel)) {
      const channel = open(message.channel, (requests: Requests) => {
        // What the lobby holds was posted earlier.
        drain(this.lobby, this.receiveInLobby);
        this.receive(requests);
      });
      this.callers.set(message.channel, new Caller(channel, new Int32Array(message.line!)));
    }
    this.receive(message);
  };

  private readonly receive = ({ channel, sentMs, firstId, asks, timeoutsMs }: Requests): void => {
    const caller = this.callers.get(channel)!;
    caller.idleRounds = 0;
    Atomics.store(caller.line, LineBuffer.HEARD, this.number);
    Atomics.sub(this.state, FleetBuffer.BACKLOG, asks.length);
    if (this.tickets.length === 0) systemLoop.soon(() => this.handOver());
    const ageMs = systemLoop.nowMs() - sentMs;
    asks.forEach((ask, index) => {
      const timeoutMs = timeoutsMs[index]!;
      const ticket = { ask, timeoutMs, answer: (answer: Answer) => caller.answer(firstId + index, answer) };
      if (ask.want < Want.STOCK) caller.unanswered++;
      // Its caller has probably been refused by now, and tokens taken for it would be burnt.
      if (ask.want === Want.TAKE && ageMs > timeoutMs + GRACE_MS) ticket.answer(bareAnswer(Outcome.AGAIN));
      else this.tickets.push(ticket);
    });
  };

  private handOver(): void {
    const tickets = this.tickets;
    this.tickets = [];
    this.reconciler.send(tickets);
  }

  /** A thread is first told to use the lobby, so that nothing is on its way when its channel closes. */
  private hangUpIdle(): void {
    this.flush();
    for (const [name, caller] of this.callers) {
      caller.idleRounds++;
      if (caller.idleRounds === 2) Atomics.store(caller.line, LineBuffer.HEARD, 0);
      if (caller.idleRounds > 2 && caller.unanswered === 0) this.hangUp(name);
    }
  }

  private hangUp(name: string): void {
    const { line, channel } = this.callers.get(name)!;
    Atomics.store(line, LineBuffer.HEARD, 0);
    channel.close();
    this.callers.delete(name);
  }
}
