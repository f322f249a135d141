// Times decisions against a real Redis. Callers yield to the event loop, as those of a server do.

import assert from 'node:assert/strict';
import { setImmediate as turn } from 'node:timers/promises';
import { startRedis } from '../../test/support/servers.js';
import { freshKey } from '../keys.js';
import { percentiles } from '../measure.js';
import { CONTENDERS } from './contenders.js';

/** A caller that never has to wait yields after this many calls. */
const CALLS_PER_TURN = 1000;
const MOST_SAMPLES = 400_000;
const WARM_UP_MS = 2000;
const MEASURE_MS = 1500;

class Run {
  calls = 0;
  admitted = 0;
  samples = new Float64Array(MOST_SAMPLES);
  sampled = 0;

  constructor(contender, job) {
    // Each is a string of its own, as a server's parser would make it.
    this.keys = Array.from({ length: job.keys ?? CALLS_PER_TURN }, (_, id) => freshKey(job.keys ? id : 0));
    this.next = 0;
    this.contender = contender;
  }

  nextKey() {
    if (this.next === this.keys.length) this.next = 0;
    return this.keys[this.next++];
  }

  sample(startMs) {
    if (this.sampled < MOST_SAMPLES) this.samples[this.sampled++] = (performance.now() - startMs) * 1e6;
  }

  syncTurn() {
    const { contender } = this;
    let admitted = 0;
    for (let i = 0; i < CALLS_PER_TURN; i++) if (contender.call(this.nextKey())) admitted++;
    this.calls += CALLS_PER_TURN;
    this.admitted += admitted;
  }

  /** Each caller makes its next call when the last is answered. Returns the mean ns a call. */
  async closedLoop(inFlight, ms, timed) {
    const { contender } = this;
    const [startMs, callsBefore] = [performance.now(), this.calls];
    let isOver = false;
    const timer = setTimeout(() => {
      isOver = true;
    }, ms);
    const caller = async () => {
      for (let made = 1; !isOver; made++) {
        const sentMs = timed ? performance.now() : 0;
        if (contender.judge(await contender.call(this.nextKey()))) this.admitted++;
        if (timed) this.sample(sentMs);
        this.calls++;
        if (made % CALLS_PER_TURN === 0) await turn();
      }
    };
    if (contender.judge) await Promise.all(Array.from({ length: inFlight }, caller));
    else for (; !isOver; await turn()) this.syncTurn();
    clearTimeout(timer);
    return ((performance.now() - startMs) * 1e6) / (this.calls - callsBefore);
  }

  /** Calls start on schedule, each turn of the loop, whether or not earlier ones are answered. */
  async openLoop(perSecond, ms) {
    const { contender } = this;
    const startMs = performance.now();
    let [made, answered] = [0, 0];
    const call = async () => {
      const sentMs = performance.now();
      if (contender.judge(await contender.call(this.nextKey()))) this.admitted++;
      this.sample(sentMs);
      answered++;
    };
    for (let nowMs = startMs; nowMs < startMs + ms; nowMs = performance.now()) {
      for (; made < ((nowMs - startMs) * perSecond) / 1000; made++) {
        call();
        // As between two requests, a caller whose answer is ready runs before the next call is made.
        await undefined;
      }
      await turn();
    }
    while (answered < made) await turn();
    this.calls += made;
  }

  latency() {
    return this.sampled === 0 ? {} : percentiles(this.samples.subarray(0, this.sampled));
  }
}

function verify({ calls, admitted, contender }, { limit, overloaded }, elapsedMs, measured) {
  if (!overloaded) {
    // `allowLocal` says false until its first stock has come.
    if (contender.judge) assert.equal(admitted, calls, 'calls admitted');
    else assert.ok(measured.admitted >= 0.99 * measured.calls, `${measured.admitted} of ${measured.calls} admitted`);
    return;
  }
  const periods = elapsedMs / limit.perMs;
  const most = contender.isWindow ? limit.burst * Math.ceil(periods) : limit.burst + limit.rate * periods;
  assert.ok(admitted <= most && admitted >= 0.9 * limit.rate * periods, `${admitted} admitted, of ${most} at most`);
  assert.ok(calls > 1.5 * admitted, 'the limit is overloaded');
}

async function measureCallers(server, job, name) {
  const [, contenderName, inFlight = 1] = /^(.*?)(?:, (\d+) in flight)?$/.exec(name);
  const run = new Run(await CONTENDERS[contenderName](server.url, job.limit), job);
  const go = (ms, timed) => (job.offered ? run.openLoop(job.offered, ms) : run.closedLoop(Number(inFlight), ms, timed));
  const startMs = performance.now();
  await go(WARM_UP_MS, false);
  run.sampled = 0;
  const warm = { calls: run.calls, admitted: run.admitted };
  const meanNs = await go(MEASURE_MS, false);
  const measured = { calls: run.calls - warm.calls, admitted: run.admitted - warm.admitted };
  if (!job.offered && run.contender.judge) await go(MEASURE_MS / 3, true);
  verify(run, job, performance.now() - startMs, measured);
  return { meanNs, ...run.latency() };
}

/** Scripts that Redis runs for each 1,000 decisions, from a cold start, heartbeats included. */
async function measureCalls(server, job, name) {
  const runs = [];
  while (runs.length < job.nodes) runs.push(new Run(await CONTENDERS[name](server.url, job.limit), job));
  const [startMs, before] = [performance.now(), await server.scriptCalls()];
  await Promise.all(runs.map((run) => run.openLoop(job.offered / job.nodes, 2 * MEASURE_MS)));
  const total = (field) => runs.reduce((sum, run) => sum + run[field], 0);
  const all = { calls: total('calls'), admitted: total('admitted'), contender: runs[0].contender };
  verify(all, job, performance.now() - startMs);
  return { amount: (1000 * ((await server.scriptCalls()) - before)) / all.calls };
}

export async function measureFleet(job, name) {
  const server = await startRedis();
  try {
    return await (job.nodes ? measureCalls : measureCallers)(server, job, name);
  } finally {
    await server.stop();
  }
}
