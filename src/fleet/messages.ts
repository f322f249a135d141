// What a thread and its reconciler say to each other. All of it survives a structured clone.

import type { Limit } from '../algorithms/limit.js';
import type { Terms } from '../algorithms/usage.js';
import type { Key } from '../limiter/arguments.js';
import type { Reading, Verb } from './global/protocol.js';
import type { Policy } from './policy.js';

/** For a heartbeat, and so for an override. No decision waits for either. */
export const BEAT_TIMEOUT_MS = 1000;

/** What a thread may want of the reconciler, besides a `Verb`. The values come after those. */
export const enum Want {
  OVERRIDE = 7,
  /** The rest get no answer: more stock for `take`, or for `allowLocal`, and tokens back to this node's share. */
  STOCK = 8,
  LOCAL_STOCK = 9,
  SHARE_REFUND = 10,
}

export interface Ask {
  readonly quota: string;
  readonly want: Verb | Want;
  readonly key: Key;
  /** The terms of a `withLimit` view. */
  readonly plan: Terms | undefined;
  readonly costs: number[];
  /** As in an `Order`, but for stock it is the cost of the call that ran low. */
  readonly amount: number;
  coverUs: number;
  readonly withdrawnAtUs: number;
  /** For an override. Without one, it is cleared. */
  readonly limit?: Limit | undefined;
}

export const enum Outcome {
  /** The usage is the global bucket's. */
  EXACT,
  /** Nothing was done, and asking again may work. */
  AGAIN,
  /** Nothing was granted, because the bucket could not spare the cover. */
  UNCOVERED,
  /** The global bucket is out. The usage is that of this node's share, or holds only a known block. */
  SHARE,
  ALLOW,
  DENY,
  /** Memory holds the bucket, and has no room for the key. */
  NO_ROOM,
  NO_SHARE,
  /** This node could not get the request to the global bucket in time. */
  BUSY,
}

/** The reading is that before the costs are taken. */
export interface Answer extends Reading {
  readonly outcome: Outcome;
  readonly terms: Terms;
  /** Until when the tokens may be used without cover, by this node's clock. */
  readonly usableUntilUs: number;
  /** What kept the global bucket from answering. */
  readonly cause: string;
}

const NO_TERMS: Terms = { algorithm: 'token-bucket', top: 0, bottom: 1, burst: 0 };

export function bareAnswer(outcome: Outcome, cause = '', terms = NO_TERMS, reading?: Reading): Answer {
  const { used = 0, part = 0, blockedUs = 0, atUs = 0, entries } = reading ?? {};
  return { outcome, terms, used, part, blockedUs, atUs, entries, usableUntilUs: Number.POSITIVE_INFINITY, cause };
}

/** An ask, with the way back to whoever waits for it. */
export interface Ticket {
  readonly ask: Ask;
  readonly timeoutMs: number;
  answer(answer: Answer): void;
  /** For the true answer, if it comes after the line has given up on it. */
  afterthought?(answer: Answer): void;
}

/** One thread's way to the reconciler. */
export interface Line {
  /** Whether the reconciler runs on another thread, and so can work while this one never yields. */
  readonly isRemote: boolean;
  /** Each ticket that expects an answer gets exactly one, and never during this call. */
  send(tickets: readonly Ticket[]): void;
  /** Reads the answers that have come, for a thread that may never turn its event loop. */
  poll?(): void;
  /** Frees what the line holds, once its fleet is closed. */
  hangUp?(): void;
}

/** Only the text of an error crosses: ioredis attaches the command to it, keys and all. */
export type Notice =
  | { readonly event: 'outage'; readonly cause: string }
  | { readonly event: 'recovery' }
  | { readonly event: 'policy'; readonly name: string; readonly policy: Policy };
