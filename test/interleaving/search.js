import { hash } from 'node:crypto';
import { NEVER } from './thread.js';

const afterSteps = (steps) => () => steps-- === 0;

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
      world.attempt(thread, NEVER, () => visit(left));
      if (left === 0) continue;
      for (let steps = 1, finished = false; !finished; steps++) {
        finished = world.attempt(thread, afterSteps(steps), (done) => done || visit(left - 1, thread));
      }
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

/** Lets two threads take turns of a few writes each until both are done: the schedules that can livelock. */
export function alternate(world) {
  const { writes } = world.memory;
  explore(world, 1);
  const takeTurns = (turn, [length, ...later], usual) => {
    const waiting = world.threads.filter(({ done }) => !done);
    const end = writes.length + (length ?? usual);
    if (waiting.length === 0) world.check();
    else
      world.attempt(
        waiting[turn % waiting.length],
        () => writes.length >= end,
        () => takeTurns(turn + 1, later, usual),
      );
  };
  const lengths = [1, 2, 3, 4, 5];
  for (const first of lengths)
    for (const second of lengths) for (const usual of lengths) takeTurns(0, [first, second], usual);
}
