import { Latency, OutcomeBuffer, OutcomeHeader, Tally } from '../../native-layout/adaptive.js';
import { Half } from '../../native-layout/table.js';
import { invalid, show } from '../errors.js';
import { Counters } from '../limiter/counters.js';
import { badHandle, checkStamp, stamp } from '../limiter/stamp.js';

/** Pass this to a worker thread, by `workerData` or in a message, and give it to `attachReporter` there. */
export interface ControllerHandle {
  readonly outcomes: SharedArrayBuffer;
}

// Turns a number into a BigInt with no allocation.
const amount = new BigInt64Array(new ArrayBuffer(8));
const amountHalves = new Int32Array(amount.buffer);

function toUs(ms: number): number {
  return Math.min(Math.round(ms * 1000), Latency.MOST_US);
}

/** With a `failureMs`, every report must give a latency. */
export function allocateOutcomes(failureMs: number | undefined): ControllerHandle {
  const outcomes = new SharedArrayBuffer(OutcomeBuffer.BYTES);
  stamp(outcomes, OutcomeBuffer.MAGIC);
  const header = new Int32Array(outcomes);
  header[OutcomeHeader.NEEDS_LATENCY] = Number(failureMs !== undefined);
  header[OutcomeHeader.FAILURE_US] = toUs(failureMs ?? 0);
  return Object.freeze({ outcomes });
}

/** One thread's way to tell a controller how the backend is doing. */
export class Reporter {
  private readonly counters: Counters;
  private readonly needsLatency: boolean;
  private readonly failureUs: number;

  constructor(
    /** Pass this to a worker thread, and give it to `attachReporter` there. */
    readonly handle: ControllerHandle,
  ) {
    const header = new Int32Array(handle.outcomes);
    this.counters = new Counters(handle.outcomes);
    this.needsLatency = header[OutcomeHeader.NEEDS_LATENCY] === 1;
    this.failureUs = header[OutcomeHeader.FAILURE_US]!;
  }

  /** Records one call to the backend. A latency controller needs `latencyMs`. */
  report(ok: boolean, latencyMs?: number): void {
    if (typeof ok !== 'boolean') throw invalid('ok', 'true or false', ok);
    if (latencyMs !== undefined || this.needsLatency) {
      if (!Number.isFinite(latencyMs) || latencyMs! < 0)
        throw invalid('latencyMs', 'a finite number, 0 or more', latencyMs, 'number');
      amountHalves[Half.LOW] = Math.max(toUs(latencyMs!), ok ? 0 : this.failureUs);
      this.counters.add(Tally.LATENCY_US, amount[0]!);
    }
    // A reader, or the end of this thread, may come between the two writes. That misplaces one latency.
    this.counters.count(ok ? Tally.SUCCESSES : Tally.FAILURES);
  }
}

/** Joins the controller that a handle came from, in any thread of its process. */
export function attachReporter(handle: ControllerHandle): Reporter {
  const { outcomes } = Object(handle) as ControllerHandle;
  if (outcomes === undefined) throw badHandle(`must be the \`handle\` of a controller, but got ${show(handle)}`);
  checkStamp(outcomes, OutcomeBuffer.MAGIC, 'controller');
  return new Reporter(handle);
}
