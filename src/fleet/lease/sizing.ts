// How long a lease lives and how large it may be. docs/architecture.md gives the reasons.

import { Entry } from '../../../native-layout/quota.js';
import type { Terms } from '../../algorithms/usage.js';

const SHORTEST_LIFE_US = 100_000;
const LONGEST_LIFE_US = 250_000;
const LONGEST_POLL_US = 20_000;

/** Stock on other nodes would cause wrong refusals in a bucket of fewer costs than this. */
const LEAST_BURST = 50;
/** Below this many costs of stock, a trip for each decision is cheap, and exact. */
const LEAST_STOCK = 25;

/** `take` tops up late only after this many lives in which no call had to wait. */
export const CALM_LIVES = 20;

export interface Holding {
  /** The share of a lease's demand that is kept in stock. */
  readonly share: number;
  /** The part of the stock, or of its life, that is left when more is asked for. */
  readonly margin: number;
}

export const SPARING: Holding = { share: 0.2, margin: 1 / 2 };
/** It means fewer trips, and time for one if a spike comes. */
const AMPLE: Holding = { share: 0.8, margin: 1 / 2 };
/** Fewer still, but calls that come in bursts may miss so short a time, and let the stock expire. */
const CALM: Holding = { share: 0.9, margin: 1 / 4 };

/** For a bucket last seen with this many tokens in use. `tripShare` is a trip's time over a lease's life. */
export function holdingFor(terms: Terms, used: number, tripShare: number, isCalm: boolean): Holding {
  const { share, margin } = used >= terms.burst / 8 ? SPARING : isCalm ? CALM : AMPLE;
  return { share: Math.min(1, share + 2 * tripShare), margin: Math.min(SPARING.margin, margin + 2 * tripShare) };
}

function usToFill({ top, bottom, burst }: Terms): number {
  return top === 0 ? Number.POSITIVE_INFINITY : (burst * bottom) / top;
}

export function lifeUs(terms: Terms, leaseMs: number | undefined): number {
  if (leaseMs !== undefined) return leaseMs * 1000;
  return Math.min(Math.max(usToFill(terms) / 4, SHORTEST_LIFE_US), LONGEST_LIFE_US);
}

export function pollUs(terms: Terms): number {
  return Math.min(usToFill(terms) / 5, LONGEST_POLL_US);
}

/** What refills in half a lease's life. 0 if these terms never lease. */
export function largestStock(terms: Terms, leaseMs: number | undefined): number {
  if (terms.burst < LEAST_BURST) return 0;
  return Math.min(Math.floor((terms.top * lifeUs(terms, leaseMs)) / terms.bottom / 2), terms.burst, Entry.MAX_STOCK);
}

/** A node takes its even part of a low bucket, or a quarter if that is more. */
export function sparedBy(nodes: number): number {
  return 1 - 1 / Math.min(nodes, 4);
}

/** The most that stock leaves behind. Under overload, more than a poll's refill would only lie idle. */
export function reserveOf(terms: Terms, isShort: boolean): number {
  return isShort ? (0.75 * pollUs(terms) * terms.top) / terms.bottom : terms.burst / 4;
}

/** Whether `take` leases for costs of about this size. */
export function isWorthLeasing(terms: Terms, largest: number, cost: number): boolean {
  return terms.burst >= LEAST_BURST * cost && largest >= LEAST_STOCK * cost;
}
