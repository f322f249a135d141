// One thread's readers of a limit's shared memory. A `withLimit` view reads as the limit that it came from.

import type { Algorithm, Limit } from '../algorithms/limit.js';
import { invalid } from '../errors.js';
import type { NodeHandle, QuotaHandle } from '../fleet/handle.js';
import { Inventory } from '../fleet/lease/inventory.js';
import { SharedPolicy } from '../fleet/policy.js';
import { Quota } from '../fleet/quota.js';
import { Sighting } from '../fleet/sighting.js';
import type { Core } from '../limiter/core.js';
import { Counters } from '../limiter/counters.js';
import { Under } from '../limiter/cursor.js';
import { Gate } from '../limiter/gate.js';
import { Limiter } from '../limiter/limiter.js';
import { RollCall } from '../limiter/waiting/roll-call.js';
import { Census } from '../table/census.js';
import { unlessHeapFull } from '../table/heap.js';

export abstract class Source {
  constructor(
    /** The same for all views and attachments of one limit. */
    readonly id: string,
    readonly name: string,
    readonly algorithm: Algorithm,
    readonly counters: Counters,
    readonly rollCall: RollCall,
    /** A quota's. */
    readonly node?: NodeHandle,
  ) {}

  abstract limit(): Limit;
  /** Of the common bucket. */
  abstract remaining(): number;
}

export class LimiterSource extends Source {
  readonly maxKeys: number;
  private readonly gate: Gate;

  constructor(private readonly core: Core) {
    super(core.id, core.handle.name, core.algorithm, core.counters, core.rollCall);
    this.maxKeys = core.maxKeys;
    this.gate = new Gate(core, undefined);
  }

  limit(): Limit {
    return this.gate.limit;
  }

  remaining(): number {
    // Reading a bucket can mean writing it anew. With no memory for that, it admits nothing.
    return unlessHeapFull(
      () => this.gate.open(undefined, Under.CALLER).available(),
      () => 0,
    );
  }

  census(): Census {
    return new Census(this.core.slots, this.core.tenants);
  }
}

export class QuotaSource extends Source {
  readonly inventory: Inventory;
  private readonly policy: SharedPolicy;
  private readonly sighting: Sighting;

  constructor(handle: QuotaHandle) {
    const { name, algorithm, memory, node } = handle;
    super(node.id + name, name, algorithm, new Counters(memory), new RollCall(memory), node);
    this.inventory = new Inventory(handle);
    this.policy = new SharedPolicy(memory, algorithm);
    this.sighting = new Sighting(handle);
  }

  limit(): Limit {
    return this.policy.read();
  }

  remaining(): number {
    return this.sighting.remaining(this.policy.terms());
  }
}

export function sourceOf(subject: unknown, index: number): Source {
  if (subject instanceof Limiter) return new LimiterSource(subject.gate.core);
  if (subject instanceof Quota) return new QuotaSource(subject.handle);
  throw invalid(`limits[${index}]`, 'a limiter or a quota', subject);
}
