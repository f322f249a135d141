import { FleetBuffer } from '../../../native-layout/quota.js';
import { ClockReader } from '../../clock/reader.js';
import { Deadlines } from '../deadlines.js';
import type { GlobalBuckets } from '../global/protocol.js';
import type { NodeHandle, QuotaHandle } from '../handle.js';
import { Health } from '../health.js';
import { type Loop, pause } from '../loop.js';
import { BEAT_TIMEOUT_MS, bareAnswer, type Line, type Notice, Outcome, type Ticket, Want } from '../messages.js';
import type { FleetSettings } from '../options.js';
import { Circuit, type Wiring } from './circuit.js';
import { Heartbeat } from './heartbeat.js';
import { Steward } from './steward.js';

const BEAT_EVERY_MS = 250;
const CONNECT_TIMEOUT_MS = 2000;
const LEAVE_TIMEOUT_MS = 200;
/** On a Cluster, each order is a command of its own. */
const SHARD_WEIGHT = 8;

/** One node's link to the global buckets. Every thread's asks pass through it. */
export class Reconciler implements Line {
  readonly isRemote = false;
  private readonly stewards = new Map<string, Steward>();
  private readonly retired = new Map<string, Steward>();
  private readonly circuits = new Map<number, Map<string, Circuit>>();
  private readonly wiring: Wiring;
  private readonly heartbeat: Heartbeat;
  private readonly health: Health;
  private state: 'starting' | 'running' | 'closed' = 'starting';
  private isOut = false;
  private failedSinceBeat = false;
  private isAnnouncing = false;
  private overrides = 0;

  constructor(
    node: NodeHandle,
    private readonly settings: Pick<FleetSettings, 'nodes' | 'breaker' | 'isObserver'>,
    private readonly buckets: GlobalBuckets,
    private readonly loop: Loop,
    private readonly notify: (notice: Notice) => void,
  ) {
    const clock = new ClockReader(node.clock);
    this.health = new Health(node);
    this.wiring = {
      buckets,
      loop,
      breaker: settings.breaker,
      deadlines: new Deadlines(loop),
      nowUs: () => clock.nowUs(),
      onAnswer: (sentMs) => this.health.noteAnswer(loop.nowMs() - sentMs),
      onFailure: (error) => this.noteFailure(error),
    };
    this.heartbeat = new Heartbeat(
      this.wiring,
      this.stewards,
      (name, policy) => notify({ event: 'policy', name, policy }),
      settings.isObserver,
    );
  }

  /** Rejects only if the settings are wrong. */
  async start(): Promise<void> {
    const { buckets, heartbeat } = this;
    const { deadlines } = this.wiring;
    const opened = async (): Promise<void> => {
      await buckets.open?.(() => this.reconnect());
      await heartbeat.pulse(true);
    };
    await deadlines.race(opened(), CONNECT_TIMEOUT_MS, true).catch((error: Error) => {
      heartbeat.error = error;
    });
    try {
      if (heartbeat.error !== undefined) buckets.rejectIfMisconfigured?.(heartbeat.error);
    } catch (error) {
      this.state = 'closed';
      buckets.close?.();
      throw error;
    }
    this.state = 'running';
    if (heartbeat.error !== undefined) this.noteFailure(heartbeat.error);
    this.scheduleBeat();
  }

  /** It replaces any quota of the same name. */
  declare(handle: QuotaHandle): void {
    const old = this.stewards.get(handle.name);
    const isAmended = old?.handle.memory === handle.memory;
    const steward = isAmended ? old : new Steward(handle, this.buckets, this.loop, old?.nodes ?? this.settings.nodes);
    const former = old ?? this.retired.get(handle.name);
    if (former?.handle.algorithm === handle.algorithm) steward.amend(handle, former.fallback);
    this.retired.delete(handle.name);
    this.stewards.set(handle.name, steward);
    if (old === undefined) this.heartbeat.introduce(steward);
    else this.heartbeat.follow(steward);
    if (this.isAnnouncing) return;
    this.isAnnouncing = true;
    queueMicrotask(() => {
      this.isAnnouncing = false;
      if (this.state === 'running') void this.heartbeat.pulse(true);
    });
  }

