import type { Key } from '../arguments.js';
import type { Gate } from '../gate.js';
import { Denial } from './denial.js';

export interface Reservation {
  /** Until the tokens are the caller's, in ms with a fraction. Infinity if they never can be, which charges nothing. */
  readonly delayMs: number;
  /** Gives the tokens back, as far as no later reservation rests on them. It does nothing once their time has come. */
  cancel(): void;
}

export const AT_ONCE: Reservation = Object.freeze({ delayMs: 0, cancel() {} });
const NEVER: Reservation = Object.freeze({ delayMs: Number.POSITIVE_INFINITY, cancel() {} });

export function reserve(gate: Gate, key: Key, cost: number): Reservation {
  const booking = gate.book(key, cost, { isFirm: true });
  gate.count(!(booking instanceof Denial), booking !== undefined);
  if (booking instanceof Denial) return NEVER;
  if (booking === undefined) return AT_ONCE;
  return {
    delayMs: booking.delayMs,
    cancel(): void {
      if (gate.core.clock.nowUs() < booking.dueUs) gate.release(key, booking, booking.tokens);
    },
  };
}
