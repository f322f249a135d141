import { type Algorithm, isWindow } from '../algorithms/limit.js';
import { ClockReader } from '../clock/reader.js';
import { KeyHasher } from '../table/hash.js';
import { Heap } from '../table/heap.js';
import { Lookup } from '../table/lookup.js';
import { Room, type Tenants } from '../table/room.js';
import { Slots } from '../table/slots.js';
import { Table } from '../table/table.js';
import { BucketCursor } from './bucket/cursor.js';
import { Refill } from './bucket/refill.js';
import { ShortWay } from './bucket/short-way.js';
import { BucketTenant } from './bucket/tenant.js';
import { Counters } from './counters.js';
import type { Cursor } from './cursor.js';
import { type LimiterHandle, readHeader } from './handle.js';
import { Keys } from './keys.js';
import { ScheduleStore } from './schedule-store.js';
import { Signals } from './signals.js';
import { RollCall } from './waiting/roll-call.js';
import { WindowCursor } from './window/cursor.js';
import { Grid } from './window/grid.js';
import { WindowTenant } from './window/tenant.js';

/** One thread's access to a limiter's memory, which the limiter and its `withLimit` views share. */
export class Core {
  /** The same for all who attach to this memory. */
  readonly id: string;
  readonly algorithm: Algorithm;
  readonly maxKeys: number;
  readonly maxWaiters: number;
  readonly clock: ClockReader;
  readonly store: ScheduleStore;
  readonly counters: Counters;
  readonly signals: Signals;
  readonly slots: Slots;
  readonly tenants: Tenants;
  readonly lookup: Lookup;
  readonly room: Room;
  readonly cursor: Cursor;
  readonly keys: Keys;
  readonly rollCall: RollCall;
  readonly bucketWay: ShortWay | undefined = undefined;

  constructor(readonly handle: LimiterHandle) {
    const { id, levels, evicts, maxKeys, maxWaiters, seed, charter } = readHeader(handle);
    const { control } = handle;
    const heap = new Heap(control);
    const slots = new Slots(handle.table, heap, levels);
    this.id = id;
    this.algorithm = charter.algorithm;
    this.maxKeys = maxKeys;
    this.maxWaiters = maxWaiters;
    this.clock = new ClockReader(handle.clock);
    this.store = new ScheduleStore(control, heap, this.clock, charter);
    this.counters = new Counters(control);
    this.signals = new Signals(control);
    this.rollCall = new RollCall(control);
    let tenants: Tenants;
    if (isWindow(charter.algorithm)) {
      const grid = new Grid(this.store);
      tenants = new WindowTenant(slots, grid, this.counters, evicts);
      this.cursor = new WindowCursor(slots, grid, this.signals);
    } else {
      const refill = new Refill(this.store);
      tenants = new BucketTenant(slots, refill, this.counters, evicts);
      this.cursor = new BucketCursor(slots, refill, this.signals);
      this.bucketWay = new ShortWay(slots, refill);
    }
    this.slots = slots;
    this.tenants = tenants;
    this.lookup = new Lookup(slots, new KeyHasher(seed));
    this.room = new Room(slots, tenants);
    this.keys = new Keys(new Table(slots, this.lookup, this.room), slots, this.cursor, this.counters);
  }
}
