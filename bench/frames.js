import assert from 'node:assert/strict';
import { limiterFor } from './contenders.js';
import { freshKey } from './keys.js';

/** The worst case for a new frame: every key was last written two frames ago. Each rate here needs a new frame. */
export function measureNewFrameMs(job, keysAreLive) {
  const limiter = limiterFor(job.limit);
  for (let id = 0; id < job.keys; id++) assert.ok(limiter.allow(freshKey(id), 1000));
  for (let id = 0; id < job.keys && !keysAreLive; id++) limiter.reset(freshKey(id));
  limiter.update({ rate: 1 / 64 });
  const start = performance.now();
  limiter.update({ rate: 1 / 4096 });
  const amount = performance.now() - start;
  assert.equal(limiter.allow(freshKey(0), 1000), !keysAreLive);
  return { amount };
}
