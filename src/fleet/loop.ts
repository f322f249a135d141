import { setImmediate, setTimeout } from 'node:timers';
import { systemMs } from '../clock/monotonic.js';

export interface Timer {
  ref(): unknown;
  unref(): unknown;
}

/** All that a fleet takes from the event loop and from chance. A simulation brings its own. */
export interface Loop {
  /** Real time, with one origin in all threads, whatever clock the leases follow. */
  nowMs(): number;
  after(ms: number, run: () => void): Timer;
  /** Runs once the sockets have been read. */
  soon(run: () => void): void;
  random(): number;
}

export const systemLoop: Loop = {
  nowMs: systemMs,
  after: (ms, run) => setTimeout(run, ms),
  soon: (run) => void setImmediate(run),
  random: Math.random,
};

/** For waiting on work to end. It keeps the process alive. */
export function pause(loop: Loop): Promise<void> {
  return new Promise((resolve) => loop.after(1, resolve));
}
