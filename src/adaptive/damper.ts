/** A swing counts if it turns back, is at least this share of the one before, and moves the rate by this share. */
const UNDAMPED = 0.5;
const LEAST_SWING = 0.015;
/** So many in a row halve the gain. Each sample without one gives a little back. */
const RINGING = 2;
const RECOVERY = 1.02;
const LEAST_GAIN = 1 / 32;

/** Turns a controller's gain down while it rings, as it does on a backend whose latency leaps with its load. */
export class Damper {
  gain = 1;
  private swing = 0;
  private swings = 0;

  /** Takes the change in the proportional term since the last sample, at full gain. */
  note(swing: number): void {
    const least = Math.max(UNDAMPED * Math.abs(this.swing), LEAST_SWING / this.gain);
    const counts = swing * this.swing < 0 && Math.abs(swing) > least;
    this.swing = swing;
    this.swings = counts ? this.swings + 1 : 0;
    if (!counts) this.gain = Math.min(1, this.gain * RECOVERY);
    if (this.swings < RINGING) return;
    this.gain = Math.max(LEAST_GAIN, this.gain / 2);
    this.swings = 0;
  }
}
