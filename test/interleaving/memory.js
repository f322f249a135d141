// Shared memory under the test's control. The library runs against the globals made here, so every atomic and every
// plain read of a shared buffer passes through `access`.

const VIEW = Symbol('view');
const WRITES = new Set(['store', 'add', 'compareExchange']);

function perform(operation, view, index, values) {
  if (operation === 'put') return Reflect.set(view, index, values[0]);
  return operation === 'plain' ? view[index] : Atomics[operation](view, index, ...values);
}

const merge = (a, b) => a.map((count, thread) => Math.max(count, b[thread]));

export class Memory {
  /** Every write since the set-up, so that a search can undo them. */
  writes = [];
  /** The thread that is running, if any. */
  thread;
  /** Whether a plain read gives the oldest value that JavaScript's memory model allows, or the newest. */
  stale = false;
  buffers = new Map();
  systemTime = new BigInt64Array(new SharedArrayBuffer(8));

  globals() {
    const atomic = (name) => [name, (view, index, ...values) => this.access(name, view[VIEW] ?? view, index, values)];
    return {
      Atomics: Object.fromEntries(['load', ...WRITES].map(atomic).concat([['notify', () => 0]])),
      workerThreads: this.workerThreads(),
      Int32Array: this.watched(Int32Array),
      BigInt64Array: this.watched(BigInt64Array),
      Float64Array: this.watched(Float64Array),
      process: { hrtime: { bigint: () => this.access('load', this.systemTime, 0, []) } },
    };
  }

  /** Each thread has a lane of its own. */
  workerThreads() {
    return Object.defineProperty({}, 'threadId', { get: () => this.threadId ?? (this.thread?.id ?? -1) + 1 });
  }

  passSystemTime(ms) {
    this.access('add', this.systemTime, 0, [BigInt(ms * 1e6)]);
  }

  watched(Type) {
    const handler = {
      get: (view, name) => {
        if (name === VIEW) return view;
        return Number.isNaN(+name) ? view[name] : this.access('plain', view, +name, []);
      },
      // The only plain writes of 64-bit integers are counts, which no decision reads.
      set: (view, name, value) =>
        Type !== BigInt64Array ? [this.access('put', view, +name, [value])] : Reflect.set(view, name, value),
    };
    return new Proxy(Type, {
      construct: (_, args) =>
        args[0] instanceof SharedArrayBuffer ? new Proxy(new Type(...args), handler) : new Type(...args),
    });
  }

  access(operation, view, index, values) {
    const { thread } = this;
    if (thread === undefined) return perform(operation, view, index, values);
    if (thread.isReplaying()) return thread.replay();
    if (!this.buffers.has(view.buffer)) this.buffers.set(view.buffer, this.buffers.size);
    const offset = view.byteOffset + index * view.BYTES_PER_ELEMENT;
    const cell = this.buffers.get(view.buffer) * 2 ** 24 + (offset >> 3);
    thread.reach(cell);
    if (operation === 'plain') return thread.record(this.stale ? this.readStale(view, index, cell) : view[index]);

    // An atomic that reads a write synchronises with it. `known` counts each thread's writes that came before.
    const last = this.writes.findLast((write) => write.cell === cell);
    if (last !== undefined && operation !== 'store' && operation !== 'put')
      thread.known = merge(thread.known, last.known);
    if (operation === 'load') return thread.record(view[index]);

    const word = new BigInt64Array(view.buffer, offset & ~7, 1);
    const before = word[0];
    const result = perform(operation, view, index, values);
    if (operation !== 'compareExchange' || result === values[0]) {
      thread.known = thread.known.with(thread.id, thread.known[thread.id] + 1);
      this.writes.push({ cell, word, before, after: word[0], thread: thread.id, known: thread.known });
    }
    return thread.record(result);
  }

  /** The value of the last write that happens before this read. */
  readStale(view, index, cell) {
    let oldest;
    for (const write of this.writes) {
      if (write.cell !== cell) continue;
      if (write.known[write.thread] <= this.thread.known[write.thread]) oldest = undefined;
      else oldest ??= write;
    }
    if (oldest === undefined) return view[index];
    const newest = oldest.word[0];
    oldest.word[0] = oldest.before;
    const value = view[index];
    oldest.word[0] = newest;
    return value;
  }

  undoTo(length) {
    while (this.writes.length > length) {
      const { word, before } = this.writes.pop();
      word[0] = before;
    }
  }

  /** Equal for two states only if no thread can tell them apart. */
  fingerprint(withOrder) {
    const cells = new Map();
    for (const { cell, after, known } of this.writes) {
      cells.set(cell, withOrder ? `${cells.get(cell) ?? ''}${after}@${known};` : after);
    }
    return [...cells].sort((a, b) => a[0] - b[0]).join();
  }
}
