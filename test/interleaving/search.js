import { hash } from 'node:crypto';

/** Checks every schedule that stops a running thread at most `preemptions` times. Returns the number of states. */
export function explore(world, preemptions) {
  let visited;
  const visit = (left, stopped) => {
    const state = hash('md5', stopped?.id + world.fingerprint());
    if (visited.get(state) >= left) return;
    visited.set(state, left);
    world.check();
    for (const thread of world.threads) {
      if (thread.done || thread === stopped) continue;
      world.attempt(thread, Number.POSITIVE_INFINITY, () => visit(left));
      if (left === 0) continue;
      for (let steps = 1; !world.attempt(thread, steps, (done) => done || visit(left - 1, thread)); steps++);
    }
  };
  // A search finds which words are written. Shallow ones find most; the last must have known them all.
  for (let depth = 0; ; depth = Math.min(depth + 1, preemptions)) {
    const known = world.contended.size;
    visited = new Map();
    visit(depth);
    if (depth === preemptions && world.contended.size === known) return visited.size;
  }
}

/** Lets two threads take turns of every length up to `longest` until both are done: the schedules that can livelock. */
export function alternate(world, longest) {
  explore(world, 1);
  const takeTurns = (turn, steps, length) => {
    const waiting = world.threads.filter(({ done }) => !done);
    if (waiting.length === 0) world.check();
    else world.attempt(waiting[turn % waiting.length], steps, () => takeTurns(turn + 1, length, length));
  };
  for (let length = 1; length <= longest; length++) {
    for (let lead = 1; lead <= longest; lead++) takeTurns(0, lead, length);
  }
}
