import type { ClockReader } from '../../clock/reader.js';
import { Ledger } from './ledger.js';
import {
  type Beat,
  type GlobalBuckets,
  NODE_LIFE_MS,
  type NodeRecord,
  type Order,
  type Receipt,
  type Roster,
  type Standing,
} from './protocol.js';

/** A Map holds 2^24 entries. */
const MOST_KEYS = 16_000_000;

/** Global buckets and the roster, in this thread's memory. */
export class Holder {
  private readonly ledgers = new Map<string, Ledger>();
  private readonly nodes = new Map<string, { record: NodeRecord; untilUs: number }>();
  private readonly overrides = new Map<string, Standing>();
  private readonly utcOffsetUs: number;

  constructor(private readonly clock: ClockReader) {
    this.utcOffsetUs = clock.utcOffsetUs();
  }

  exchange(orders: readonly Order[]): Receipt[] {
    const nowUs = this.clock.nowUs() + this.utcOffsetUs;
    return orders.map((order) => {
      const { name, maxKeys, evicts } = order.quota;
      if (!this.ledgers.has(name)) this.ledgers.set(name, new Ledger(Math.min(maxKeys, MOST_KEYS), evicts));
      return this.ledgers.get(name)!.apply(order, nowUs);
    });
  }

  beat(node: string, { record, override }: Beat): Roster {
    const nowUs = this.clock.nowUs() + this.utcOffsetUs;
    if (record === null) this.nodes.delete(node);
    else if (record !== undefined) this.nodes.set(node, { record, untilUs: nowUs + NODE_LIFE_MS * 1000 });
    if (override !== undefined) {
      // A manual clock starts at 0, which would mean "never changed".
      const changedUs = Math.max(nowUs, Number.MIN_VALUE);
      this.overrides.set(override.name, { nodes: 0, override: override.limit ?? undefined, changedUs });
    }
    for (const ledger of this.ledgers.values()) ledger.tidy(nowUs);
    return this.roster(nowUs);
  }

  private roster(nowUs: number): Roster {
    const roster = new Map(this.overrides);
    for (const [node, { record, untilUs }] of this.nodes) {
      if (untilUs < nowUs) {
        this.nodes.delete(node);
        continue;
      }
      for (const { name } of record.quotas) {
        const standing = roster.get(name) ?? { nodes: 0, changedUs: 0 };
        roster.set(name, { ...standing, nodes: standing.nodes + 1 });
      }
    }
    return [...roster];
  }
}

/** A connection to a holder on the same thread. */
export class MemoryBuckets implements GlobalBuckets {
  readonly started: boolean = true;

  constructor(
    private readonly holder: Holder,
    private readonly node: string,
  ) {}

  async exchange(orders: readonly Order[]): Promise<Receipt[]> {
    return this.holder.exchange(orders);
  }

  async beat(beat: Beat): Promise<Roster> {
    return this.holder.beat(this.node, beat);
  }
}
