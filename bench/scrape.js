import assert from 'node:assert/strict';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Registry } from 'prom-client';
import { createLimiter } from 'tokenwell';
import { connect } from 'tokenwell/fleet';
import { registerMetrics } from 'tokenwell/metrics';

const SCRAPES = 10;
/** Of each quota. Its table of leases has room for no more. */
const MOST_STOCKED_KEYS = 16_384;

/** The longest time between two turns of the event loop during one scrape, and the time until its text was ready. */
async function timeScrape(registry) {
  await nextTurn();
  const startMs = performance.now();
  let text;
  let heldMs = 0;
  let turnMs = startMs;
  const scrape = registry.metrics().then((result) => {
    text = result;
  });
  while (text === undefined) {
    await Promise.race([nextTurn(), scrape]);
    heldMs = Math.max(heldMs, performance.now() - turnMs);
    turnMs = performance.now();
  }
  return { text, heldMs, totalMs: turnMs - startMs };
}

function sumOf(text, name) {
  const lines = text.split('\n').filter((line) => line.startsWith(`${name}{`));
  return lines.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

/**
 * The longest that any of ten scrapes holds the event loop, the first included, in ms. The live keys are spread over the
 * limiters, and each quota has stock for as many as it can hold.
 */
export async function measureScrape({ keys, limiters = 1, quotas = 0, limit = { rate: 1, per: '1d', burst: 10 } }) {
  const local = Array.from({ length: limiters }, (_, i) => createLimiter({ name: `limiter ${i}`, ...limit }));
  for (let i = 0; i < keys; i++) assert.ok(local[i % limiters].allow(`key ${i}`));
  // On a thread of its own, so that the reconciler's work is not timed.
  const fleet = await connect({ memory: true, thread: true });
  const shared = Array.from({ length: quotas }, (_, i) =>
    fleet.quota({ name: `quota ${i}`, rate: 1000, burst: 1000, lease: '1s', redisTimeout: '10s' }),
  );
  const registry = new Registry();
  registerMetrics(registry, [...local, ...shared]);
  for (const quota of shared) {
    for (let i = 0; i < Math.min(keys, MOST_STOCKED_KEYS) / quotas; i++) quota.allowLocal(`key ${i}`);
    await quota.take();
  }
  // The garbage of the set-up is no part of a scrape.
  globalThis.gc?.();

  const scrapes = [];
  while (scrapes.length < SCRAPES) scrapes.push(await timeScrape(registry));
  await fleet.close();
  const [first] = scrapes;
  assert.ok(Math.abs(sumOf(first.text, 'tokenwell_keys_in_use') - keys) <= keys / 5);
  assert.equal(sumOf(first.text, 'tokenwell_stock_tokens') > 0, quotas > 0);
  return {
    amount: Math.max(...scrapes.map(({ heldMs }) => heldMs)),
    firstMs: first.heldMs,
    lastMs: scrapes.at(-1).heldMs,
    totalMs: scrapes.at(-1).totalMs,
  };
}
