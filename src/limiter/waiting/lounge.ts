import { setTimeout as sleep } from 'node:timers/promises';
import { systemMs } from '../../clock/monotonic.js';
import { lastReadingUs } from '../../clock/reader.js';
import type { Key } from '../arguments.js';
import type { Core } from '../core.js';
import type { Gate } from '../gate.js';
import type { Signals } from '../signals.js';
import { Denial } from './denial.js';
import { Line, type LineOwner, type LineSeat } from './line.js';
import type { Claimant } from './waiter.js';

/** After looking at every line, a thread rests this many times as long, so that others' changes cannot swamp it. */
const REST_FACTOR = 10;

/** By the limiter's id, so that all who attach to it in this thread wait in the same lines. */
const lounges = new Map<string, Lounge>();

/** One thread's lines on one limiter. It exists only while somebody waits. */
class Lounge implements LineOwner {
  waiters = 0;
  readonly lines = new Map<Key, Line>();
  private readonly signals: Signals;
  /** From before the lines were last looked at. */
  private tone: number;

  constructor(private readonly core: Core) {
    this.signals = core.signals;
    this.tone = core.signals.listen();
    lounges.set(core.id, this);
    queueMicrotask(() => void this.watch());
  }

  lineOf(key: Key): Line {
    if (!this.lines.has(key)) this.lines.set(key, new Line(key, this));
    return this.lines.get(key)!;
  }

  /** A newcomer must not book ahead of waiters who have yet to hear that they must book again. */
  catchUp(key: Key): void {
    if (this.signals.hasRung(this.tone)) this.lines.get(key)?.work(false);
  }

  reviewAll(): void {
    for (const line of this.lines.values()) line.review();
  }

  close(key: Key, line: Line): void {
    if (this.lines.get(key) !== line) return;
    this.lines.delete(key);
    if (this.lines.size > 0) return;
    lounges.delete(this.core.id);
    // Ends `watch`, which would otherwise hold the limiter for ever.
    this.signals.wake();
  }

  /** Follows what other threads change. */
  private async watch(): Promise<void> {
    const { signals, lines } = this;
    while (lines.size > 0) {
      const tone = signals.listen();
      this.tone = tone;
      const startMs = systemMs();
      this.reviewAll();
      const restMs = REST_FACTOR * (systemMs() - startMs);
      if (restMs >= 1) await sleep(restMs, undefined, { ref: false });
      while (lines.size > 0 && !signals.hasRung(tone)) await signals.sleep(tone);
    }
  }
}

function loungeOf(core: Core): Lounge | undefined {
  return lounges.size === 0 ? undefined : lounges.get(core.id);
}

export function hasLine(core: Core, key: Key): boolean {
  return loungeOf(core)?.lines.has(key) ?? false;
}

/** After a change to one key. */
export function announce(core: Core, key: Key, isRefund: boolean): void {
  core.signals.ring();
  const line = loungeOf(core)?.lines.get(key);
  if (isRefund) line?.improve();
  else line?.review();
}

/** After a change to the limit. */
export function announceToAll(core: Core): void {
  core.signals.ring();
  loungeOf(core)?.reviewAll();
}

/** Takes or books the tokens. The claimant may be answered before this returns. */
export function claim(gate: Gate, key: Key, cost: number, timeoutMs: number, claimant: Claimant): LineSeat | undefined {
  const { core } = gate;
  loungeOf(core)?.catchUp(key);
  const lounge = loungeOf(core);
  const booked = gate.book(key, cost, { timeoutMs, isCrowded: (lounge?.waiters ?? 0) >= core.maxWaiters });
  if (booked instanceof Denial) claimant.deny(booked);
  else if (booked === undefined) {
    const nowUs = lastReadingUs();
    // Earlier waiters are due, and their alarm is late.
    lounge?.lines.get(key)?.review();
    claimant.grant(nowUs);
  } else {
    const deadlineUs = lastReadingUs() + timeoutMs * 1000;
    return (lounge ?? new Lounge(core)).lineOf(key).add(claimant, gate, cost, deadlineUs, booked);
  }
  return undefined;
}
