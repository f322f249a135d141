// What a reconciler and a holder of global buckets say to each other. All of it survives JSON.

import type { BucketAlgorithm, Limit, WindowAlgorithm } from '../../algorithms/limit.js';
import type { Terms, Usage } from '../../algorithms/usage.js';

export const enum Verb {
  TAKE = 0,
  PEEK = 1,
  /** This one and those after it are changes, which must not happen twice. */
  REFUND = 2,
  CHARGE = 3,
  BLOCK = 4,
  RESET = 5,
  /** Of tokens that came too late to use. Only what has not refilled since their withdrawal goes back. */
  RETURN = 6,
}

/** How a quota's buckets are kept where memory holds them. */
export interface Capacity {
  readonly name: string;
  readonly maxKeys: number;
  readonly evicts: boolean;
}

export interface Order {
  readonly quota: Capacity;
  /** From `bucketName`. */
  readonly bucket: string;
  readonly verb: Verb;
  readonly terms: Terms;
  /** Whether the terms are a customer's plan, which no limit of the quota's own replaces in the past. */
  readonly isPlan: boolean;
  /** When these terms came into force, by the holder's clock. 0 if they do so with this order. */
  readonly sinceUs: number;
  /** For `TAKE`: each is granted whole or not at all, in order. Stock is granted only if all of them are. */
  readonly costs: readonly number[];
  /** Stock wanted after the costs or, from a window, tokens to book for later. Or tokens to refund, charge or return, or µs to block. */
  readonly amount: number;
  /** Stock leaves this part of the bucket for other nodes, up to `reserve` tokens, which evens out what they get. */
  readonly spared: number;
  readonly reserve: number;
  /**
   * For `TAKE`: what refills in this long is taken too, so that the costs may be used that much later. For `RETURN` to a
   * window: how far ahead the tokens were booked.
   */
  readonly coverUs: number;
  /** For `RETURN`, by the holder's clock. */
  readonly withdrawnAtUs: number;
}

export const enum Status {
  DONE = 0,
  NO_ROOM = 1,
  /** A change that was not applied because it came too late by the holder's clock. */
  EXPIRED = 2,
  /** A change that came after a later one from its node. If it is a resend, it was applied the first time. */
  OVERTAKEN = 3,
  /** A take that got nothing, because the bucket could not spare its cover. */
  UNCOVERED = 4,
}

/** A global bucket at one instant. */
export interface Reading extends Usage {
  /** By the holder's clock, which counts from 1970. */
  readonly atUs: number;
  /** For a window: those of its `Tally`. While any is in the future, `used` is past the limit. */
  entries?: readonly number[] | undefined;
}

/** The reading is that before a take, and after a change. */
export interface Receipt extends Reading {
  readonly status: Status;
  readonly stock: number;
}

export type PublishedLimit =
  | (Limit & { readonly algorithm: BucketAlgorithm })
  | { readonly algorithm: WindowAlgorithm; readonly limit: number; readonly perMs: number };

/** What a node tells operators about itself. */
export interface NodeRecord {
  readonly host: string;
  readonly pid: number;
  readonly quotas: readonly (PublishedLimit & { name: string; allowed: number; denied: number })[];
}

export interface Beat {
  /** Null withdraws the node's record. */
  readonly record?: NodeRecord | null | undefined;
  /** Whether the node's quotas have changed since its last record. */
  readonly recount?: boolean | undefined;
  readonly override?: { readonly name: string; readonly limit: PublishedLimit | null } | undefined;
}

export interface Standing {
  /** Live nodes that declare the quota. */
  nodes: number;
  /** As stored, by whichever release. */
  override?: unknown;
  file?: unknown;
  changedUs: number;
}

/** Names are escaped, here and in a `Beat`. */
export type Roster = readonly (readonly [name: string, standing: Standing])[];

/** A node that has been silent for this long no longer counts. */
export const NODE_LIFE_MS = 10_000;

/** One node's connection to whatever holds the global buckets. What cannot fail leaves the optional parts out. */
export interface GlobalBuckets {
  /** False while the holder has never answered, and so may not have started. */
  readonly started: boolean;
  exchange(orders: readonly Order[], timeoutMs: number): Promise<Receipt[]>;
  beat(beat: Beat): Promise<Roster>;
  /** Settles with the first attempt to connect. `onReady` is called for each connection after that. */
  open?(onReady: () => void): Promise<void>;
  /** Throws if a failure at the start lies in the settings, and so will not pass. */
  rejectIfMisconfigured?(error: Error): void;
  /** Orders with the same route may travel together, and fail together. */
  route?(bucket: string): string;
  /** Called at each heartbeat while calls fail, with the longest that any call waits. */
  mend?(patienceMs: number): void;
  close?(): void;
}
