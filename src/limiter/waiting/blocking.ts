import { lastReadingUs } from '../../clock/reader.js';
import type { Key } from '../arguments.js';
import { type Booking, Due, Under, within } from '../cursor.js';
import type { Gate } from '../gate.js';
import { Denial } from './denial.js';
import { ANSWER_EVERY_MS } from './roll-call.js';

/** A thread can sleep on one word only, so it looks at a manual clock this often. */
const MANUAL_POLL_MS = 1;

/** Sleeps until the booking's turn, and returns nothing, or until it is clear that the turn will not come. */
function sleepOn(gate: Gate, key: Key, booking: Booking, deadlineUs: number): Denial | Due.VOID | undefined {
  const { signals, clock } = gate.core;
  const cost = booking.tokens;
  gate.countWaiters(1);
  try {
    for (;;) {
      const tone = signals.listen();
      const cursor = gate.open(key, Under.STORED);
      const dueMs = cursor.dueMs(booking, cost, cost, booking.dueUs);
      if (dueMs === Due.VOID) return Due.VOID;
      const denial = Denial.ofTurn(gate.name, cost, cursor.limit, dueMs, deadlineUs);
      if (dueMs === 0 || denial !== undefined) return denial;
      signals.sleepSync(tone, clock.exact ? MANUAL_POLL_MS : Math.min(dueMs, ANSWER_EVERY_MS));
      // No timer runs on this thread to do it.
      gate.countWaiters(0);
    }
  } finally {
    gate.countWaiters(-1);
  }
}

/** Holds the thread until the tokens are its own, and returns nothing, or until it is clear that they will not be. */
export function block(gate: Gate, key: Key, cost: number, timeoutMs: number): Denial | undefined {
  let booked = gate.book(key, cost, { timeoutMs });
  const deadlineUs = lastReadingUs() + timeoutMs * 1000;
  while (booked !== undefined && !(booked instanceof Denial)) {
    const outcome = sleepOn(gate, key, booked, deadlineUs);
    if (outcome !== undefined) gate.release(key, booked, cost);
    if (outcome !== Due.VOID) return outcome;
    gate.dissolve(key, booked);
    booked = gate.book(key, cost, within(deadlineUs));
  }
  return booked;
}
