import type { Loop, Timer } from './loop.js';

const TICK_MS = 5;
/** A longer gap between two ticks is a stall. */
const STALL_MS = 10;
/** An answer may take several reads of the sockets: a script may need loading, or a command redirecting. */
const TICKS_AFTER_STALL = 3;

export interface Deadline {
  readonly setAtMs: number;
  readonly ms: number;
  readonly keepsAlive: boolean;
  readonly expire: () => void;
  longestStallMs: number;
  ticks: number;
}

/**
 * Deadlines that do not blame the other side for this thread's stalls. The longest stall is added to the time, the loop
 * must have turned a few times, and the sockets are read once more before a deadline expires.
 */
export class Deadlines {
  private readonly pending = new Set<Deadline>();
  private timer: Timer | undefined = undefined;
  private tickedAtMs = 0;

  constructor(private readonly loop: Loop) {}

  set(ms: number, keepsAlive: boolean, expire: () => void): Deadline {
    if (this.timer === undefined) this.wind(Math.min(ms, TICK_MS));
    if (keepsAlive) this.timer!.ref();
    const deadline = { setAtMs: this.loop.nowMs(), ms, keepsAlive, expire, longestStallMs: 0, ticks: 0 };
    this.pending.add(deadline);
    return deadline;
  }

  /** False if it has expired. */
  clear(deadline: Deadline): boolean {
    return this.pending.delete(deadline);
  }

  /** Rejects if `work` has not settled in time. */
  race<T>(work: Promise<T>, ms: number, keepsAlive: boolean): Promise<T> {
    return new Promise((resolve, reject) => {
      const deadline = this.set(ms, keepsAlive, () => reject(new Error(`no answer within ${ms} ms`)));
      const settle =
        <Value>(finish: (value: Value) => void) =>
        (value: Value): void => {
          this.clear(deadline);
          finish(value);
        };
      work.then(settle(resolve), settle(reject));
    });
  }

  private wind(ms: number): void {
    this.timer = this.loop.after(ms, () => this.tick());
    this.timer.unref();
  }

  /** Counts this tick against a deadline, and returns the time that it has left. */
  private age(deadline: Deadline, nowMs: number): number {
    const gapMs = nowMs - Math.max(this.tickedAtMs, deadline.setAtMs);
    if (gapMs > STALL_MS) deadline.longestStallMs = Math.max(deadline.longestStallMs, gapMs - TICK_MS);
    const mustWait = ++deadline.ticks < TICKS_AFTER_STALL && deadline.longestStallMs > 0;
    return mustWait ? TICK_MS : deadline.setAtMs + deadline.ms + deadline.longestStallMs - nowMs;
  }

  private tick(): void {
    this.timer = undefined;
    if (this.pending.size === 0) return;
    const nowMs = this.loop.nowMs();
    const due: Deadline[] = [];
    let nextMs = TICK_MS;
    let keepsAlive = false;
    for (const deadline of this.pending) {
      const leftMs = this.age(deadline, nowMs);
      if (leftMs <= 0) due.push(deadline);
      else nextMs = Math.min(nextMs, Math.ceil(leftMs));
      keepsAlive ||= deadline.keepsAlive;
    }
    this.tickedAtMs = nowMs;
    this.wind(nextMs);
    if (keepsAlive) this.timer!.ref();
    if (due.length === 0) return;
    this.loop.soon(() => {
      for (const deadline of due) if (this.clear(deadline)) deadline.expire();
    });
  }
}
