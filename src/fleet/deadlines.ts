import type { Loop, Timer } from './loop.js';

const TICK_MS = 5;
/** The most that counts between two ticks. */
const TURN_MS = 10;

export interface Deadline {
  readonly dueMs: number;
  readonly keepsAlive: boolean;
  readonly expire: () => void;
}

/**
 * Deadlines that count only the time in which this thread could have heard an answer. A stall of any length counts as
 * one turn of the loop, and the sockets are read once more before a deadline expires.
 */
export class Deadlines {
  private readonly pending = new Set<Deadline>();
  private timer: Timer | undefined = undefined;
  private heardMs = 0;
  private tickedAtMs = 0;

  constructor(private readonly loop: Loop) {}

  set(ms: number, keepsAlive: boolean, expire: () => void): Deadline {
    if (this.timer === undefined) this.wind(Math.min(ms, TICK_MS));
    if (keepsAlive) this.timer!.ref();
    const deadline = { dueMs: this.nowMs() + ms, keepsAlive, expire };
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

  private nowMs(): number {
    return this.heardMs + Math.min(this.loop.nowMs() - this.tickedAtMs, TURN_MS);
  }

  private wind(ms: number): void {
    this.tickedAtMs = this.loop.nowMs();
    this.timer = this.loop.after(ms, () => this.tick());
    this.timer.unref();
  }

  private tick(): void {
    this.heardMs = this.nowMs();
    this.timer = undefined;
    if (this.pending.size === 0) return;
    const due: Deadline[] = [];
    let nextMs = TICK_MS;
    let keepsAlive = false;
    for (const deadline of this.pending) {
      if (deadline.dueMs <= this.heardMs) due.push(deadline);
      else nextMs = Math.min(nextMs, Math.ceil(deadline.dueMs - this.heardMs));
      keepsAlive ||= deadline.keepsAlive;
    }
    this.wind(nextMs);
    if (keepsAlive) this.timer!.ref();
    if (due.length === 0) return;
    this.loop.soon(() => {
      for (const deadline of due) if (this.clear(deadline)) deadline.expire();
    });
  }
}
