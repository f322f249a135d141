import type { BroadcastChannel } from 'node:worker_threads';
import { FleetBuffer, LineBuffer } from '../../../native-layout/quota.js';
import { type Answers, drain, GRACE_MS, lobbyName, open, type Requests } from '../channel.js';
import { Verb } from '../global/protocol.js';
import type { NodeHandle, QuotaHandle } from '../handle.js';
import { systemLoop } from '../loop.js';
import { type Answer, bareAnswer, type Line, Outcome, type Ticket, Want } from '../messages.js';

/** Nothing says that a thread has ended, so its channel is closed after three of these with no request. */
const IDLE_MS = 1000;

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
      if (ask.want === Verb.TAKE && ageMs > timeoutMs + GRACE_MS) ticket.answer(bareAnswer(Outcome.AGAIN));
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
