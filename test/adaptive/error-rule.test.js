import { createErrorController } from 'tokenwell/adaptive';
import { expect, test } from 'vitest';
import { onLimiter, run } from './support.js';

const start = (options, limit) => onLimiter(createErrorController, options, limit);
const BAD = { failures: 6 };

test('it cuts 20% after each 3 minutes above 5%, down to min', () => {
  const steered = start({ min: 600 });
  expect([179, 1, 179, 1, 180, 600].map((seconds) => run(steered, seconds, BAD))).toEqual([
    1000, 800, 800, 640, 600, 600,
  ]);
});

test.each([3, 5])('at %d%% it rests', (failures) => {
  expect(run(start(), 1200, { failures })).toBe(1000);
});

test('it recovers by 1% each 20 s, up to max', () => {
  const steered = start();
  expect([180, 19, 1].map((seconds, step) => run(steered, seconds, step === 0 ? BAD : { failures: 2 }))).toEqual([
    800, 800, 808,
  ]);
  expect(run(steered, 200, {})).toBeCloseTo(800 * 1.01 ** 11, 6);
  expect(run(steered, 3600, {})).toBe(2000);
});

test('a recovery that errors interrupted resumes after 3 calm minutes', () => {
  const steered = start();
  run(steered, 60, { failures: 100 });
  expect([run(steered, 179, {}), run(steered, 1, {}), run(steered, 20, {})]).toEqual([1000, 1010, 1020.1]);
});

test('a dip of 30 s starts the count again, and a shorter one does not', () => {
  const afterDip = (seconds) => {
    const steered = start();
    run(steered, 100, { failures: 50 });
    run(steered, seconds, {});
    return run(steered, 100, { failures: 50 });
  };
  expect([afterDip(20), afterDip(30)]).toEqual([800, 1000]);
});

test('errors and silence do not add up to a cut', () => {
  const steered = start();
  run(steered, 170, BAD);
  steered.clock.advance('1h');
  expect([run(steered, 179, BAD), run(steered, 1, BAD)]).toEqual([1000, 800]);
});

test('thin traffic is judged once there is enough of it', () => {
  const { clock, controller } = start();
  const rates = Array.from({ length: 60 }, () => {
    controller.report(false);
    clock.advance('1m');
    return controller.state.rate;
  });
  expect(rates.slice(-2)).toEqual([1000, 800]);
});

test('it does not recover while demand is far below the rate', () => {
  const steered = start();
  expect(run(steered, 1200, {}, () => steered.limiter.allow())).toBe(1000);
  expect(run(steered, 20, {}, () => steered.limiter.allowMany(Array(200).fill('k')))).toBe(1010);
});

test('each number of the rule is an option', () => {
  const options = { threshold: 0.3, after: '10s', decrease: 0.5, increase: 0.1, recoverEvery: '2s', recoverBelow: 0.2 };
  const steered = start(options);
  expect([run(steered, 10, { failures: 35 }), run(steered, 2, { failures: 20 })]).toEqual([500, 550]);
});
