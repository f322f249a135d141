// What the worker threads do. They load the built package, as users' workers do.

import { parentPort, workerData } from 'node:worker_threads';
import { attachLimiter, cachedClock, createLimiter, takeAll } from 'tokenwell';

// Counts the CAS instructions that lost a race, so that a test can prove that there was one.
let lostRaces = 0;
const { compareExchange } = Atomics;
Atomics.compareExchange = (words, index, expected, replacement) => {
  const found = compareExchange(words, index, expected, replacement);
  if (found !== expected && typeof found === 'bigint') lostRaces++;
  return found;
};

/** Holds the thread until all have arrived for this round. It spins, so that they leave together. */
function meet(gate, threads, round) {
  Atomics.add(gate, 0, 1);
  for (let spins = 0; Atomics.load(gate, 0) < threads * (round + 1); spins++) {
    if (spins > 20_000) Atomics.wait(gate, 1, 0, 0.05);
  }
}

const jobs = {
  /** Each round starts together, and tries each of the keys on that round's limiter. */
  race({ handles, keys, tries, gate, threads, id }) {
    const passed = handles.map((handle, round) => {
      const limiter = attachLimiter(handle);
      const counts = keys.map(() => 0);
      meet(gate, threads, round);
      for (let i = 0; i < tries * keys.length; i++) {
        const at = i % keys.length;
        if (id % 2 === 0 ? limiter.allow(keys[at]) : limiter.take(keys[at]).allowed) counts[at]++;
      }
      return counts;
    });
    return { passed, lostRaces };
  },

  /** Calls until terminated. `ledger` has 2 during an update and 1 during another call, then each key's admissions. */
  toil({ handle, keys, ledger, limits }) {
    const limiter = attachLimiter(handle);
    parentPort.postMessage('started');
    for (let i = 0; ; i++) {
      const at = i % keys.length;
      if (i % 16 === 0) {
        Atomics.store(ledger, 0, 2);
        limiter.update(limits[(i / 16) % limits.length]);
      } else {
        Atomics.store(ledger, 0, 1);
        if (i % 16 === 1) limiter.block('blocked', 1000 + i);
        else if (i % 16 < 6) limiter.charge(`passing${i % 64}`, 1);
        else if (i % 16 < 10) limiter.reset(`passing${(i - 4) % 64}`);
        else if (limiter.allow(keys[at])) Atomics.add(ledger, 1 + at, 1);
      }
      Atomics.store(ledger, 0, 0);
    }
  },

  /** Calls for a while, and reports the span in which the bucket was known to be empty at the end. */
  drain({ handle, durationMs }) {
    const limiter = attachLimiter(handle);
    const end = process.hrtime.bigint() + BigInt(durationMs * 1e6);
    for (let passed = 0; ; ) {
      const lastCallNs = process.hrtime.bigint();
      if (limiter.allow('hot')) passed++;
      else if (lastCallNs > end) return { passed, lastCallNs };
    }
  },

  /** Each round starts together, and books or takes as `verb` says. Returns each round's results. */
  raceTo({ handles, verb, tries, gate, threads, id }) {
    const results = handles.map((all, round) => {
      const limiters = all.map(attachLimiter);
      const entries = (id % 2 === 0 ? limiters : limiters.toReversed()).map((limiter) => [limiter, 'k']);
      meet(gate, threads, round);
      const call = verb === 'reserve' ? () => limiters[0].reserve('k').delayMs : () => takeAll(entries).allowed;
      return Array.from({ length: tries }, call);
    });
    return { results, lostRaces };
  },

  /** Waits as each message says, and reports its id when the wait ends, or the error's code. */
  waiter({ handle }) {
    const limiter = attachLimiter(handle);
    parentPort.on('message', async ({ verb, id, cost, timeout }) => {
      try {
        await limiter[verb]('k', cost, { timeout });
        parentPort.postMessage(id);
      } catch ({ code }) {
        parentPort.postMessage(code);
      }
    });
    return 'ready';
  },

  call({ handle, calls }) {
    const limiter = attachLimiter(handle);
    return calls.map(([verb, ...args]) => limiter[verb](...args));
  },

  async createOnCachedClock({ options }) {
    const clock = cachedClock();
    while (Atomics.load(new Int32Array(clock.buffer), 0) === 0) await new Promise((resolve) => setTimeout(resolve, 1));
    return createLimiter({ ...options, clock }).handle;
  },
};

parentPort.postMessage(await jobs[workerData.job](workerData));
