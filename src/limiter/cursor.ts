// What the verbs need of an algorithm.

import type { Limit } from '../algorithms/limit.js';
import type { Terms } from '../algorithms/usage.js';
import { lastReadingUs } from '../clock/reader.js';

export const enum Verdict {
  ADMITTED,
  REFUSED,
  UNDECIDED,
}

export function refusalIf(isSure: boolean): Verdict {
  return isSure ? Verdict.REFUSED : Verdict.UNDECIDED;
}

/** A short way: one try that `allow` makes on the word that the lookup glanced at, before the general loops. */
export interface Way {
  decide(slot: number, cost: number): Verdict;
}

/** Whose limit a key is read under. */
export const enum Under {
  /** The caller's, which the key takes on if it is written. */
  CALLER,
  /** The same, but whoever settles up through the limiter itself may not know the key's plan, and leaves it on it. */
  PLAN_IF_ANY,
  STORED,
}

/** Tokens that were charged ahead of their time. */
export interface Booking {
  /** The key's queue, and its tomb when it was last seen alive. */
  readonly line: number;
  tomb: number;
  /** The first of its tickets. */
  start: number;
  tokens: number;
  readonly delayMs: number;
  /** When the last of the tokens was due, as things stood. */
  dueUs: number;
}

/** On what terms tokens are booked. */
export interface Request {
  readonly timeoutMs?: number;
  /** Whether this thread has no room for another waiter. */
  readonly isCrowded?: boolean;
  /** Whether the caller is told a time, and so cannot be moved. */
  readonly isFirm?: boolean;
  /** The time at which the tokens will be used, if that is later than need be. */
  readonly atUs?: number;
}

/** What `dueMs` returns in place of a time. */
export const enum Due {
  /** The booking must be made again. */
  VOID = -1,
  /** The limit has fallen below the cost. */
  NEVER = -2,
}

/** Two workings of one due time differ by less than this. */
export const NOISE_US = 1;

/** For booking again, just after a reading of the clock. */
export function within(deadlineUs: number): Request {
  return { timeoutMs: (deadlineUs + NOISE_US - lastReadingUs()) / 1000 };
}

/** Where and when tokens were taken, for giving them back. */
export interface Mark {
  readonly atUs: number;
  readonly epoch: number;
  readonly resets: number;
}

/**
 * One key's state as of one reading of the clock, in whole tokens. A method that writes makes one CAS, and returns
 * false or undefined if the slot changed first. After `add`, the cursor still tells of the state before.
 */
export interface Cursor {
  readonly slot: number;
  /** Rounded up. Past the limit, the key is in debt. */
  readonly used: number;
  readonly blocked: boolean;
  /** The burst, or a window's limit. */
  readonly limit: number;
  /** The caller's plan, if it is a `withLimit` view. Set these two before `read`. */
  plan: Terms | undefined;
  under: Under;

  /** The limiter's own limit, as last loaded or, with `latest`, as it is now. */
  ownLimit(latest: boolean): Limit;
  /** The short way under a plan or the limiter's own limit, for state that may be in a record. */
  wayFor(plan: Terms | undefined): Way | undefined;
  update(revise: (limit: Limit) => Limit): void;
  /**
   * Reads the clock, then the seen word of a slot. No slot, or a pending one, is a new key. False to start again. If the
   * key does not hold a `cost` above 0, the cursor may know only enough to describe that refusal, and must not write.
   */
  read(slot: number, cost: number): boolean;

  holds(cost: number): boolean;
  /** Whether callers wait for the key. */
  isQueued(): boolean;
  /** The largest cost that passes. */
  available(): number;
  /** The same, once tokens that it holds are added. */
  remainingAfter(tokens: number): number;
  /** Whole ms until a cost within the limit passes. */
  retryMs(cost: number): number;
  /** Whole ms until the key is as new, if these tokens are added. */
  resetMs(tokens: number): number;

  add(tokens: number): boolean;
  refund(tokens: number): boolean;
  /** Gives back as much of what was taken at a mark as is sure to be still missing. */
  undo(mark: Mark, tokens: number): boolean;
  block(durationNs: bigint): boolean;
  reset(): boolean;

  /** `retryMs`, not rounded. */
  delayMs(cost: number): number;
  canQueue(cost: number): boolean;
  book(cost: number, delayMs: number, request: Request): Booking | undefined;
  /** Whether the second booking can become a part of the first. */
  adjoins(first: Booking, second: Booking): boolean;
  /** Whether it is worth booking again, and safe: these tokens, from the booking on, are the last in the queue. */
  mayImprove(first: Booking, tokens: number): boolean;
  /** For a waiter whose cost ends `offset` tokens into a booking, and was first due at `plannedUs`: ms, or a `Due`. */
  dueMs(booking: Booking, offset: number, cost: number, plannedUs: number): number;
  /** Gives up the last tokens of a booking. */
  release(booking: Booking, tokens: number): boolean;
  /** After `Due.VOID`: makes every booking of the same queue void. */
  dissolve(booking: Booking): boolean;
}
