import { createLatencyController } from 'tokenwell/adaptive';
import { expect, test } from 'vitest';
import { reversals, settling, simulate } from '../../bench/adaptive/simulation.js';
import { onLimiter, run } from './support.js';

function expectWithin(value, least, most) {
  expect(value).toBeGreaterThanOrEqual(least);
  expect(value).toBeLessThanOrEqual(most);
}

const BACKENDS = [
  { capacity: 10, latencyMs: 5000, phaseMs: 3_600_000 },
  { capacity: 1000, latencyMs: 5, phaseMs: 60_000 },
  { capacity: 1000, latencyMs: 500, phaseMs: 240_000 },
  { capacity: 100_000, latencyMs: 5, phaseMs: 10_000, cost: 4 },
  { capacity: 100_000, latencyMs: 5000, phaseMs: 2_400_000, cost: 2000 },
  { capacity: 1000, latencyMs: 50, phaseMs: 120_000, nodes: 10 },
];
const NAME = '$capacity a second and $latencyMs ms';

test.each(BACKENDS)(`with no noise the PID comes to rest, at ${NAME}`, (backend) => {
  for (const phase of settling(simulate({ ...backend, noisy: false }))) {
    expectWithin(phase.latencyMs / backend.latencyMs, 0.97, 1.03);
    expectWithin(phase.load, 0.99, 1.01);
    expect(phase.settleMs).toBeLessThan(backend.phaseMs / 3);
    expect(phase.overshoot).toBeLessThan(0.3);
    expect(phase.ripple).toBeLessThan(0.002);
    expect(phase.reversals).toBeLessThanOrEqual(1);
  }
});

test.each(BACKENDS)(`with noise the PID holds its target, at ${NAME}`, (backend) => {
  for (const phase of settling(simulate(backend))) {
    expectWithin(phase.latencyMs / backend.latencyMs, 0.8, 1.35);
    expectWithin(phase.load, 0.65, 1.03);
    expect(phase.ripple).toBeLessThan(0.05);
    expect(phase.reversals).toBeLessThanOrEqual(2);
  }
});

test('the measures show the oscillation of a PID whose gains are too high', () => {
  const phases = settling(simulate({ ...BACKENDS[2], noisy: false, options: { kp: 4, ki: 2 } }));
  expect(Math.min(...phases.map((phase) => phase.reversals))).toBeGreaterThan(10);
  expect(Math.min(...phases.map((phase) => phase.ripple))).toBeGreaterThan(0.1);
});

test.each([50, 20, 10])('the PID settles where a latency of %d ms grows at once with the load', (baseMs) => {
  const steered = onLimiter(createLatencyController, { latency: 100 }, { rate: 500 });
  for (const capacity of [1000, 500, 1000]) {
    const rates = Array.from({ length: 240 }, () => {
      const latencyMs = baseMs / Math.max(0.01, 1 - steered.controller.state.rate / capacity);
      return run(steered, 1, { latencyMs });
    });
    for (const rate of rates.slice(160)) expectWithin(rate / capacity + baseMs / 100, 0.98, 1.02);
    expect(reversals(rates, 0.05 * capacity)).toBeLessThanOrEqual(5);
  }
});

test.each([
  { capacity: 10, noisy: false },
  { capacity: 100_000, cost: 200 },
  { capacity: 100, nodes: 10, noisy: false },
])('the error rule comes to rest just above a capacity of $capacity', (backend) => {
  const points = simulate({ ...backend, phaseMs: 3_600_000 });
  for (const phase of settling(points)) {
    expectWithin(phase.load, 1, 1.07);
    expect(phase.errorRatio).toBeLessThan(0.05);
    expect(phase.settleMs).toBeLessThan(1_800_000);
    expect(phase.ripple).toBeLessThan(0.01);
    expect(phase.reversals).toBeLessThanOrEqual(1);
  }
});
