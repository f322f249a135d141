import { Control, Counter, Header32, Header64, Lanes } from '../../native-layout/control.js';
import { Block, FreeList, Reference } from '../../native-layout/records.js';
import type { ErrorCode } from '../errors.js';
import { growTo } from './growth.js';
import { claimLane } from './lanes.js';
import { recordFields } from './scratch.js';

const GROWTH_BYTES = 65536;
const BLOCK_BITS = BigInt(FreeList.BLOCK_BITS);

const fields = recordFields;

export class HeapFullError extends Error {
  readonly code: ErrorCode = 'TOKENWELL_TABLE_FULL';
  override readonly message = 'The limiter has no memory left for records';
}

/** A record with this many fields takes 2^size blocks. */
function sizeOf(length: number): number {
  return 32 - Math.clz32(length >> 3);
}

function blockOf(reference: number): number {
  return reference & (Reference.BLOCKS - 1);
}

/**
 * Immutable records. A writer fills a record that it alone holds, publishes the reference with one CAS, and frees the
 * record that it replaced. A thread killed in between costs the heap one record, and nothing else.
 */
export class Heap {
  private readonly header32: Int32Array;
  private readonly heads: BigUint64Array;
  private words: Float64Array;
  /** Where this thread keeps the record that it freed last, which spares the next write the free list. 0 for nowhere. */
  private readonly spareAt: number;

  constructor(private readonly buffer: SharedArrayBuffer) {
    const lane = claimLane(buffer);
    this.header32 = new Int32Array(buffer, 0, Header32.HEAP_TOP + 1);
    this.heads = new BigUint64Array(buffer, 8 * Header64.FREE_LISTS, Block.SIZES);
    this.words = this.view();
    this.spareAt = lane < Lanes.OWN ? Lanes.OFFSET / 8 + lane * Lanes.WORDS + Counter.SPARE_RECORD : 0;
  }

  /** Returns the reference to a new record of the first `length` of `recordFields`. */
  write(length: number): number {
    const size = sizeOf(length);
    const reference = this.takeSpare(size) || this.reuse(size) || this.extend(size);
    const at = this.locate(reference, length);
    const words = this.words;
    words[at] = length;
    for (let i = 0; i < length; i++) words[at + 1 + i] = fields[i]!;
    return reference;
  }

  /**
   * Copies a record to `recordFields` and returns its length. Both hold only if the reference is still published
   * afterwards: the record may have been reused.
   */
  read(reference: number): number {
    const length = this.lengthOf(reference);
    const at = this.locate(reference, length) + 1;
    const words = this.words;
    for (let i = 0; i < length; i++) fields[i] = words[at + i]!;
    return length;
  }

  /** Only for the thread whose CAS unpublished the record, or failed to publish it. */
  free(reference: number): void {
    const { spareAt } = this;
    const stamped = reference + Reference.BLOCKS;
    const next = stamped < Reference.RANGE ? stamped : stamped - Reference.RANGE;
    const surplus = spareAt === 0 ? next : this.words[spareAt]!;
    if (spareAt !== 0) this.words[spareAt] = next;
    if (surplus !== 0) this.enlist(surplus);
  }

  private lengthOf(reference: number): number {
    const at = this.locate(reference, 0);
    return this.words[at]! & Block.MOST_FIELDS;
  }

  private takeSpare(size: number): number {
    const spare = this.spareAt === 0 ? 0 : this.words[this.spareAt]!;
    if (spare === 0 || sizeOf(this.lengthOf(spare)) !== size) return 0;
    this.words[this.spareAt] = 0;
    return spare;
  }

  private enlist(reference: number): void {
    const size = sizeOf(this.lengthOf(reference));
    const link = this.locate(reference, 0);
    const block = blockOf(reference);
    for (;;) {
      const head = Atomics.load(this.heads, size);
      // The link holds this record's stamp and the block below it on the list.
      this.words[link] = reference - block + Number(BigInt.asUintN(FreeList.BLOCK_BITS, head));
      if (this.moveHead(size, head, block)) return;
    }
  }

  private reuse(size: number): number {
    for (;;) {
      const head = Atomics.load(this.heads, size);
      const block = Number(BigInt.asUintN(FreeList.BLOCK_BITS, head));
      if (block === 0) return 0;
      const at = this.locate(block, 0);
      const link = this.words[at]!;
      const below = blockOf(link);
      if (this.moveHead(size, head, below)) return link - below + block;
    }
  }

  private moveHead(size: number, head: bigint, block: number): boolean {
    const moved = BigInt.asUintN(64, (((head >> BLOCK_BITS) + 1n) << BLOCK_BITS) | BigInt(block));
    // The change count fails a CAS that was paused while its block left the list and came back.
    return Atomics.compareExchange(this.heads, size, head, moved) === head;
  }

  private extend(size: number): number {
    for (;;) {
      const top = Atomics.load(this.header32, Header32.HEAP_TOP);
      const nextTop = top + (1 << size);
      const end = Control.HEAP_OFFSET + nextTop * Block.BYTES;
      if (end > this.buffer.maxByteLength) throw new HeapFullError();
      growTo(this.buffer, Math.min(Math.ceil(end / GROWTH_BYTES) * GROWTH_BYTES, this.buffer.maxByteLength));
      // The blocks exist before anyone holds them.
      if (Atomics.compareExchange(this.header32, Header32.HEAP_TOP, top, nextTop) === top) return top + 1;
    }
  }

  /** The index of a record's first word, within a view that reaches this many fields further. */
  private locate(reference: number, length: number): number {
    const at = Control.HEAP_OFFSET / 8 + (blockOf(reference) - 1) * Block.WORDS;
    if (at + length >= this.words.length) this.words = this.view();
    return at;
  }

  private view(): Float64Array {
    return new Float64Array(this.buffer, 0, this.buffer.byteLength / 8);
  }
}
