import type { Tickets } from '../../algorithms/tickets.js';

/**
 * A bucket that is more than a count of steps, as of the last reading of the clock. `held` tokens are charged to it
 * when its block ends.
 */
export interface Balance {
  /** Tokens not yet refilled, rounded up. */
  readonly used: number;
  readonly blocked: boolean;
  /** Until it is not blocked and at most `used` tokens are in use. `used` may be negative or end in a half. */
  msUntil(used: number, held: number, whole: boolean): number;
  /** Writes it with more tokens in use or fewer, whole or not, and blocked for at least `blockNs`. */
  write(slot: number, tokens: number, blockNs: bigint, tickets: Tickets): boolean;
}
