import type { Terms } from '../../algorithms/usage.js';
import { type Holding, isWorthLeasing, SPARING } from './sizing.js';

/** `take` leases once a key has made two trips one after the other, for this many costs, in about a lease's life. */
const HOT_ROUNDS = 1.5;
const HOT_COSTS = 5;
/** Demand that has left a node must not go on drawing stock, so a sum that fades this much faster caps the other. */
const HASTE = 8;
const SLACK = 2;

export function smoothed(average: number, sample: number): number {
  return average === 0 ? sample : average + (sample - average) / 8;
}

/** A sum after `age` time constants, with `added` spread evenly over them. */
function faded(sum: number, age: number, added: number): number {
  return Math.max(0, sum * Math.exp(-age) + (age > 0 ? (added * -Math.expm1(-age)) / age : added));
}

/** What the reconciler has learnt of one key's traffic on this node. */
export class Demand {
  /** The entry's count of tokens when last looked at. */
  count = 0;
  /** Whether a call for stock is on its way, and when the last one was answered. */
  isAsking = false;
  stockedUs = 0;
  typicalCost = 0;
  holding: Holding = SPARING;
  /** From then on, stock may be topped up late. */
  calmFromUs = 0;
  /** Tokens wanted in about a lease's life, and in the last part of it. */
  private tokens = 0;
  private recentTokens = 0;
  private rounds = 0;
  private roundEndedUs = Number.NEGATIVE_INFINITY;
  private isHot = false;
  private dryFromUs = 0;
  private dryUntilUs = Number.NEGATIVE_INFINITY;
  private localCost = 0;
  private localUntilUs = 0;

  constructor(private atUs: number) {}

  /** Moves on to the present, with the tokens that were wanted since the last time. */
  advance(nowUs: number, lifeUs: number, tokens: number): void {
    const age = (nowUs - this.atUs) / lifeUs;
    this.atUs = nowUs;
    this.rounds = faded(this.rounds, age, 0);
    this.isHot = this.rounds >= HOT_ROUNDS || (this.isHot && faded(this.tokens, age, 0) >= this.typicalCost);
    this.tokens = faded(this.tokens, age, tokens);
    this.recentTokens = faded(this.recentTokens, HASTE * age, tokens);
  }

  add(tokens: number): void {
    this.tokens += tokens;
    this.recentTokens += tokens;
  }

  noteCost(cost: number): void {
    this.typicalCost = smoothed(this.typicalCost, Math.max(cost, 1));
  }

  noteLocal(cost: number, lifeUs: number): void {
    this.localCost = Math.max(cost, 1);
    this.localUntilUs = this.atUs + lifeUs;
  }

  /** Trips that overlap are one round, so that a single rush leaves no stock behind. */
  noteTrip(sentUs: number, nowUs: number): void {
    if (sentUs < this.roundEndedUs) return;
    this.rounds++;
    this.roundEndedUs = nowUs;
  }

  /** After a grant that ran the bucket dry. Returns for how long grants have been doing so. */
  noteDry(nowUs: number, lifeUs: number): number {
    if (nowUs > this.dryUntilUs) this.dryFromUs = nowUs;
    this.dryUntilUs = nowUs + lifeUs;
    return nowUs - this.dryFromUs;
  }

  /** The stock to hold. */
  target(terms: Terms, largest: number): number {
    const { tokens, typicalCost, localCost } = this;
    const steady = this.holding.share * Math.min(tokens, SLACK * HASTE * this.recentTokens);
    if (this.atUs < this.localUntilUs) {
      // A miss cannot wait here, so there is stock for one call at least, and for the chance bunching of a few.
      return Math.max(localCost, Math.floor(Math.min(Math.max(steady, Math.sqrt(tokens * localCost)), largest)));
    }
    const leases = this.isHot && tokens >= HOT_COSTS * typicalCost && isWorthLeasing(terms, largest, typicalCost);
    return leases ? Math.floor(Math.min(steady, largest)) : 0;
  }
}
