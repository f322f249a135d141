import { Seed } from '../../native-layout/control.js';
import { modelOf } from '../support/algorithms.js';
import { isLinearizable } from './history.js';
import { Memory } from './memory.js';
import { NEVER, Thread, Violation } from './thread.js';

const show = (value) => JSON.stringify(value, (_, part) => (typeof part === 'bigint' ? `${part}` : part));

/** One limiter whose table has three levels of eight slots, and the threads of one scenario. */
export class World {
  memory = new Memory();
  /** Words that some schedule writes. Switching threads at any other access changes nothing. */
  contended = new Set();
  verdicts = new Set();
  endings = new Map();

  constructor(load, scenario, stale) {
    const { limit, fillers = 0, before = [], threads, evicts = false } = scenario;
    this.scenario = scenario;
    this.library = load(this.memory.globals());
    this.memory.stale = stale;
    this.clock = this.library.manualClock();
    const whenFull = evicts ? 'evict' : 'refuse';
    this.handle = this.library.createLimiter({ ...limit, maxKeys: 1, whenFull, clock: this.clock }).handle;
    // A fixed seed gives each key the same home slot in every run.
    new Uint8Array(this.handle.control, Seed.OFFSET, Seed.BYTES).fill(1);

    // Lanes are handed out now, so that no two states differ only in who got which.
    for (const threadId of [0, 1, 2, 3, 4, undefined]) {
      this.memory.threadId = threadId;
      this.attach();
    }

    const limiter = this.attach();
    this.model = modelOf(limit);
    for (let i = 0; i < fillers; i++) limiter.charge(`filler${i}`, 1e6);
    for (const call of before) {
      this.perform(limiter, call);
      this.model[call[0]](...call.slice(1));
    }
    this.threads = threads.map((script, id) => new Thread(this, id, script));
  }

  attach() {
    const limiter = this.library.attachLimiter(this.handle);
    const { algorithm, ...plan } = this.scenario.limit;
    return this.scenario.onPlan ? limiter.withLimit(plan) : limiter;
  }

  perform(limiter, [verb, ...args]) {
    if (verb === 'advance') return this.clock.advance(...args);
    if (verb === 'pause') return this.memory.passSystemTime(...args);
    return limiter[verb](...args);
  }

  calls() {
    return this.threads.flatMap((thread) => thread.calls);
  }

  /** Runs a thread, calls `then`, and puts everything back. Returns whether the thread finished. */
  attempt(thread, stops, then) {
    const restore = thread.mark();
    const { length } = this.memory.writes;
    thread.run(stops);
    const { done } = thread;
    then(done);
    for (const { cell } of this.memory.writes.slice(length)) this.contended.add(cell);
    this.memory.undoTo(length);
    restore();
    return done;
  }

  /** Judges the history so far, with every unfinished thread stopped for good. A last thread reads what is left. */
  check() {
    const state = this.memory.fingerprint(false);
    if (!this.endings.has(state)) {
      const reader = new Thread(
        this,
        3,
        this.scenario.keys.map((key) => ['peek', key, 0]),
      );
      this.attempt(reader, NEVER, () => this.endings.set(state, reader.calls));
    }
    const calls = this.calls();
    const after = calls.flatMap(({ id, ended }) => (ended ? [id] : []));
    const overlap = (a, b) => a !== b && b.call[0] === 'take' && !a.after.includes(b.id) && !b.after.includes(a.id);
    const marked = calls.map((call) => ({ ...call, overlaps: calls.some((other) => overlap(call, other)) }));
    const history = [...marked, ...this.endings.get(state).map((call) => ({ ...call, after }))];
    const text = show(history);
    if (this.verdicts.has(text)) return;
    if (!isLinearizable(this.model, history, this.scenario)) throw new Violation(`no order explains ${text}`);
    this.verdicts.add(text);
  }

  fingerprint() {
    const { memory, threads } = this;
    const locals = threads.map(({ seen, calls, known, done }) => [
      done ? '' : seen.join(),
      calls,
      memory.stale && known,
    ]);
    return memory.fingerprint(memory.stale) + show(locals);
  }
}
