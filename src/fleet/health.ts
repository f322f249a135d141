import { CallTotal, FleetBuffer, LATENCY_BOUNDS_MS } from '../../native-layout/quota.js';
import type { NodeHandle } from './handle.js';

/** How a node's calls to the global buckets fare, which its reconciler writes and every thread can read. */
export class Health {
  private readonly state: Int32Array;
  private readonly totals: BigInt64Array;

  constructor({ state }: NodeHandle) {
    this.state = new Int32Array(state);
    this.totals = new BigInt64Array(state, CallTotal.OFFSET, CallTotal.WORDS);
  }

  noteAnswer(latencyMs: number): void {
    const within = LATENCY_BOUNDS_MS.findIndex((boundMs) => latencyMs <= boundMs);
    Atomics.add(this.totals, CallTotal.CLASSES + (within === -1 ? LATENCY_BOUNDS_MS.length : within), 1n);
    Atomics.add(this.totals, CallTotal.LATENCY_NS, BigInt(Math.round(latencyMs * 1e6)));
  }

  noteFailure(): void {
    Atomics.add(this.totals, CallTotal.FAILED, 1n);
  }

  set(flag: FleetBuffer.OUTAGE | FleetBuffer.BREAKER_OPEN, isSet: boolean): void {
    Atomics.store(this.state, flag, Number(isSet));
  }

  /** A node that has left the fleet has no faults. */
  has(flag: FleetBuffer.OUTAGE | FleetBuffer.BREAKER_OPEN): boolean {
    return Atomics.load(this.state, flag) === 1 && Atomics.load(this.state, FleetBuffer.CLOSED) === 0;
  }

  failures(): number {
    return this.total(CallTotal.FAILED);
  }

  /** The answers in each class of `LATENCY_BOUNDS_MS`, then those past the last, and the time that all of them took. */
  latencies(): { counts: number[]; sumMs: number } {
    const counts = Array.from({ length: LATENCY_BOUNDS_MS.length + 1 }, (_, i) => this.total(CallTotal.CLASSES + i));
    return { counts, sumMs: this.total(CallTotal.LATENCY_NS) / 1e6 };
  }

  private total(at: number): number {
    return Number(Atomics.load(this.totals, at));
  }
}
