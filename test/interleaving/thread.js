// A thread that can be stopped before any access to shared memory. Stopping throws it out of the library. To resume,
// it attaches and runs again from its start, fed the values that it saw before, until it is back where it stopped.

const STOP = Symbol('stop');

/** A thread that has made this many accesses is waiting for another, or trading blows with one. */
const MOST_ACCESSES = 4000;

export const NEVER = () => false;

export class Violation extends Error {}

export class Thread {
  seen = [];
  /** One entry for each call begun: what it is, the calls that had ended by then, and its result once it has one. */
  calls = [];
  done = false;

  constructor(world, id, script) {
    Object.assign(this, { world, id, script });
    this.known = [0, 0, 0, 0];
  }

  /** Runs until done, or until `stops` says so before an access that another thread could notice or affect. */
  run(stops) {
    const { world } = this;
    Object.assign(this, { stops, position: 0, call: undefined });
    world.memory.thread = this;
    try {
      const limiter = world.attach();
      for (const [index, call] of this.script.entries()) {
        this.call = index;
        const result = world.perform(limiter, call);
        if (!this.calls[index].ended)
          this.calls = this.calls.with(index, { ...this.calls[index], ended: true, result });
      }
      this.done = true;
    } catch (error) {
      if (error !== STOP) throw error;
    } finally {
      world.memory.thread = undefined;
    }
  }

  isReplaying() {
    return this.position < this.seen.length;
  }

  replay() {
    return this.seen[this.position++];
  }

  reach(cell) {
    if (this.seen.length > MOST_ACCESSES) throw new Violation(`thread ${this.id} makes no progress`);
    if (this.call === undefined) return;
    if (this.world.contended.has(cell) && this.stops()) throw STOP;
    if (this.call === this.calls.length) {
      const after = this.world.calls().flatMap(({ id, ended }) => (ended ? [id] : []));
      this.calls = [
        ...this.calls,
        { id: `${this.id}.${this.call}`, call: this.script[this.call], after, ended: false },
      ];
    }
  }

  record(value) {
    this.seen.push(value);
    this.position++;
    return value;
  }

  /** Returns the function that puts the thread back as it is now. */
  mark() {
    const { calls, done, known } = this;
    const { length } = this.seen;
    return () => {
      Object.assign(this, { calls, done, known });
      this.seen.length = length;
    };
  }
}
