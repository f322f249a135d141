import { lastReadingUs } from '../../clock/reader.js';
import type { Key } from '../arguments.js';
import { type Booking, Due, NOISE_US, Under, within } from '../cursor.js';
import type { Gate } from '../gate.js';
import { Denial } from './denial.js';
import { ANSWER_EVERY_MS } from './roll-call.js';

/** A thread can sleep on one word only, so it looks at a manual clock this often. */
const MANUAL_POLL_MS = 1;

/** Sleeps until the booking's turn. Otherwise gives it up, and returns why. */
function sleepOn(gate: Gate, key: Key, booking: Booking, deadlineUs: number): Denial | Due.VOID | undefined {
  const { signals, clock } = gate.core;
  const cost = booking.tokens;
  for (;;) {
    const tone = signals.listen();
    const cursor = gate.open(key, Under.STORED);
    const dueMs = cursor.dueMs(booking, cost, cost, booking.dueUs);
    if (dueMs === 0) return undefined;
    if (dueMs > 0 && lastReadingUs() + dueMs * 1000 <= deadlineUs + NOISE_US) {
      signals.sleepSync(tone, clock.exact ? MANUAL_POLL_MS : Math.min(dueMs, ANSWER_EVERY_MS));
      // No timer runs on this thread to do it.
      gate.countWaiters(0);
      continue;
    }
    const denial = dueMs > 0 ? Denial.tooLate(gate.name, dueMs) : Denial.impossible(gate.name, cost, cursor.limit);
    gate.release(key, booking, cost);
    if (dueMs !== Due.VOID) return denial;
    gate.dissolve(key, booking);
    return Due.VOID;
  }
}

/** Holds the thread until the tokens are its own, and returns nothing, or until it is clear that they will not be. */
export function block(gate: Gate, key: Key, cost: number, timeoutMs: number): Denial | undefined {
  let booked = gate.book(key, cost, { timeoutMs });
  const deadlineUs = lastReadingUs() + timeoutMs * 1000;
  while (booked !== undefined && !(booked instanceof Denial)) {
    gate.countWaiters(1);
    try {
      const outcome = sleepOn(gate, key, booked, deadlineUs);
      if (outcome !== Due.VOID) return outcome;
    } finally {
      gate.countWaiters(-1);
    }
    booked = gate.book(key, cost, within(deadlineUs));
  }
  return booked;
}
