import { clearTimeout, setTimeout } from 'node:timers';
import { systemMs } from './monotonic.js';

export interface Alarm {
  cancel(): void;
}

/** Node fires a longer timer at once, with a warning. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** An alarm on the system clock. Unlike a bare timer it never rings early, and takes any delay, Infinity included. */
export class Timer implements Alarm {
  private readonly dueMs: number;
  private timeout!: NodeJS.Timeout;

  constructor(
    delayMs: number,
    private readonly ring: () => void,
    private readonly keepsAlive: boolean,
  ) {
    this.dueMs = systemMs() + delayMs;
    this.wind(delayMs);
  }

  cancel(): void {
    clearTimeout(this.timeout);
  }

  private wind(delayMs: number): void {
    this.timeout = setTimeout(Timer.check, Math.min(Math.max(1, Math.ceil(delayMs)), LONGEST_TIMER_MS), this);
    if (!this.keepsAlive) this.timeout.unref();
  }

  private static check(timer: Timer): void {
    const leftMs = timer.dueMs - systemMs();
    if (leftMs > 0) timer.wind(leftMs);
    else timer.ring();
  }
}