  retire(name: string): void {
    // An edit may bring it back during the same outage. Otherwise Redis has what its keys have used.
    if (this.isOut) this.retired.set(name, this.stewards.get(name)!);
    this.stewards.delete(name);
  }

  send(tickets: readonly Ticket[]): void {
    for (const ticket of tickets) {
      const steward = this.stewards.get(ticket.ask.quota);
      if (steward === undefined || this.state === 'closed') this.turnAway(ticket);
      else if (ticket.ask.want === Want.OVERRIDE) this.override(steward, ticket);
      else {
        const job = steward.jobFor(ticket);
        if (job !== undefined) this.circuitFor(job.order.bucket, ticket.timeoutMs).add(job);
      }
    }
    for (const routes of this.circuits.values()) for (const circuit of routes.values()) circuit.flush();
  }

  /** Answers what it has been asked, leaves the fleet, and drops all stock. */
  async close(): Promise<void> {
    this.state = 'closed';
    while (this.overrides > 0 || this.allCircuits().some((circuit) => !circuit.isIdle)) await pause(this.loop);
    await this.heartbeat.leave(LEAVE_TIMEOUT_MS);
    for (const steward of this.stewards.values()) steward.stocker.close();
    this.buckets.close?.();
  }

  private turnAway(ticket: Ticket): void {
    if (ticket.ask.want < Want.STOCK)
      this.loop.soon(() => ticket.answer(bareAnswer(Outcome.BUSY, 'the fleet is closed')));
  }

  private override(steward: Steward, ticket: Ticket): void {
    this.overrides++;
    void this.heartbeat
      .override(steward, ticket.ask.limit)
      .then(
        () => bareAnswer(Outcome.EXACT),
        (error: Error) => bareAnswer(Outcome.DENY, error.message),
      )
      .then((answer) => {
        this.overrides--;
        ticket.answer(answer);
      });
  }

  private circuitFor(bucket: string, timeoutMs: number): Circuit {
    const route = this.buckets.route?.(bucket) ?? '';
    if (!this.circuits.has(timeoutMs)) this.circuits.set(timeoutMs, new Map());
    const routes = this.circuits.get(timeoutMs)!;
    if (!routes.has(route)) routes.set(route, new Circuit(this.wiring, timeoutMs, route === '' ? 1 : SHARD_WEIGHT));
    return routes.get(route)!;
  }

  private allCircuits(): Circuit[] {
    return [...this.circuits.values()].flatMap((routes) => [...routes.values()]);
  }

  private reconnect(): void {
    if (this.state === 'closed') return;
    for (const circuit of this.allCircuits()) circuit.reconnect();
    void this.heartbeat.pulse(true);
  }

  private noteFailure({ message }: Error): void {
    if (this.state !== 'running') return;
    this.failedSinceBeat = true;
    this.health.noteFailure();
    this.showHealth(true);
    if (!this.isOut) this.notify({ event: 'outage', cause: message });
    this.isOut = true;
  }

  /** Before the notice, so that whoever hears it finds the same in shared memory. */
  private showHealth(isOut: boolean): void {
    const isOpen = this.allCircuits().some((circuit) => circuit.isOpen);
    this.health.set(FleetBuffer.OUTAGE, isOut);
    this.health.set(FleetBuffer.BREAKER_OPEN, isOpen);
  }

  private scheduleBeat(): void {
    this.loop.after(BEAT_EVERY_MS, () => this.beat()).unref();
  }

  private beat(): void {
    if (this.state === 'closed') return;
    this.scheduleBeat();
    const circuits = this.allCircuits();
    const isFailing = this.failedSinceBeat || [this.heartbeat, ...circuits].some(({ error }) => error !== undefined);
    this.showHealth(isFailing);
    if (isFailing) {
      this.buckets.mend?.(Math.max(BEAT_TIMEOUT_MS, ...this.circuits.keys()));
    } else if (this.isOut) {
      this.isOut = false;
      this.retired.clear();
      this.notify({ event: 'recovery' });
    }
    this.failedSinceBeat = false;
    void this.heartbeat.pulse(false);
    for (const circuit of circuits) circuit.probe();
    for (const steward of this.stewards.values()) steward.sweep();
  }
}
