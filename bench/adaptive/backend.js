/**
 * A server with one queue. A request takes about `baseMs`, plus its wait, plus a service time with a mean of
 * 1 / capacity. One that would wait longer than `timeoutMs` fails at once. `draw` gives factors with a mean of 1.
 */
export class Backend {
  /** Requests a second. It may be changed at any time. */
  capacity;
  freeAtMs = 0;
  /** Pairs of a time to answer and a latency, from `head` on. */
  answers = [];
  head = 0;

  constructor({ capacity, baseMs, timeoutMs, draw }) {
    Object.assign(this, { capacity, baseMs, timeoutMs, draw });
  }

  /** False if the request failed. */
  send(nowMs) {
    if (this.freeAtMs - nowMs > this.timeoutMs) return false;
    this.freeAtMs = Math.max(this.freeAtMs, nowMs) + (1000 * this.draw()) / this.capacity;
    const latencyMs = this.freeAtMs - nowMs + this.baseMs * (0.75 + 0.25 * this.draw());
    this.answers.push(nowMs + latencyMs, latencyMs);
    return true;
  }

  /** Passes on the latency of each answer that is due, in order. */
  answer(nowMs, onAnswer) {
    const { answers } = this;
    for (; this.head < answers.length && answers[this.head] <= nowMs; this.head += 2) onAnswer(answers[this.head + 1]);
    if (this.head < answers.length / 2 + 4096) return;
    this.answers = answers.slice(this.head);
    this.head = 0;
  }
}
