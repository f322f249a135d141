// Times decisions against a real Redis. Callers yield to the event loop, as those of a server do.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { setImmediate as turn } from 'node:timers/promises';
import { parentPort, Worker, workerData } from 'node:worker_threads';
import { startRedis } from '../../test/support/servers.js';
import { drawId, freshKey } from '../keys.js';
import { percentiles } from '../measure.js';
import { CONTENDERS, ours } from './contenders.js';
import { seededRandom } from './traffic.js';

/** A caller that never has to wait yields after this many calls. */
const CALLS_PER_TURN = 1000;
const MOST_SAMPLES = 1_000_000;
const WARM_UP_MS = 2000;
const MEASURE_MS = 1500;
const SPIKE_MS = 500;
const READY = Promise.resolve();

const idle = new Int32Array(new SharedArrayBuffer(4));

function spin(loads) {
  for (let i = 0; i < loads; i++) Atomics.load(idle, 0);
}

/** For idling with none of the garbage that reading the clock makes. It errs low, so that a spin ends early. */
function loadsPerMs() {
  const timesMs = Array.from({ length: 200 }, () => {
    const startMs = performance.now();
    spin(10_000);
    return performance.now() - startMs;
  });
  return (0.7 * 10_000) / timesMs.sort((a, b) => a - b)[100];
}

class Run {
  calls = 0;
  admitted = 0;
  samples = new Float64Array(MOST_SAMPLES);
  /** From when each call was due. */
  lags = new Float64Array(MOST_SAMPLES);
  sampled = 0;
  random = seededRandom(7);

  constructor(contender, job) {
    // Each is a string of its own, as a server's parser would make it.
    const idOf = (index) => (job.isZipf ? drawId(job, this.random) : index % (job.keys ?? 1));
    this.keys = Array.from({ length: job.isZipf ? 200_000 : (job.keys ?? CALLS_PER_TURN) }, (_, index) =>
      freshKey(idOf(index)),
    );
    this.spins = job.nodes === undefined;
    this.loadsPerMs = loadsPerMs();
    this.next = 0;
    this.contender = contender;
  }

  nextKey() {
    if (this.next === this.keys.length) this.next = 0;
    return this.keys[this.next++];
  }

  sample(startMs, dueMs = startMs) {
    if (this.sampled === MOST_SAMPLES) return;
    const nowMs = performance.now();
    this.lags[this.sampled] = (nowMs - dueMs) * 1e6;
    this.samples[this.sampled++] = (nowMs - startMs) * 1e6;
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

  /**
   * Calls fall due at random, as a Poisson process, and are made whether or not earlier ones are answered. It makes as
   * little garbage as it can, since each collection delays the calls that fall due in it.
   */
  async openLoop(perSecond, ms) {
    const { contender } = this;
    const startMs = performance.now();
    let [made, answered, dueMs] = [0, 0, startMs];
    await new Promise((resolve, reject) => {
      const call = () => {
        // The loop turns once for each call, as a server's does, and not while it is idle.
        let sentMs = performance.now();
        for (; this.spins && sentMs < dueMs; sentMs = performance.now())
          spin(((dueMs - sentMs) * this.loadsPerMs + 10) | 0);
        if (sentMs < dueMs) return void setImmediate(call);
        const wasDueMs = dueMs;
        contender.call(this.nextKey()).then((result) => {
          answered++;
          this.sample(sentMs, wasDueMs);
          if (contender.judge(result)) this.admitted++;
        }, reject);
        dueMs -= (Math.log(1 - this.random()) * 1000) / perSecond;
        const isBehind = ++made % CALLS_PER_TURN !== 0 && dueMs <= sentMs;
        if (dueMs >= startMs + ms) resolve();
        // As between two requests, a caller whose answer is ready runs before the next call is made.
        else if (isBehind) READY.then(call);
        else setImmediate(call);
      };
      call();
    });
    while (answered < made) await turn();
    this.calls += made;
  }

  latency() {
    if (this.sampled === 0) return {};
    const { p50, p99, p999 } = percentiles(this.lags.subarray(0, this.sampled));
    return { ...percentiles(this.samples.subarray(0, this.sampled)), lagP50: p50, lagP99: p99, lagP999: p999 };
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
  const [, contenderName, inFlight = 1] = /^(.*?)(?:, in a worker)?(?:, (\d+) in flight)?$/.exec(name);
  const run = new Run(await CONTENDERS[contenderName](server.url, job.limit), job);
  const go = (ms, timed) => (job.offered ? run.openLoop(job.offered, ms) : run.closedLoop(Number(inFlight), ms, timed));
  const startMs = performance.now();
  await go(job.warmUpMs ?? WARM_UP_MS, false);
  run.sampled = 0;
  const warm = { calls: run.calls, admitted: run.admitted };
  const meanNs = await (job.spike
    ? run.openLoop(job.spike * job.offered, SPIKE_MS)
    : go(job.measureMs ?? MEASURE_MS, false));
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

/** The reconciler stays on the main thread. */
async function measureInWorker({ url }, job, name) {
  const { handle } = await ours(url, job.limit);
  const [result] = await once(new Worker(new URL(import.meta.url), { workerData: { handle, job, name } }), 'message');
  return result;
}

if (workerData?.handle) parentPort.postMessage(await measureCallers({}, workerData.job, workerData.name));

export async function measureFleet(job, name) {
  const server = await startRedis();
  try {
    if (name.includes('in a worker')) return await measureInWorker(server, job, name);
    return await (job.nodes ? measureCalls : measureCallers)(server, job, name);
  } finally {
    await server.stop();
  }
}
