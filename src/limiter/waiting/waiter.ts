import { addAbortListener } from 'node:events';
import { type Duration, durationMs } from '../../clock/duration.js';
import { invalid } from '../../errors.js';
import { checkNames } from '../arguments.js';
import type { Denial } from './denial.js';

export interface WaitOptions {
  /** Aborting rejects with the signal's reason, and gives the place back. */
  signal?: AbortSignal | undefined;
  /** A wait that would take longer rejects at once, and costs nothing. */
  timeout?: Duration | undefined;
}

export interface Patience {
  readonly signal: AbortSignal | undefined;
  readonly timeoutMs: number;
}

/** Whoever is told how a wait ends. Exactly one of the two is called, unless it leaves first. */
export interface Claimant {
  /** The tokens have been its own since `dueUs`. */
  grant(dueUs: number): void;
  deny(denial: Denial): void;
}

/** A claimant's place in a queue. */
export interface Seat {
  leave(): void;
}

/** Counts a wait while it lasts, and how it ends. */
export interface Scorer {
  countWaiters(change: number): void;
  count(allowed: boolean, wasDelayed: boolean, denial?: Denial): void;
}

/** For every wait whose tokens are at hand. */
export const GRANTED: Promise<void> = Promise.resolve();

const ENDLESS: Patience = { signal: undefined, timeoutMs: Number.POSITIVE_INFINITY };
const WAIT_OPTIONS = ['signal', 'timeout'];

export function parseTimeout(timeout: Duration | undefined): number {
  const isEndless = timeout === undefined || timeout === Number.POSITIVE_INFINITY;
  return isEndless ? Number.POSITIVE_INFINITY : durationMs('timeout', timeout);
}

/** Throws the signal's reason if it is aborted already. */
export function parseWait(options: WaitOptions | undefined): Patience {
  if (options === undefined) return ENDLESS;
  checkNames(options, WAIT_OPTIONS);
  if (options instanceof AbortSignal) throw new TypeError('options is a signal. Pass it as { signal }');
  const { signal, timeout } = options;
  if (signal !== undefined && typeof signal?.throwIfAborted !== 'function')
    throw invalid('signal', 'an AbortSignal', signal);
  const timeoutMs = parseTimeout(timeout);
  signal?.throwIfAborted();
  return { signal, timeoutMs };
}

interface Audience {
  readonly waiters: Set<Waiter>;
  readonly listener: Disposable;
}

/** One listener serves all waiters on a signal: Node warns of more than ten, and takes longer to add each. */
const audiences = new WeakMap<AbortSignal, Audience>();

/** A caller's promise. */
export class Waiter implements Claimant {
  readonly promise: Promise<void>;
  /** Unset for a call that is answered as it is made. */
  private seat: Seat | undefined = undefined;
  private isOver = false;
  private resolve!: () => void;
  private reject!: (reason: unknown) => void;

  constructor(
    private readonly signal: AbortSignal | undefined,
    private readonly scorer: Scorer,
  ) {
    this.promise = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
    if (signal === undefined) return;
    if (!audiences.has(signal))
      audiences.set(signal, { waiters: new Set(), listener: addAbortListener(signal, () => Waiter.abortAll(signal)) });
    audiences.get(signal)!.waiters.add(this);
  }

  /** With the seat that it was given, unless it was answered meanwhile. */
  sit(seat: Seat | undefined): void {
    if (this.isOver || seat === undefined) return;
    this.seat = seat;
    this.scorer.countWaiters(1);
  }

  grant(): void {
    this.scorer.count(true, this.seat !== undefined);
    this.end();
    this.resolve();
  }

  deny(denial: Denial): void {
    this.scorer.count(false, false, denial);
    this.fail(denial.toError());
  }

  fail(reason: unknown): void {
    this.end();
    this.reject(reason);
  }

  private end(): void {
    const audience = this.signal && audiences.get(this.signal);
    if (this.seat !== undefined) this.scorer.countWaiters(-1);
    this.seat = undefined;
    this.isOver = true;
    if (!audience?.waiters.delete(this) || audience.waiters.size > 0) return;
    audience.listener[Symbol.dispose]();
    audiences.delete(this.signal!);
  }

  /** The last goes first, so that none moves up into the place of another, and is served. */
  private static abortAll(signal: AbortSignal): void {
    for (const waiter of [...audiences.get(signal)!.waiters].reverse()) {
      waiter.seat?.leave();
      waiter.fail(signal.reason);
    }
  }
}
