import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { createLimiter } from 'tokenwell';
import { attachReporter, createErrorController, createLatencyController } from 'tokenwell/adaptive';
import { expect, test } from 'vitest';
import { Lanes } from '../../native-layout/control.js';
import { runNode, stall } from '../fleet/support/fleets.js';
import { WINDOWS } from '../support/algorithms.js';
import { until } from '../support/servers.js';
import { onLimiter, report, run, steer } from './support.js';

const startWorker = (workerData) => new Worker(new URL('worker.js', import.meta.url), { workerData });

test.each([
  ['lanes of their own', 0],
  ['shared lanes', Lanes.OWN],
])('every report of four threads counts, on %s', async (_, takenLanes) => {
  const { clock, controller } = onLimiter(createLatencyController, { latency: 10, failureLatency: 0 });
  new Int32Array(controller.handle.outcomes, 256, takenLanes).fill(-1);
  const workers = [10, 20, 30, 40].map((latencyMs) =>
    startWorker({ handle: controller.handle, latencyMs, reports: 200_000 }),
  );
  await Promise.all(workers.map((worker) => once(worker, 'exit')));
  clock.advance(100);
  expect(controller.state.sample).toMatchObject({ reports: 800_000, errorRatio: 0.25, latencyMs: 25 });
  expect(controller.state.rate).toBeLessThan(1000);
});

test('threads that are terminated while they report block nobody', async () => {
  const steered = onLimiter(createLatencyController, { latency: 10, failureLatency: 0 });
  const { clock, controller } = steered;
  for (let round = 0; round < 3; round++) {
    const worker = startWorker({ handle: controller.handle, latencyMs: 10, reports: Number.POSITIVE_INFINITY });
    await once(worker, 'message');
    await worker.terminate();
    clock.advance(100);
    expect(controller.state.sample.latencyMs).toBeCloseTo(10, 1);
  }
  run(steered, 1, { latencyMs: 7 });
  expect(controller.state.sample).toMatchObject({ reports: 100, latencyMs: 7 });
});

test('on the system clock it steers by a timer, or by its own reports if the thread runs no timers', async () => {
  const limiter = createLimiter({ rate: 1000, burst: 10 });
  const controller = steer(createLatencyController, limiter, { latency: 1, interval: 5 });
  report(attachReporter(controller.handle), { latencyMs: 50 });
  await until(() => limiter.limit.rate < 1000);
  const { rate } = limiter.limit;
  report(controller, { latencyMs: 500 });
  stall(10);
  report(controller, { latencyMs: 500 });
  expect(limiter.limit.rate).toBeLessThan(rate);
});

test('controllers let the process exit, and load no Redis client', async () => {
  const script = `
    import { createRequire } from 'node:module';
    import { createLimiter, manualClock } from 'tokenwell';
    import { createErrorController } from 'tokenwell/adaptive';
    for (const clock of [undefined, manualClock()])
      createErrorController(createLimiter({ rate: 1, burst: 1, clock }), { min: 1, max: 2 }).report(true);
    console.log(Object.keys(createRequire(import.meta.url).cache).some((file) => file.includes('ioredis')));`;
  expect(await runNode(['--input-type=module', '-e', script])).toBe('false');
});

test('a rate outside the bounds is brought in at the start', () => {
  const started = (rate) => onLimiter(createErrorController, {}, { rate }).limiter.limit.rate;
  expect([0, 500, 5000].map(started)).toEqual([100, 500, 2000]);
});

test('a stopped controller leaves the rate where it is', async () => {
  const steered = onLimiter(createErrorController);
  run(steered, 180, { failures: 100 });
  await steered.controller.stop();
  expect(run(steered, 600, { failures: 100 })).toBe(800);
  expect(steered.controller.state.running).toBe(false);
});

test.each([
  [{ min: undefined }, TypeError, /^min /],
  [{ min: 0 }, RangeError, /^min /],
  [{ max: 99 }, RangeError, /^max /],
  [{ max: Number.POSITIVE_INFINITY }, RangeError, /^max /],
  [{ max: 1e13 }, RangeError, /^max /],
  [{ interval: 0 }, RangeError, /^interval /],
  [{ minSamples: 1.5 }, RangeError, /^minSamples /],
  [{ raise: true }, TypeError, /^raise /],
  [{ treshold: 0.1 }, TypeError, /^Unknown option 'treshold'/],
  [{ threshold: 5 }, RangeError, /^threshold /],
  [{ decrease: '0.2' }, TypeError, /^decrease /],
  [{ increase: Number.NaN }, RangeError, /^increase /],
  [{ after: '3' }, RangeError, /^after /],
  [{ recoverEvery: -1 }, RangeError, /^recoverEvery /],
  [{ recoverBelow: 0.06 }, RangeError, /^recoverBelow /],
  [{ latency: undefined }, TypeError, /^latency /],
  [{ latency: 0 }, RangeError, /^latency /],
  [{ latency: 5, kp: -1 }, RangeError, /^kp /],
  [{ latency: 5, failureLatency: 'slow' }, RangeError, /^failureLatency /],
])('%o is refused by name, and changes nothing', (options, type, message) => {
  const limiter = createLimiter({ rate: 1, burst: 1 });
  const create = () => steer('latency' in options ? createLatencyController : createErrorController, limiter, options);
  expect(create).toThrow(type);
  expect(create).toThrow(message);
  expect(limiter.limit.rate).toBe(1);
});

test('a bad report is refused by name, and not counted', () => {
  const { clock, controller } = onLimiter(createLatencyController, { latency: 10, minSamples: 1 });
  for (const latencyMs of [undefined, null, Number.NaN, -1, Number.POSITIVE_INFINITY, '5', 5n])
    expect(() => controller.report(true, latencyMs)).toThrow(/^latencyMs must/);
  expect(() => controller.report(12)).toThrow(/^ok must/);
  clock.advance('1s');
  expect(controller.state.sample).toBeUndefined();
});

test('a bad target or handle is refused', () => {
  const { limiter, controller } = onLimiter(createErrorController);
  for (const target of [undefined, {}, limiter.handle])
    expect(() => steer(createErrorController, target)).toThrow(/^target must be a limiter or a quota/);
  expect(() => steer(createErrorController, limiter.withLimit({ rate: 1, burst: 1 }))).toThrow(/withLimit view/);
  const handles = [undefined, controller, limiter.handle, JSON.parse(JSON.stringify(controller.handle))];
  for (const handle of [...handles, { outcomes: limiter.handle.control }])
    expect(() => attachReporter(handle)).toThrow(expect.objectContaining({ code: 'TOKENWELL_BAD_HANDLE' }));
});

test.each(WINDOWS)('the limit of a %s falls and recovers in whole numbers', (algorithm) => {
  const window = { algorithm, limit: 10, rate: undefined, burst: undefined };
  const steered = onLimiter(createErrorController, { min: 7, max: 10, raise: 'always' }, window);
  expect([180, 180].map((seconds) => run(steered, seconds, { failures: 50 }))).toEqual([8, 7]);
  expect(run(steered, 3600, {})).toBe(10);
  expect(() => createErrorController(steered.limiter, { min: 0.5, max: 10 })).toThrow(/^min must be a whole number/);
});

test('calls that are delayed show demand, whatever they cost', () => {
  const steered = onLimiter(createErrorController, {}, { burst: 1000 });
  expect(run(steered, 600, {}, () => steered.limiter.reserve(undefined, 1))).toBe(1000);
  expect(run(steered, 600, {}, () => [1, 2].map(() => steered.limiter.reserve(undefined, 1000)))).toBeGreaterThan(1100);
});
