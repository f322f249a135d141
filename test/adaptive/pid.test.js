import { createLatencyController } from 'tokenwell/adaptive';
import { expect, test } from 'vitest';
import { onLimiter, report, run, steer } from './support.js';

const start = (options, limit) => onLimiter(createLatencyController, { latency: 100, ...options }, limit);
const [FAST, RIGHT, SLOW] = [20, 100, 300].map((latencyMs) => ({ latencyMs }));

test('the rate rests at the target, falls above it and rises below it', () => {
  expect(run(start(), 60, RIGHT)).toBe(1000);
  expect(run(start(), 1, SLOW)).toBeLessThan(950);
  expect(run(start(), 1, FAST)).toBeGreaterThan(1020);
});

test.each([
  ['max', FAST, 2000, SLOW],
  ['min', SLOW, 100, FAST],
])('after an hour at %s, it leaves as it does after a minute', (_, pushing, bound, pulling) => {
  const [soon, late] = [120, 3600].map((seconds) => {
    const steered = start({ interval: '1s' });
    expect(run(steered, seconds, pushing)).toBe(bound);
    return run(steered, 2, pulling);
  });
  expect(late).toBeCloseTo(soon, 6);
  expect(Math.abs(Math.log(late / bound))).toBeGreaterThan(0.03);
});

test('a rate that demand does not reach stays, and stores nothing up for when it does', () => {
  const steered = start({ interval: '1s' });
  const { limiter } = steered;
  expect(run(steered, 600, FAST, () => limiter.allow())).toBe(1000);
  expect(steered.controller.state.sample.mayRaise).toBe(false);
  const rate = run(steered, 1, FAST, () => limiter.allowMany(Array(200).fill('k')));
  expect(rate).toBeGreaterThan(1000);
  expect(rate).toBeLessThan(1050);
});

test('traffic near the rate raises it with no refusal, to a quarter above that traffic', () => {
  const steered = start({ interval: '1s' }, { burst: 1000 });
  const rate = run(steered, 120, FAST, () => steered.limiter.allowMany(Array(900).fill('k')));
  expect(rate).toBeGreaterThan(1125);
  expect(rate).toBeLessThan(1125 * 1.06);
});

test('callers that are delayed, and never refused, count as demand', () => {
  const steered = start({ interval: '1s' });
  const reserveMany = () => Array.from({ length: 2000 }, () => steered.limiter.reserve());
  expect(run(steered, 60, FAST, reserveMany)).toBe(2000);
});

test("raise: 'always' needs no demand", () => {
  const steered = start({ raise: 'always' });
  expect(run(steered, 120, FAST, () => steered.limiter.allow())).toBe(2000);
});

test('silence moves nothing, and too few reports wait for more', () => {
  const { clock, controller } = start();
  for (let i = 0; i < 19; i++) controller.report(true, 10_000);
  clock.advance('10m');
  expect(controller.state).toEqual({ rate: 1000, running: true, sample: undefined, error: undefined });
  controller.report(true, 10_000);
  clock.advance('1s');
  expect(controller.state.sample).toEqual({ reports: 20, errorRatio: 0, latencyMs: 10_000, mayRaise: true });
  const { rate } = controller.state;
  expect(rate).toBeLessThan(1000);
  clock.advance('10m');
  expect(controller.state.rate).toBe(rate);
});

test('one absurd latency dents the rate, which comes back', () => {
  const steered = start();
  steered.controller.report(true, Number.MAX_VALUE);
  expect(run(steered, 1, RIGHT)).toBeGreaterThan(650);
  expect(run(steered, 2, RIGHT)).toBeGreaterThan(990);
});

test('quick failures count as slow, unless failureLatency is 0', () => {
  const outcomes = { failures: 50, latencyMs: 1 };
  expect(run(start(), 5, outcomes)).toBeLessThan(1000);
  expect(run(start({ failureLatency: 0 }), 5, outcomes)).toBeGreaterThan(1000);
});

test('kd answers a change of latency, and not its level', () => {
  const steered = start({ kp: 0, ki: 0, kd: 0.5, interval: '1s' });
  expect(run(steered, 1, SLOW)).toBeLessThan(950);
  expect(run(steered, 1, SLOW)).toBeCloseTo(1000, 6);
});

test('steps that are too small for a rate in whole numbers add up', () => {
  const { clock, limiter, controller: unused } = start({}, { rate: 150 });
  void unused.stop();
  const rounding = Object.create(limiter, {
    update: { value: ({ rate }) => limiter.update({ rate: Math.round(rate) }) },
  });
  const controller = steer(createLatencyController, rounding, { latency: 100, kp: 0 });
  expect(run({ clock, controller }, 1, { latencyMs: 95 })).toBe(150);
  expect(run({ clock, controller }, 100, { latencyMs: 95 })).toBeGreaterThan(155);
});

test('it goes on from a rate that someone else set, within its bounds and in its own `per`', () => {
  const steered = start();
  steered.limiter.update({ rate: 30_000, per: '1m' });
  expect(run(steered, 10, RIGHT)).toBe(500);
  steered.limiter.update({ rate: 1e9 });
  report(steered.controller, RIGHT);
  steered.clock.advance('1s');
  expect(steered.limiter.limit).toEqual({ rate: 120_000, perMs: 60_000, burst: 100 });
});
