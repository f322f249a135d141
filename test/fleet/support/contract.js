// What every holder of global buckets must do. Plain assertions, so that a node:cluster worker can run them too.
// `declare(options)` gives the quota on a new node of the case's own fleet.

import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { attachQuota } from 'tokenwell/fleet';
import { until } from '../../support/servers.js';
import { HOT, inTurn, passed, rush, slow, stockUp } from './calls.js';

const DAY_MS = 86_400_000;
const NEVER = Number.POSITIVE_INFINITY;

function includes(actual, expected) {
  assert.deepEqual(actual, { ...actual, ...expected });
}

function between(value, least, most) {
  assert.ok(value >= least && value <= most, `${value} is not from ${least} to ${most}`);
}

const withinASecond = (check) => until(check, 1000);
const several = (count, make) => Promise.all(Array.from({ length: count }, make));

export const ONE_NODE = {
  async 'a decision has exact numbers'(declare) {
    const quota = await declare(slow(3));
    const first = { allowed: true, name: 'api', reason: 'ok', limit: 3, remaining: 1, retryAfterMs: 0 };
    assert.deepEqual(await quota.take('k', 2), { ...first, resetMs: 2 * DAY_MS, degraded: false });
    // The second of these is answered from the cache.
    for (const refusal of await inTurn(quota, 2, 'k', 2)) {
      includes(refusal, { allowed: false, reason: 'limit', remaining: 1, degraded: false });
      between(refusal.retryAfterMs, DAY_MS - 5000, DAY_MS);
      assert.equal(refusal.resetMs, refusal.retryAfterMs + DAY_MS);
    }
    includes(await quota.take('k'), { allowed: true, remaining: 0 });
    assert.deepEqual(quota.stats(), { allowed: 2, denied: 2, delayed: 0, waited: 3, degraded: 0, noRoom: 0 });
  },

  async 'calls made together are decided in order, each whole or not at all'(declare) {
    const quota = await declare(slow(10));
    const decisions = await Promise.all([4, 7, 5, 2, 1, 0, 11].map((cost) => quota.take('k', cost)));
    const seen = decisions.map(({ reason, remaining }) => `${reason} ${remaining}`);
    assert.deepEqual(seen, ['ok 6', 'limit 6', 'ok 1', 'limit 1', 'ok 0', 'ok 0', 'cost 0']);
    assert.equal(decisions.at(-1).retryAfterMs, NEVER);
  },

  async 'takes and changes that are not awaited keep their order'(declare) {
    const quota = await declare(slow(1));
    const [first, , second, third] = await Promise.all([
      quota.take('k'),
      quota.refund('k', 1),
      quota.take('k'),
      quota.take('k'),
    ]);
    assert.deepEqual([first.allowed, second.allowed, third.allowed], [true, true, false]);
  },

  async 'a rush on a cold key admits the burst'(declare) {
    assert.equal(passed(await rush(await declare(slow(1000)), 5000, 'k')), 1000);
  },

  async 'every key has a bucket of its own'(declare) {
    const quota = await declare(slow(1));
    const long = 'x'.repeat(4095);
    const keys = [
      undefined,
      '',
      ':',
      'a',
      'A',
      '{}',
      '}x{',
      '{a}',
      '%007ba%007d',
      'a b',
      'a\r\nb',
      '\ud800',
      '\ud801',
      '\ufffd',
      'é',
      'e\u0301',
      '__proto__',
      'undefined',
      `${long}1`,
      `${long}2`,
    ];
    for (const expected of [keys.length, 0])
      assert.equal(passed(await Promise.all(keys.map((key) => quota.take(key)))), expected);
  },

  async 'a refused caller who waits as told is admitted'(declare) {
    const quota = await declare({ rate: 5, burst: 1 });
    const [, refusal] = await rush(quota, 2, 'k');
    between(refusal.retryAfterMs, 190, 200);
    await sleep(refusal.retryAfterMs + 1);
    assert.equal((await quota.take('k')).allowed, true);
  },

  async 'a rate of 0 never refills, and a burst of 0 refuses everything'(declare) {
    const quota = await declare({ rate: 0, burst: 2 });
    includes((await inTurn(quota, 4, 'k'))[3], { reason: 'limit', retryAfterMs: NEVER, resetMs: NEVER });
    const closed = quota.withLimit({ rate: 0, burst: 0 });
    for (const cost of [0, 1, 0])
      includes(await closed.take('j', cost), { reason: 'cost', retryAfterMs: NEVER, resetMs: 0 });
  },

  async 'large numbers stay whole'(declare) {
    const burst = Number.MAX_SAFE_INTEGER;
    const quota = await declare({ rate: 1, per: '1y', burst });
    includes(await quota.take('k', burst - 2), { allowed: true, remaining: 2 });
    includes(await quota.take('k', 3), { allowed: false, remaining: 2 });
    includes(await quota.take('k', 2), { allowed: true, remaining: 0 });
  },

  async 'peek takes nothing'(declare) {
    const quota = await declare(slow(2));
    await quota.take('k');
    for (let times = 0; times < 3; times++) includes(await quota.peek('k'), { allowed: true, remaining: 1 });
    includes(await quota.peek('k', 2), { allowed: false, reason: 'limit', remaining: 1 });
    includes(quota.stats(), { allowed: 1, denied: 0 });
  },

  async 'refund, charge and reset show at once on their own node'(declare) {
    const quota = await declare(slow(5));
    assert.equal(passed(await inTurn(quota, 7, 'k')), 5);
    await quota.refund('k', 2);
    assert.equal(passed(await inTurn(quota, 7, 'k')), 2);
    await quota.refund('k', 100);
    await quota.charge('k', 7);
    const refusal = await quota.take('k', 0);
    includes(refusal, { reason: 'limit', remaining: 0 });
    between(refusal.retryAfterMs, 2 * DAY_MS - 5000, 2 * DAY_MS);
    await quota.reset('k');
    assert.equal(passed(await inTurn(quota, 7, 'k')), 5);
  },

  async 'a block only lengthens, outlasts a refund and a new limit, and ends'(declare) {
    const quota = await declare(slow(5));
    await quota.block('k', '1h');
    await quota.block('k', '1s');
    await quota.refund('k', 5);
    const refusal = await quota.withLimit(HOT).take('k');
    includes(refusal, { reason: 'blocked', remaining: 0 });
    between(refusal.retryAfterMs, 3_595_000, 3_600_000);
    await quota.reset('k');
    includes(await quota.withLimit(HOT).peek('k'), { allowed: true });
    await quota.block('k', 200);
    includes(await quota.take('k'), { reason: 'blocked' });
    await sleep(201);
    includes(await quota.take('k'), { allowed: true, remaining: 4 });
  },

  async 'a block or a debt ends the stock of its own node'(declare) {
    const quota = await declare(HOT);
    for (const [key, shut] of Object.entries({ a: () => quota.block('a', '1m'), b: () => quota.charge('b', 1e9) })) {
      await stockUp(quota, key);
      await shut();
      assert.equal(quota.allowLocal(key), false);
      assert.equal((await quota.take(key)).allowed, false);
    }
  },

  async 'a hot key is decided from stock'(declare) {
    const quota = await declare(HOT);
    assert.equal(passed(await inTurn(quota, 50_000, 'k')), 50_000);
    between(quota.stats().waited, 1, 500);
  },

  async 'a lone node gets the whole burst of a key that leases'(declare) {
    const quota = await declare({ rate: 1000, burst: 1000 });
    assert.equal(passed(await inTurn(quota, 1000, 'k')), 1000);
    assert.equal(passed((await several(8, () => inTurn(quota, 125, 'j'))).flat()), 1000);
  },

  async 'under overload of a key that leases, a caller who waits as told is admitted'(declare) {
    const quota = await declare({ rate: 1000, burst: 100 });
    for (let round = 0; round < 15; round++) {
      let decision = await quota.take('k');
      while (decision.allowed) decision = await quota.take('k');
      await sleep(decision.retryAfterMs + 1);
      assert.equal((await quota.take('k')).allowed, true);
    }
  },

  async 'allowLocal gets costs that are larger than a lease refills'(declare) {
    const quota = await declare({ rate: 1000, burst: 400, lease: 100 });
    for (let times = 0; times < 3; times++) await until(() => quota.allowLocal('k', 300), 2000);
  },

  async 'allowLocal works under an override that leases'(declare) {
    const quota = await declare(slow(5));
    await quota.override({ ...HOT, per: '1s' });
    await withinASecond(() => quota.allowLocal('k'));
  },

  async 'allowLocal burns nothing under an override that does not lease'(declare) {
    const hot = await declare(HOT);
    await hot.override(slow(5));
    assert.equal(hot.allowLocal('k'), false);
    await sleep(20);
    assert.equal(passed(await inTurn(hot, 9, 'k')), 5);
  },

  async "a key's plan outlasts changes made through the quota, and a past override"(declare) {
    const quota = await declare(HOT);
    await quota.override({ burst: 999_999 });
    await quota.clearOverride();
    const plan = quota.withLimit(slow(100));
    await plan.take('k', 100);
    await quota.block('k', 1);
    await quota.refund('k', 3);
    await sleep(50);
    includes(await plan.peek('k'), { remaining: 3 });
    includes(await quota.peek('k'), { remaining: HOT.burst - 97 });
  },

  async 'a lease of 0 asks for every decision'(declare) {
    const quota = await declare({ ...HOT, lease: 0 });
    assert.equal(passed(await inTurn(quota, 200, 'k')), 200);
    assert.equal(quota.stats().waited, 200);
    assert.throws(() => quota.allowLocal('k'), { code: 'TOKENWELL_CANNOT_LEASE' });
  },

  async 'allowLocal has nothing at first, then stock, which expires'(declare) {
    const quota = await declare({ ...HOT, lease: 100 });
    assert.equal(quota.allowLocal('k', 3), false);
    await withinASecond(() => quota.allowLocal('k', 3));
    await stockUp(quota, 'k');
    await sleep(250);
    assert.equal(quota.allowLocal('k'), false);
  },

  async 'a change of plan keeps what was used'(declare) {
    const quota = await declare(slow(1));
    const free = quota.withLimit({ rate: 5, burst: 5 });
    assert.equal(passed(await inTurn(free, 7, 'k')), 5);
    const paid = attachQuota(quota.withLimit({ rate: 1e6, per: '1s', burst: 100 }).handle);
    includes(await paid.peek('k'), { allowed: true, name: 'api', limit: 100, remaining: 95 });
    includes(await quota.withLimit({ rate: 1, burst: 8 }).take('k'), { allowed: true, limit: 8, remaining: 2 });
    includes(await free.take('k'), { allowed: false, remaining: 0 });
    assert.deepEqual(free.policy, { rate: 5, perMs: DAY_MS, burst: 5, source: 'code' });
    includes(quota.stats(), { allowed: 6, denied: 3 });
  },

  async 'an override keeps what was used, and leaves views alone'(declare) {
    const quota = await declare(slow(2));
    assert.equal(passed(await inTurn(quota, 4, 'k')), 2);
    await quota.override({ burst: 5 });
    assert.deepEqual(quota.policy, { rate: 1, perMs: DAY_MS, burst: 5, source: 'override' });
    assert.equal(passed(await inTurn(quota, 7, 'k')), 3);
    includes(await quota.withLimit(slow(7)).take('k'), { limit: 7, remaining: 1 });
    await quota.clearOverride();
    assert.deepEqual(quota.policy, { rate: 1, perMs: DAY_MS, burst: 2, source: 'code' });
    assert.equal(passed(await inTurn(quota, 4, 'j')), 2);
  },

  async 'a raised rate counts from the override, not from before it'(declare) {
    const quota = await declare(slow(40));
    await quota.take('k', 40);
    await sleep(500);
    const startMs = performance.now();
    await quota.override({ rate: 20, per: '1s' });
    await sleep(201);
    between((await quota.peek('k')).remaining, 4, (performance.now() - startMs) / 50 + 0.01);
  },
};

