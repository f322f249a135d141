import { Header32 } from '../../native-layout/control.js';

/** The words by which threads tell each other that bookings and marks may be out of date. */
export class Signals {
  private readonly words: Int32Array;

  constructor(control: SharedArrayBuffer) {
    this.words = new Int32Array(control, 0, Header32.RESETS + 1);
  }

  /** A number for a key's queue. Never 0. */
  newLine(): number {
    return (Atomics.add(this.words, Header32.LINES, 1) >>> 0) + 1;
  }

  get voids(): number {
    return Atomics.load(this.words, Header32.VOIDS);
  }

  get resets(): number {
    return Atomics.load(this.words, Header32.RESETS);
  }

  /** Call these two between the load and the CAS, so that whoever finds the CAS done finds the count raised. */
  noteVoid(): void {
    Atomics.add(this.words, Header32.VOIDS, 1);
  }

  noteReset(): void {
    Atomics.add(this.words, Header32.RESETS, 1);
  }

  /** Call this before looking at bookings. Any change that the look misses then rings, which ends the tone returned. */
  listen(): number {
    return Atomics.or(this.words, Header32.BELL, 1) | 1;
  }

  /** After a change. It costs one load while nobody listens. */
  ring(): void {
    const tone = Atomics.load(this.words, Header32.BELL);
    if ((tone & 1) === 0) return;
    // If this fails, a rival has ended the tone, and whoever listens again has seen this thread's change.
    Atomics.compareExchange(this.words, Header32.BELL, tone, tone + 1);
    this.wake();
  }

  /** Ends every sleep, with no news. */
  wake(): void {
    Atomics.notify(this.words, Header32.BELL);
  }

  hasRung(tone: number): boolean {
    return Atomics.load(this.words, Header32.BELL) !== tone;
  }

  sleep(tone: number): unknown {
    return Atomics.waitAsync(this.words, Header32.BELL, tone).value;
  }

  sleepSync(tone: number, ms: number): void {
    Atomics.wait(this.words, Header32.BELL, tone, ms);
  }
}
