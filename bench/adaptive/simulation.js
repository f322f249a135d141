// A real limiter and real controllers on a manual clock, in front of a backend whose capacity halves and returns.

import { createLimiter, manualClock } from 'tokenwell';
import { createErrorController, createLatencyController } from 'tokenwell/adaptive';
import { seededRandom } from '../fleet/traffic.js';
import { Backend } from './backend.js';

/** The capacity in each phase, as a share of the whole. */
export const PHASES = [1, 0.5, 1];
const POINTS_PER_PHASE = 100;
/** Demand, as a multiple of the whole capacity. */
const DEMAND = 1.5;

/** What one node of a fleet sees of a quota: its own overrides at once, and those of others `lagMs` late. */
function nodesOf(limiter, clock, nodes, lagMs) {
  const changes = [{ atMs: -lagMs, policy: limiter.limit }];
  return Array.from({ length: nodes }, (_, node) => ({
    algorithm: limiter.algorithm,
    handle: { node: { clock } },
    get policy() {
      return changes.findLast((change) => change.node === node || change.atMs + lagMs <= clock.now()).policy;
    },
    override(limit) {
      limiter.update(limit);
      changes.push({ node, atMs: clock.now(), policy: limiter.limit });
    },
    stats: () => limiter.stats(),
  }));
}

/**
 * Returns points in time, each with the mean rate, latency and error ratio since the last. With `latencyMs` it runs the
 * PID, and else the error rule. Each simulated request stands for `cost` requests. With `nodes`, each node has a
 * controller and a random part of the outcomes. Unless `noisy`, all times are at their means.
 */
export function simulate({ capacity, latencyMs, phaseMs, cost = 1, nodes = 0, seed = 1, noisy = true, options }) {
  const random = seededRandom(seed);
  const draw = noisy ? () => -Math.log(1 - random()) : () => 1;
  const clock = manualClock();
  const scaleMs = latencyMs ?? Math.max(100, (2000 * cost) / capacity);
  const tickMs = Math.min(scaleMs / 10, 50);
  const burst = Math.ceil((2 * capacity * tickMs) / 1000) + 5 * cost;
  const limiter = createLimiter({ rate: 0.8 * capacity, burst, clock });
  const backend = new Backend({ baseMs: 0.4 * scaleMs, timeoutMs: 10 * scaleMs, draw });
  const bounds = { min: capacity / 10, max: capacity * 4, ...options };
  const controllers = (nodes > 0 ? nodesOf(limiter, clock, nodes, 250) : [limiter]).map((target) => {
    clock.advance(nodes > 0 ? Math.floor(1000 * random()) : 0);
    return latencyMs === undefined
      ? createErrorController(target, bounds)
      : createLatencyController(target, { latency: latencyMs, ...bounds });
  });
  const report = (ok, ms) => controllers[Math.floor(random() * controllers.length)].report(ok, ms);

  const points = [];
  let nowMs = 0;
  let arrivalMs = 0;
  while (points.length < PHASES.length * POINTS_PER_PHASE) {
    const share = PHASES[Math.floor(points.length / POINTS_PER_PHASE)];
    backend.capacity = (share * capacity) / cost;
    const sums = { ticks: 0, rate: 0, answers: 0, latencyMs: 0, failures: 0 };
    const onAnswer = (ms) => {
      sums.answers++;
      sums.latencyMs += ms;
      report(true, ms);
    };
    for (const endMs = ((points.length + 1) * phaseMs) / POINTS_PER_PHASE; nowMs < endMs; sums.ticks++) {
      nowMs += tickMs;
      clock.advance(tickMs);
      for (; arrivalMs < nowMs; arrivalMs += (1000 * cost * draw()) / (DEMAND * capacity)) {
        if (!limiter.allow(undefined, cost) || backend.send(arrivalMs)) continue;
        sums.failures++;
        report(false, 0);
      }
      backend.answer(nowMs, onAnswer);
      sums.rate += limiter.limit.rate;
    }
    points.push({
      atMs: nowMs,
      capacity: share * capacity,
      rate: sums.rate / sums.ticks,
      latencyMs: sums.latencyMs / sums.answers,
      errorRatio: sums.failures / (sums.answers + sums.failures),
    });
  }
  for (const controller of controllers) void controller.stop();
  return points;
}

const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

/** How many times the values turn back by more than `band`. */
export function reversals(values, band) {
  let [count, direction, extreme] = [0, 0, values[0]];
  for (const value of values) {
    if ((value - extreme) * direction > 0) extreme = value;
    else if (Math.abs(value - extreme) > band) {
      if (direction !== 0) count++;
      [direction, extreme] = [Math.sign(value - extreme), value];
    }
  }
  return count;
}

/**
 * Figures for each phase. Its last third gives the settled values. The rate has settled once it stays within `band` of
 * its settled value, and a reversal is a turn by more than the whole width of that band.
 */
export function settling(points, band = 0.1) {
  return PHASES.map((_, phase) => {
    const all = points.slice(phase * POINTS_PER_PHASE, (phase + 1) * POINTS_PER_PHASE);
    const tail = all.slice(-Math.floor(POINTS_PER_PHASE / 3));
    const rate = mean(tail.map((point) => point.rate));
    const offsets = all.map((point) => point.rate / rate - 1);
    const startMs = points[phase * POINTS_PER_PHASE - 1]?.atMs ?? 0;
    return {
      settleMs: (all[offsets.findLastIndex((offset) => Math.abs(offset) > band)]?.atMs ?? startMs) - startMs,
      load: rate / all[0].capacity,
      ripple: Math.sqrt(mean(offsets.slice(-tail.length).map((offset) => offset ** 2))),
      overshoot: Math.max(0, ...offsets.map((offset) => -offset * Math.sign(offsets[0]))),
      reversals: reversals(offsets, 2 * band),
      latencyMs: mean(tail.map((point) => point.latencyMs)),
      errorRatio: mean(tail.map((point) => point.errorRatio)),
    };
  });
}
