// Orders and receipts as their script takes and gives them.

import { randomInt } from 'node:crypto';
import { ALGORITHMS } from '../../../native-layout/control.js';
import { isWindow } from '../../algorithms/limit.js';
import { type Order, type Receipt, type Status, Verb } from './protocol.js';
import { NEW_SETTINGS } from './scripts/orders.js';

const HEAD_BYTES = 16;
const RECEIPT_BYTES = 40;

/** A take that needs no settings but its terms. */
function isPlain({ verb, amount, coverUs }: Order): boolean {
  return verb === Verb.TAKE && amount === 0 && coverUs === 0;
}

function sharesSettings(a: Order, b: Order): boolean {
  return isPlain(a) && isPlain(b) && a.terms === b.terms && a.isPlan === b.isPlan && a.sinceUs === b.sinceUs;
}

/** Large numbers are slow to print and to parse, so it sends only those that the script will use. */
export class Encoder {
  /** Whose serials the changes carry. Not the node, since a reconciler that replaces another counts from 1 again. */
  private readonly sender = randomInt(2 ** 48 - 1);
  private changes = 0;
  private last: Order | undefined = undefined;
  private lastSettings = '';

  encode(id: number, orders: readonly Order[], voidAfterUs: number): string {
    const changesBefore = this.changes;
    let text = '';
    for (const order of orders) {
      const isNew = this.last === undefined || !sharesSettings(order, this.last);
      if (isNew) this.lastSettings = this.settings(order);
      if (isNew || text === '') text += this.lastSettings;
      this.last = order;
      text += `,${order.costs.length}`;
      for (const cost of order.costs) text += `,${cost}`;
    }
    return `[${id},${this.changes === changesBefore ? '0,0' : `${this.sender},${voidAfterUs}`}${text}]`;
  }

  private settings({ verb, terms, isPlan, sinceUs, amount, spared, reserve, coverUs, withdrawnAtUs }: Order): string {
    const serial = verb >= Verb.REFUND ? ++this.changes : 0;
    const limit = [ALGORITHMS.indexOf(terms.algorithm), terms.top, terms.bottom, terms.burst, Number(isPlan), sinceUs];
    return `,${[NEW_SETTINGS, verb, ...limit, amount, spared, reserve, coverUs, withdrawnAtUs, serial].join()}`;
  }
}

/** Undefined unless this is the reply to that call. */
export function decode(reply: Buffer | null, id: number, orders: readonly Order[]): Receipt[] | undefined {
  let tail = HEAD_BYTES + RECEIPT_BYTES * orders.length;
  if (!Buffer.isBuffer(reply) || reply.length < tail || reply.readDoubleLE(0) !== id) return undefined;
  const atUs = reply.readDoubleLE(8);
  return orders.map(({ terms }, index) => {
    const at = HEAD_BYTES + RECEIPT_BYTES * index;
    // A window has no stock, and tells the length of its entries instead.
    const last = reply.readDoubleLE(at + 32);
    const entries: number[] | undefined = isWindow(terms.algorithm) ? [] : undefined;
    for (; entries !== undefined && entries.length < last; tail += 8) entries.push(reply.readDoubleLE(tail));
    return {
      status: reply.readDoubleLE(at) as Status,
      used: reply.readDoubleLE(at + 8),
      part: reply.readDoubleLE(at + 16),
      blockedUs: reply.readDoubleLE(at + 24),
      stock: entries === undefined ? last : 0,
      atUs,
      entries,
    };
  });
}
