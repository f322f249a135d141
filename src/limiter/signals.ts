import { Header32 } from '../../native-layout/control.js';
import type { Booking } from './cursor.js';

function tombOf(line: number): number {
  return Header32.TOMBS + (line & (Header32.TOMB_COUNT - 1));
}

/** The words by which threads tell each other that bookings and marks may be out of date. */
export class Signals {
  private readonly words: Int32Array;

  constructor(control: SharedArrayBuffer) {
    this.words = new Int32Array(control, 0, Header32.TOMBS + Header32.TOMB_COUNT);
  }

  /** A number for a key's queue. Never 0. */
  newLine(): number {
    return (Atomics.add(this.words, Header32.LINES, 1) >>> 0) + 1;
  }

  /** What a booking of this queue starts with. Read it before the CAS that books. */
  tomb(line: number): number {
    return Atomics.load(this.words, tombOf(line));
  }

  /**
   * Whether a booking's queue was made void, rather than served to its end. Call it at each look, with the queue that the
   * key has now. It errs only towards yes, if another queue has taken the same tomb since the last look.
   */
  isVoid(booking: Booking, line: number): boolean {
    const tomb = this.tomb(booking.line);
    const isOwn = tomb === (booking.line | 0);
    if (line !== booking.line) return isOwn || tomb !== booking.tomb;
    if (!isOwn) booking.tomb = tomb;
    return false;
  }

  get resets(): number {
    return Atomics.load(this.words, Header32.RESETS);
  }

  /** Call these two between the load and the CAS, so that whoever finds the CAS done finds the note. */
  noteVoid(line: number): void {
    Atomics.store(this.words, tombOf(line), line);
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
