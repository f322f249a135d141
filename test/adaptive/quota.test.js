import { manualClock } from 'tokenwell';
import { createErrorController, createLatencyController } from 'tokenwell/adaptive';
import { expect, test } from 'vitest';
import { forTest, join, quotasOn } from '../fleet/support/fleets.js';
import { startRedis, until } from '../support/servers.js';
import { report, steer } from './support.js';

const LIMIT = { rate: 1000, burst: 100 };
const BAD = { failures: 100 };

async function inMemory() {
  const clock = manualClock();
  const fleet = await join({ memory: true, clock });
  return { clock, fleet, quota: fleet.quota({ name: 'api', ...LIMIT }) };
}

/** In each step, each controller in turn gets its outcomes and a share of the time. Returns the rates after each. */
async function drive(clock, controllers, steps, stepMs, outcomesOf) {
  const rates = [];
  while (rates.length < steps) {
    for (const [node, controller] of controllers.entries()) {
      report(controller, outcomesOf(node));
      clock.advance(stepMs / controllers.length);
      for (const each of controllers) await each.flush();
    }
    rates.push(controllers[0].state.rate);
  }
  return rates;
}

/** Ten controllers, whose steps are spread over `intervalMs`. */
function tenOn({ clock, quota }, intervalMs, create, options) {
  return Array.from({ length: 10 }, () => {
    clock.advance(intervalMs / 10);
    return steer(create, quota, options);
  });
}

test('an override keeps the burst and `per` in force, and outlasts the controller', async () => {
  const { clock, quota } = await inMemory();
  await quota.override({ rate: 500, per: '1m', burst: 7 });
  const controller = steer(createErrorController, quota);
  await drive(clock, [controller], 18, 10_000, () => BAD);
  await controller.stop();
  expect(quota.policy).toEqual({ rate: 400, perMs: 60_000, burst: 7, source: 'override' });
  await quota.clearOverride();
  expect(quota.policy.rate).toBe(1000);
});

test('a view is refused', async () => {
  const { quota } = await inMemory();
  expect(() => steer(createErrorController, quota.withLimit(LIMIT))).toThrow(/^target is a withLimit view/);
});

test('it stops once it finds the fleet closed', async () => {
  const { clock, fleet, quota } = await inMemory();
  const controller = steer(createLatencyController, quota, { latency: 10 });
  await fleet.close();
  await drive(clock, [controller], 1, 1000, () => ({ latencyMs: 500 }));
  expect(controller.state).toMatchObject({ rate: 1000, running: false, error: { code: 'TOKENWELL_CLOSED' } });
});

test.each([
  ['as if it were the first', 500, 800, 900],
  ['with no rebound from cuts that were never made', 100, 1000, 1000],
])('after failed overrides, the PID takes a step %s', async (_, latencyMs, least, most) => {
  const { clock, quota } = await inMemory();
  const controller = steer(createLatencyController, quota, { latency: 100 });
  quota.override = () => Promise.reject(new Error('out'));
  await drive(clock, [controller], 300, 1000, () => ({ latencyMs: 500 }));
  expect(controller.state).toMatchObject({ rate: 1000, error: { message: 'out' } });
  delete quota.override;
  const [rate] = await drive(clock, [controller], 1, 1000, () => ({ latencyMs }));
  expect(rate).toBeGreaterThanOrEqual(least);
  expect(rate).toBeLessThanOrEqual(most);
});

test('ten error rules cut and recover at the pace of one', async () => {
  const node = await inMemory();
  const controllers = tenOn(node, 10_000, createErrorController);
  const cuts = await drive(node.clock, controllers, 56, 10_000, () => BAD);
  expect([...new Set(cuts)]).toEqual([1000, 800, 640, 512]);
  const raises = new Set(await drive(node.clock, controllers, 60, 10_000, () => ({})));
  expect(raises.size).toBeGreaterThan(15);
  expect(raises.size).toBeLessThanOrEqual(31);
});

test('once one node of ten cuts for errors, the others do not raise against it', async () => {
  const node = await inMemory();
  const controllers = tenOn(node, 10_000, createErrorController);
  const rates = await drive(node.clock, controllers, 100, 10_000, (index) => (index === 3 ? BAD : {}));
  const falling = rates.slice(20);
  expect(falling).toEqual(falling.toSorted((a, b) => b - a));
  expect(new Set(falling).size).toBe(5);
});

test('ten PIDs move at the pace of one, and another leads when the leader stops', async () => {
  const slow = () => ({ latencyMs: 150 });
  const [one, ten] = [await inMemory(), await inMemory()];
  const alone = await drive(one.clock, [steer(createLatencyController, one.quota, { latency: 100 })], 12, 1000, slow);
  const controllers = tenOn(ten, 1000, createLatencyController, { latency: 100 });
  const together = await drive(ten.clock, controllers, 12, 1000, slow);
  expect(together.at(-1)).toBeCloseTo(alone.at(-1), -1);
  for (const controller of controllers.slice(0, -1)) await controller.stop();
  expect((await drive(ten.clock, controllers, 6, 1000, slow)).at(-1)).toBeLessThan(together.at(-1));
});

test('the PID of the one node that sees a slow backend prevails', async () => {
  const node = await inMemory();
  const controllers = tenOn(node, 1000, createLatencyController, { latency: 100 });
  const rates = await drive(node.clock, controllers, 200, 1000, (index) => ({ latencyMs: index === 3 ? 300 : 20 }));
  expect(Math.max(...rates.slice(100))).toBeLessThan(110);
});

test('on Redis, the cuts of ten nodes do not compound', async () => {
  const redis = await forTest(startRedis());
  const quotas = await quotasOn(10, { redis: redis.url }, LIMIT);
  const startMs = performance.now();
  const controllers = quotas.map((quota) => steer(createErrorController, quota, { after: '1.5s' }));
  await until(() => {
    for (const controller of controllers) report(controller, BAD);
    return quotas.every(({ policy }) => policy.rate <= 640);
  });
  await Promise.all(controllers.map((controller) => controller.stop()));
  const mostCuts = Math.floor((performance.now() - startMs) / 1500);
  for (const { policy } of quotas) expect(policy.rate).toBeGreaterThan(999 * 0.8 ** mostCuts);
});

test('a cut that falls due while Redis is out is made once, when it is back', async () => {
  const redis = await forTest(startRedis());
  const [quota] = await quotasOn(1, { redis: redis.url }, LIMIT);
  await redis.kill();
  const controller = steer(createErrorController, quota, { after: '500ms' });
  const reportUntil = (check) => until(() => report(controller, BAD) ?? check(controller.state));
  await reportUntil(({ error }) => error);
  expect(controller.state).toMatchObject({ rate: 1000, running: true, error: { code: 'TOKENWELL_UNCONFIRMED' } });
  await redis.start();
  await reportUntil(({ rate }) => rate < 1000);
  await controller.stop();
  expect(quota.policy.rate).toBe(800);
});
