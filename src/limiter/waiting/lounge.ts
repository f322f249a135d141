import { setTimeout as sleep } from 'node:timers/promises';
import { systemMs } from '../../clock/monotonic.js';
import { lastReadingUs } from '../../clock/reader.js';
import type { Key } from '../arguments.js';
import type { Core } from '../core.js';
import { Under } from '../cursor.js';
import type { Gate } from '../gate.js';
import type { Signals } from '../signals.js';
import { Denial } from './denial.js';
import { Line, type LineOwner, type LineSeat } from './line.js';
import type { Claimant } from './waiter.js';

/** After looking at every line, a thread rests this many times as long, so that others' changes cannot swamp it. */
const REST_FACTOR = 10;
const LONG_LINE = 1000;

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

  /** A newcomer must not get ahead of waiters who have yet to hear that they must book again. */
  catchUp(gate: Gate, key: Key, cost: number): void {
    const line = this.lines.get(key);
    if (line === undefined || !this.signals.hasRung(this.tone)) return;
    if (this.isPrompt(line) || gate.open(key, Under.CALLER).holds(cost)) line.work(false);
  }

  /** Whether a line follows this thread's changes at once. A long one may take a while, so `watch` paces it. */
  isPrompt(line: Line): boolean {
    return line.length <= LONG_LINE || this.core.clock.exact;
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
      for (const line of lines.values()) line.review();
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
  const lounge = loungeOf(core);
  const line = lounge?.lines.get(key);
  if (line === undefined || !lounge!.isPrompt(line)) return;
  if (isRefund) line.improve();
  else line.review();
}

/** After a change to the limit. */
export function announceToAll(core: Core): void {
  core.signals.ring();
  const lounge = loungeOf(core);
  for (const line of lounge?.lines.values() ?? []) if (lounge!.isPrompt(line)) line.review();
}

/**
 * Takes or books the tokens. The claimant may be answered before this returns. One that `follows` gets a seat behind this
 * thread's waiters even if its tokens are there, as they may be when it costs nothing, or while those are being served.
 */
export function claim(
  gate: Gate,
  key: Key,
  cost: number,
  timeoutMs: number,
  claimant: Claimant,
  follows = false,
): LineSeat | undefined {
  const { core } = gate;
  loungeOf(core)?.catchUp(gate, key, cost);
  const lounge = loungeOf(core);
  const line = lounge?.lines.get(key);
  const isCrowded = (lounge?.waiters ?? 0) >= core.maxWaiters;
  // With a time, however early, the tokens are always booked.
  const booked = gate.book(key, cost, follows && line ? { timeoutMs, isCrowded, atUs: 0 } : { timeoutMs, isCrowded });
  if (booked instanceof Denial) claimant.deny(booked);
  else if (booked === undefined) {
    const nowUs = lastReadingUs();
    // Earlier waiters are due, and their alarm is late.
    line?.review();
    claimant.grant(nowUs);
  } else {
    const deadlineUs = lastReadingUs() + timeoutMs * 1000;
    return (lounge ?? new Lounge(core)).lineOf(key).add(claimant, gate, cost, deadlineUs, booked);
  }
  return undefined;
}
