import type { Terms } from '../../algorithms/usage.js';
import { type Order, type Reading, type Receipt, Verb } from './protocol.js';

/** A global bucket as memory holds it. */
export interface Account extends Reading {
  atUs: number;
  terms: Terms;
  isPlan: boolean;
  /** When it was last seen full. Nothing withdrawn before that is still missing from it. */
  wasFullUs: number;
}

/** All that bringing an account forward needs of an order. */
export type Visit = Pick<Order, 'verb' | 'terms' | 'isPlan' | 'sinceUs'>;

/** What orders do to the accounts of one kind of algorithm. They give the answers that the script gives in Redis. */
export interface Rules {
  /** A copy, as of now and under the terms that the order leaves it on. */
  broughtForward(stored: Account | undefined, order: Visit, nowUs: number): Account;
  apply(account: Account, order: Order): Receipt;
  /** From its `atUs`, until it is not blocked and at most `used` tokens are in use. */
  usUntil(account: Account, used: number): number;
}

export function newAccount({ terms, isPlan }: Visit, nowUs: number): Account {
  return { used: 0, part: 0, blockedUs: 0, atUs: nowUs, terms, isPlan, wasFullUs: nowUs, entries: undefined };
}

/** Whoever blocks a key, or settles up with it through the quota itself, may not know its plan. */
export function keepsLimit(stored: Account, { verb, isPlan }: Visit): boolean {
  return verb === Verb.BLOCK || (verb >= Verb.REFUND && stored.isPlan && !isPlan);
}
