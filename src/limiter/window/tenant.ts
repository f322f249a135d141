import { Counter } from '../../../native-layout/control.js';
import { Form, Word } from '../../../native-layout/table.js';
import type { Tenants } from '../../table/room.js';
import type { Slots } from '../../table/slots.js';
import type { Counters } from '../counters.js';
import { Under } from '../cursor.js';
import type { Grid } from './grid.js';
import { Window } from './window.js';

/** A window as the table sees it, when another key looks for room. */
export class WindowTenant extends Window implements Tenants {
  /** The window for which `bound` was worked out. */
  private boundIndex = Number.NaN;
  private readonly bound = new BigInt64Array(1);

  constructor(
    slots: Slots,
    grid: Grid,
    private readonly counters: Counters,
    private readonly evicts: boolean,
  ) {
    super(slots, grid);
  }

  refresh(): void {
    this.grid.refresh();
  }

  isCurrent(): boolean {
    return this.grid.store.isCurrent();
  }

  freeUpTo(): BigInt64Array {
    if (this.boundIndex !== this.grid.index) {
      this.boundIndex = this.grid.index;
      const firstLive = this.tally.isLog ? Word.MAX_PAYLOAD + 1 : this.counts.firstLivePayload();
      this.bound[0] = (BigInt(Form.INLINE) << 32n) + BigInt(firstLive - 1);
    }
    return this.bound;
  }

  isFree(slot: number, thorough: boolean): boolean {
    const { slots, counts } = this;
    if (slots.form() < Form.INLINE)
      return thorough && slots.isLive() && slots.isUnchanged(slot) && this.grid.read() && this.weigh(slot) === 0;
    if (this.tally.isLog) return true;
    counts.fromWord();
    return counts.previous + counts.current === 0;
  }

  weigh(slot: number): number {
    const { slots, counts } = this;
    if (slots.form() < Form.INLINE || this.tally.isLog)
      return this.msUntilEvictable(slot) > 0 ? Number.POSITIVE_INFINITY : this.used;
    counts.fromWord();
    const used = counts.used();
    return used <= this.evictableUse(this.grid.limit) ? used : Number.POSITIVE_INFINITY;
  }

  msUntilEvictable(slot: number): number {
    if (!this.decode(slot, undefined, Under.STORED)) return 1;
    return Math.ceil(this.usUntil(this.evictableUse(this.limit)) / 1000);
  }

  evicted(): void {
    this.counters.count(Counter.EVICTED);
  }

  private evictableUse(limit: number): number {
    return this.evicts ? Math.floor(limit / 2) : 0;
  }
}
