import { Tally } from '../../native-layout/adaptive.js';
import { Counters } from '../limiter/counters.js';
import type { Sample } from './law.js';
import type { ControllerSettings } from './options.js';
import type { Decisions, Target } from './target.js';

/** A rate is in use if it refuses or delays this share of calls, or if the traffic is this share of it. */
const REFUSED_SHARE = 0.01;
const USED_SHARE = 0.8;

interface Reading extends Decisions {
  readonly atMs: number;
  readonly successes: number;
  readonly failures: number;
  readonly latencyUs: bigint;
}

/** Cuts the reports of all threads into samples that are large enough to judge. */
export class Sampler {
  private readonly counters: Counters;
  private readonly first: Reading;
  private start: Reading;
  private idleDecisions: Decisions | undefined = undefined;
  private heard = 0;
  private heardAtMs: number;
  private lookedAtMs: number;
  private silenceMs = 0;

  constructor(
    outcomes: SharedArrayBuffer,
    private readonly target: Target,
    private readonly settings: ControllerSettings,
    nowMs: number,
  ) {
    this.counters = new Counters(outcomes);
    this.first = this.start = this.read(nowMs, 0, 0);
    this.heardAtMs = this.lookedAtMs = nowMs;
  }

  /** With too few reports there is none, and they count towards the next. */
  take(nowMs: number, rate: number): Sample | undefined {
    const successes = Number(this.counters.sum(Tally.SUCCESSES));
    const failures = Number(this.counters.sum(Tally.FAILURES));
    const { lookedAtMs, start } = this;
    const reports = successes + failures - start.successes - start.failures;
    this.lookedAtMs = nowMs;
    // A sample starts with the interval of its first report.
    if (reports === 0) this.start = { ...start, ...this.earlierDecisions(), atMs: nowMs };
    if (successes + failures === this.heard) return undefined;
    this.silenceMs = Math.max(this.silenceMs, lookedAtMs - this.heardAtMs);
    this.heard = successes + failures;
    this.heardAtMs = nowMs;
    if (reports < this.settings.minSamples) return undefined;

    const end = this.read(nowMs, successes, failures);
    const { silenceMs } = this;
    this.start = end;
    this.idleDecisions = undefined;
    this.silenceMs = 0;
    return {
      startMs: start.atMs,
      endMs: nowMs,
      reports,
      failures: failures - start.failures,
      latencyMs: Number(BigInt.asUintN(64, end.latencyUs - start.latencyUs)) / 1000 / reports,
      silenceMs,
      mayRaise: this.settings.raisesUnused || this.isInUse(start, end, rate),
    };
  }

  /** From one idle interval before, since a call is decided some time before it is reported. */
  private earlierDecisions(): Decisions {
    const earlier = this.idleDecisions;
    this.idleDecisions = this.target.decisions();
    return earlier ?? this.start;
  }

  private isInUse(start: Reading, end: Reading, rate: number): boolean {
    // A target that has decided nothing shows no demand either way, so the reports alone decide.
    if (end.allowed === this.first.allowed && end.denied === this.first.denied) return true;
    const allowed = end.allowed - start.allowed;
    const denied = end.denied - start.denied;
    const refilled = (rate * (end.atMs - start.atMs)) / this.target.perMs;
    const heldBack = denied + end.delayed - start.delayed;
    return heldBack > REFUSED_SHARE * (allowed + denied) || allowed >= USED_SHARE * refilled;
  }

  private read(atMs: number, successes: number, failures: number): Reading {
    const { allowed, denied, delayed } = this.target.decisions();
    return { atMs, successes, failures, latencyUs: this.counters.sum(Tally.LATENCY_US), allowed, denied, delayed };
  }
}
