// A fleet in simulated time: the real quotas, reconcilers and memory buckets, with only the loop and the wire made up.

import { setImmediate } from 'node:timers/promises';
import { manualClock } from 'tokenwell';
import { ClockReader } from '../../dist/src/clock/reader.js';
import { openDesk } from '../../dist/src/fleet/desk.js';
import { Fleet } from '../../dist/src/fleet/fleet.js';
import { Holder } from '../../dist/src/fleet/global/memory.js';
import { allocateNode } from '../../dist/src/fleet/handle.js';
import { parseConnect } from '../../dist/src/fleet/options.js';
import { Reconciler } from '../../dist/src/fleet/reconciler/reconciler.js';
import { seededRandom } from './traffic.js';

export const STEP_MS = 0.05;
const TIMER = { ref() {}, unref() {} };

export class World {
  step = 0;
  /** Orders that have reached the global bucket. */
  calls = 0;
  clock = manualClock();
  holder = new Holder(new ClockReader(this.clock));
  agenda = new Map();
  fleets = [];

  constructor({ seed, tripMs }) {
    this.random = seededRandom(seed);
    this.tripMs = tripMs;
  }

  nowMs() {
    return this.step * STEP_MS;
  }

  after(ms, run) {
    const step = this.step + Math.max(1, Math.round(ms / STEP_MS));
    if (!this.agenda.has(step)) this.agenda.set(step, []);
    this.agenda.get(step).push(run);
    return TIMER;
  }

  soon(run) {
    this.after(0, run);
  }

  /** Each way takes half the round trip, give or take a fifth. */
  trip(work) {
    const legMs = () => (this.tripMs / 2) * (0.8 + 0.4 * this.random());
    return new Promise((resolve) =>
      this.after(legMs(), () => {
        const result = work();
        this.after(legMs(), () => resolve(result));
      }),
    );
  }

  async advance(ms) {
    for (const end = this.step + Math.round(ms / STEP_MS); this.step < end; ) {
      this.clock.advance(STEP_MS);
      const due = this.agenda.get(++this.step);
      if (due === undefined) continue;
      this.agenda.delete(this.step);
      for (const run of due) run();
      await setImmediate();
    }
  }

  async finish(promise) {
    let isDone = false;
    const watched = promise.finally(() => {
      isDone = true;
    });
    await setImmediate();
    while (!isDone) await this.advance(1);
    return watched;
  }

  /** A loop that turns only once in this long. */
  stalledLoop(turnMs) {
    const after = (ms, run) =>
      this.after(Math.ceil((this.nowMs() + ms + STEP_MS) / turnMs) * turnMs - this.nowMs(), run);
    return { nowMs: () => this.nowMs(), random: this.random, after, soon: (run) => this.soon(run) };
  }

  /** Starts this many nodes, and returns the quota of each. With `turnMs`, each answer waits out a turn that long. */
  async start(nodes, options, turnMs) {
    const loop = turnMs ? this.stalledLoop(turnMs) : this;
    const trip = async (work) => {
      const result = await this.trip(work);
      if (turnMs) await new Promise((resolve) => this.after(turnMs, resolve));
      return result;
    };
    const join = () => {
      const node = allocateNode({ ...this.clock });
      const buckets = {
        started: true,
        beat: (beat) => trip(() => this.holder.beat(node.id, beat)),
        exchange: (orders) => {
          this.calls += orders.length;
          return trip(() => this.holder.exchange(orders));
        },
      };
      return Fleet.start(node, async (notify) => {
        const reconciler = new Reconciler(node, parseConnect({ memory: true }), buckets, loop, notify);
        openDesk(node, reconciler, loop);
        await reconciler.start();
        return reconciler;
      });
    };
    const fleets = await this.finish(Promise.all(Array.from({ length: nodes }, join)));
    this.fleets.push(...fleets);
    return fleets.map((fleet) => fleet.quota(options));
  }

  close() {
    return this.finish(Promise.all(this.fleets.map((fleet) => fleet.close())));
  }
}
