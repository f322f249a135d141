import { Counter } from '../../native-layout/control.js';
import { HeapFullError } from '../table/heap.js';
import { Slot } from '../table/lookup.js';
import type { Slots } from '../table/slots.js';
import type { Table } from '../table/table.js';
import type { Counters } from './counters.js';
import type { Cursor } from './cursor.js';

/** What `take` returns in place of a number of tokens. */
export const enum Refusal {
  NO_TOKENS = -1,
  NO_ROOM = -2,
}

/** The CAS loops of every algorithm. Each works on the key that the lookup last selected. */
export class Keys {
  constructor(
    private readonly table: Table,
    private readonly slots: Slots,
    private readonly cursor: Cursor,
    private readonly counters: Counters,
  ) {}

  /** `take` of one cost, starting with a try on the word that the lookup has just glanced at. */
  takeGlanced(slot: number, cost: number): number {
    const { cursor, slots } = this;
    if (slot >= 0 && cost > 0 && slots.isLive() && cursor.read(slot, cost)) {
      // The CAS, or the load, proves the glance.
      const taken = cursor.holds(cost) ? this.add(cost) : slots.isUnchanged(slot) ? Refusal.NO_TOKENS : 0;
      if (taken !== 0) return taken;
    }
    return this.take(cost, cost);
  }

  /** Takes as many tokens as there are, up to `most`, if there are `least`. Returns how many, or a `Refusal`. */
  take(least: number, most: number): number {
    const { cursor } = this;
    let insert = most > 0 && least <= (cursor.plan ?? cursor.ownLimit(false)).burst;
    for (;;) {
      this.open(insert, least);
      if (!cursor.holds(least)) return Refusal.NO_TOKENS;
      if (most === 0) return 0;
      if (cursor.slot === Slot.NONE) {
        if (insert) return this.noRoom();
        // The burst was raised since this thread last looked.
        insert = true;
        continue;
      }
      const taken = this.add(least === most ? most : Math.min(most, cursor.available()));
      if (taken !== 0) return taken;
    }
  }

  /** Retries `write` on the key until it returns true. False if the key has no slot and gets none. */
  change(insert: boolean, write: (cursor: Cursor) => boolean): boolean {
    for (;;) {
      this.open(insert);
      if (this.cursor.slot === Slot.NONE) {
        if (insert) this.noRoom();
        return false;
      }
      if (write(this.cursor)) return true;
    }
  }

  /** Reads the key into the cursor. Give a `cost` only if nothing is written when the key does not hold it. */
  open(insert: boolean, cost = 0): void {
    const { table, cursor } = this;
    for (;;) {
      const slot = insert ? table.acquire() : table.locate();
      // The clock is read after the word, or a key could start afresh at a time already spent.
      if (cursor.read(slot, cost)) return;
    }
  }

  /** Returns the tokens, or a `Refusal`, or 0 if the slot changed first. */
  private add(tokens: number): number {
    try {
      return this.cursor.add(tokens) ? tokens : 0;
    } catch (error) {
      if (error instanceof HeapFullError) return this.noRoom();
      throw error;
    }
  }

  private noRoom(): Refusal {
    this.counters.count(Counter.NO_ROOM);
    return Refusal.NO_ROOM;
  }
}