export const MANY_NODES = {
  async 'a burst of 5 over ten nodes admits 5'(declare) {
    const quotas = await several(10, () => declare({ rate: 5, per: '1h', burst: 5 }));
    assert.equal(passed(await rush(quotas, 200, 'k')), 5);
    assert.equal(passed((await Promise.all(quotas.map((quota) => inTurn(quota, 20, 'j')))).flat()), 5);
  },

  async 'a reset and a refund reach a node that has cached a refusal'(declare) {
    const [here, there] = await several(2, () => declare(slow(1)));
    for (const undo of [() => here.reset('k'), () => here.refund('k', 1)]) {
      assert.equal((await inTurn(there, 3, 'k'))[2].allowed, false);
      await undo();
      await withinASecond(async () => (await there.take('k')).allowed);
    }
  },

  async 'a block reaches a node that has stock, however long its lease'(declare) {
    const [here, there] = await several(2, () => declare({ ...HOT, lease: '1h' }));
    await stockUp(there, 'k');
    await here.block('k', '1h');
    await sleep(1000);
    includes(await there.take('k'), { reason: 'blocked' });
  },

  async 'an override reaches every node, and those that start later'(declare) {
    const [here, there] = await several(2, () => declare(HOT));
    await stockUp(there, 'k');
    await here.override({ rate: 0, burst: 0 });
    await withinASecond(() => there.policy.source === 'override');
    assert.equal(there.allowLocal('k'), false);
    includes(await (await declare(HOT)).take('k'), { allowed: false, limit: 0 });
    await there.clearOverride();
    await withinASecond(async () => (await here.take('k')).allowed);
  },

  async 'nodes that declare different limits share what is used'(declare) {
    const [old, next] = [await declare(slow(5)), await declare({ rate: 2, per: '1d', burst: 8 })];
    assert.equal(passed(await inTurn(old, 3, 'k')), 3);
    assert.equal(passed(await inTurn(next, 1, 'k')), 1);
    assert.equal(passed(await inTurn(old, 9, 'k')), 1);
    assert.equal(passed(await inTurn(next, 9, 'k')), 3);
  },

  async 'quotas with different names share nothing'(declare) {
    const pairs = [
      ['a', 'b:tb:c'],
      ['a:tb:b', 'c'],
      ['a%003atb%003ab', 'c'],
      ['__proto__', 'c'],
      ['fleet', undefined],
    ];
    for (const [name, key] of pairs) assert.equal(passed(await rush(await declare({ ...slow(1), name }), 2, key)), 1);
  },
};

/** Runs one case on nodes from `join`, and closes them. */
export async function runCase(check, join) {
  const fleets = [];
  try {
    await check(async (options) => {
      const fleet = await join();
      fleets.push(fleet);
      return fleet.quota({ name: 'api', redisTimeout: '1s', ...options });
    });
  } finally {
    await Promise.all(fleets.map((fleet) => fleet.close()));
  }
}
