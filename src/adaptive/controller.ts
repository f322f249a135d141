import { type Alarm, setAlarm } from '../clock/alarm.js';
import { ClockReader } from '../clock/reader.js';
import { ErrorRule } from './error-rule.js';
import { clamp, type Law, type Sample } from './law.js';
import {
  type ControllerSettings,
  type ErrorControllerOptions,
  type LatencyControllerOptions,
  parseErrorOptions,
  parseLatencyOptions,
} from './options.js';
import { Pid } from './pid.js';
import { allocateOutcomes, type ControllerHandle, Reporter } from './reporter.js';
import { Sampler } from './sampler.js';
import { type Steerable, Target } from './target.js';

export interface ControllerState {
  /** The target's rate in force. */
  rate: number;
  running: boolean;
  /** What it last judged. */
  sample: { reports: number; errorRatio: number; latencyMs: number; mayRaise: boolean } | undefined;
  /** Why the last change of the rate failed, until one succeeds. */
  error: Error | undefined;
}

/** Steers one limiter or quota, from the thread that made it. */
export class Controller {
  /** Pass this to a worker thread, and give it to `attachReporter` there. */
  readonly handle: ControllerHandle;
  private readonly reporter: Reporter;
  private readonly sampler: Sampler;
  private readonly clock: ClockReader;
  /** The rate last set, and what the target made of it. Small steps add up in the first, even if the second is rounded. */
  private rate: number;
  private seenRate: number;
  private dueUs = Number.POSITIVE_INFINITY;
  private alarm: Alarm | undefined = undefined;
  private change: Promise<void> | undefined = undefined;
  private sample: Sample | undefined = undefined;
  private error: Error | undefined = undefined;

  constructor(
    private readonly target: Target,
    private readonly law: Law,
    private readonly settings: ControllerSettings,
    failureMs?: number,
  ) {
    this.handle = allocateOutcomes(failureMs);
    this.reporter = new Reporter(this.handle);
    this.clock = new ClockReader(target.clock);
    const nowUs = this.clock.nowUs();
    this.sampler = new Sampler(this.handle.outcomes, target, settings, nowUs / 1000);
    this.rate = this.seenRate = target.rate();
    this.wind(nowUs);
    this.apply(clamp(this.rate, settings.min, settings.max), nowUs / 1000);
  }

  get state(): ControllerState {
    const { sample, error } = this;
    return {
      rate: this.target.rate(),
      running: this.alarm !== undefined,
      sample: sample && {
        reports: sample.reports,
        errorRatio: sample.failures / sample.reports,
        latencyMs: sample.latencyMs,
        mayRaise: sample.mayRaise,
      },
      error,
    };
  }

  /** Records one call to the backend. A latency controller needs `latencyMs`. */
  report(ok: boolean, latencyMs?: number): void {
    this.reporter.report(ok, latencyMs);
    // A thread that is busy, or a pool's worker between tasks, runs no timers.
    if (this.clock.nowUs() >= this.dueUs) this.step();
  }

  /** Resolves once no override is on its way. Never rejects. */
  async flush(): Promise<void> {
    await this.change;
  }

  /** Leaves the rate as it is. Once this resolves, no override of its own is on its way. */
  stop(): Promise<void> {
    this.alarm?.cancel();
    this.alarm = undefined;
    this.dueUs = Number.POSITIVE_INFINITY;
    return this.flush();
  }

  private wind(nowUs: number): void {
    const { intervalMs } = this.settings;
    this.alarm?.cancel();
    this.alarm = setAlarm(this.target.clock, intervalMs, () => this.step(), false);
    this.dueUs = nowUs + intervalMs * 1000;
  }

  private step(): void {
    const nowUs = this.clock.nowUs();
    const nowMs = nowUs / 1000;
    this.wind(nowUs);
    if (this.change !== undefined) return;
    const rate = this.target.rate();
    if (rate !== this.seenRate) {
      this.law.follow(this.seenRate, rate, nowMs);
      this.rate = this.seenRate = rate;
    }
    const sample = this.sampler.take(nowMs, rate);
    if (sample === undefined) return;
    this.sample = sample;
    this.apply(this.law.next(sample, this.rate), nowMs);
  }

  private apply(rate: number, nowMs: number): void {
    if (rate === this.rate) return;
    const confirm = (): void => {
      this.law.applied?.(this.rate, rate, nowMs);
      this.rate = rate;
      this.seenRate = this.target.rate();
      this.change = this.error = undefined;
    };
    const fail = (error: Error & { code?: string }): void => {
      this.change = undefined;
      this.error = error;
      if (error.code === 'TOKENWELL_CLOSED') void this.stop();
    };
    try {
      this.change = this.target.setRate(rate)?.then(confirm, fail);
      if (this.change === undefined) confirm();
    } catch (error) {
      fail(error as Error);
    }
  }
}

/** Starts a PID that holds the mean latency at `latency`. */
export function createLatencyController(target: Steerable, options: LatencyControllerOptions): Controller {
  const steered = new Target(target);
  const settings = parseLatencyOptions(options, steered);
  return new Controller(steered, new Pid(settings), settings, settings.failureMs);
}

/** Starts a rule that by default cuts the rate by 20% after 3 minutes above 5% errors, and then recovers in steps. */
export function createErrorController(target: Steerable, options: ErrorControllerOptions): Controller {
  const steered = new Target(target);
  const settings = parseErrorOptions(options, steered);
  return new Controller(steered, new ErrorRule(settings), settings);
}
