import { createLimiter, manualClock } from 'tokenwell';
import { onTestFinished } from 'vitest';

/** A controller that stops when the test ends. */
export function steer(create, target, options) {
  const controller = create(target, { min: 100, max: 2000, ...options });
  onTestFinished(() => controller.stop());
  return controller;
}

export function onLimiter(create, options, limit) {
  const clock = manualClock();
  const limiter = createLimiter({ rate: 1000, burst: 100, ...limit, clock });
  return { clock, limiter, controller: steer(create, limiter, options) };
}

/** Reports 100 calls, of which `failures` fail. */
export function report(controller, { failures = 0, latencyMs }) {
  for (let i = 0; i < 100; i++) controller.report(i >= failures, latencyMs);
}

/** Reports the same outcomes in each second, and returns the rate at the end. */
export function run({ clock, controller }, seconds, outcomes, eachSecond) {
  for (let second = 0; second < seconds; second++) {
    eachSecond?.(second);
    report(controller, outcomes);
    clock.advance(1000);
  }
  return controller.state.rate;
}
