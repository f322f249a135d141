import { Control, Counter, Header32, Header64, Lanes } from '../../native-layout/control.js';
import { Block, FreeList, RecordHead, Reference } from '../../native-layout/records.js';
import type { ErrorCode } from '../errors.js';
import { growTo } from './growth.js';
import { claimLane } from './lanes.js';
import { recordFields } from './scratch.js';

const GROWTH_BYTES = 65536;
/** Past this many fields, a bulk copy is worth the view that it needs. */
const MOST_BY_HAND = 200;
const BLOCK_BITS = BigInt(FreeList.BLOCK_BITS);

const fields = recordFields;

export class HeapFullError extends Error {
  readonly code: ErrorCode = 'TOKENWELL_TABLE_FULL';
  override readonly message = 'The limiter has no memory left for records';
}

export function unlessHeapFull<Result>(write: () => Result, instead: () => Result): Result {
  try {
    return write();
  } catch (error) {
    if (error instanceof HeapFullError) return instead();
    throw error;
  }
}

/** A record with this many fields takes 2^size blocks. */
function sizeOf(length: number): number {
  return 32 - Math.clz32(length >> 3);
}

/** The index of a record's first word. Blocks count from 1. */
function wordOf(block: number): number {
  return (Control.HEAP_OFFSET / 8 - Block.WORDS + Math.imul(block, Block.WORDS)) | 0;
}

/**
 * Immutable records, each known by its first block. A writer fills a record that it alone holds, publishes its block and
 * stamp with one CAS, and frees the record that it replaced. A thread killed in between costs the heap one record, and
 * nothing else.
 */
export class Heap {
  private readonly heads: BigUint64Array;
  /** Two views of the buffer, which reach to the end of every record that this thread has met. */
  private words!: Float64Array;
  private halves!: Int32Array;
  /** Where this thread keeps the record that it freed last, which spares the next write the free list. 0 for nowhere. */
  private readonly spareAt: number;

  constructor(private readonly buffer: SharedArrayBuffer) {
    const lane = claimLane(buffer);
    this.heads = new BigUint64Array(buffer, 8 * Header64.FREE_LISTS, Block.SIZES);
    this.spareAt = lane < Lanes.OWN ? Lanes.OFFSET / 4 + 2 * (lane * Lanes.WORDS + Counter.SPARE_RECORD) : 0;
    this.map();
  }

  /** Returns a new record of the first `length` of `recordFields`. */
  write(length: number): number {
    const block = this.takeSpare(length) || this.allocate(length);
    const at = wordOf(block);
    const words = this.words;
    this.halves[(at << 1) | RecordHead.LENGTH] = length;
    if (length > MOST_BY_HAND) words.set(fields.subarray(0, length), at + 1);
    else for (let i = 0; i < length; i++) words[at + 1 + i] = fields[i]!;
    return block;
  }

  /** Returns a new stamp for a record that this thread has just written. */
  stamp(block: number): number {
    const { halves } = this;
    const at = (wordOf(block) << 1) | RecordHead.STAMP;
    const stamp = (halves[at]! + 1) & Reference.STAMP_MASK;
    halves[at] = stamp;
    return stamp;
  }

  /**
   * Copies a record, or some of its fields, to `recordFields` and returns its whole length. Both hold only if the reference
   * is still published afterwards: the record may have been reused.
   */
  read(block: number, from = 0, to: number = Block.MOST_FIELDS): number {
    const length = this.lengthOf(block);
    const at = wordOf(block) + 1;
    if (length >= Block.WORDS) this.locate(block, length);
    const words = this.words;
    const end = Math.min(length, to);
    if (end - from > MOST_BY_HAND) fields.set(words.subarray(at + from, at + end), from);
    else for (let i = from; i < end; i++) fields[i] = words[at + i]!;
    return length;
  }

  /** Only for the thread whose CAS unpublished the record, or failed to publish it. */
  free(block: number): void {
    const { spareAt, halves } = this;
    const surplus = spareAt === 0 ? block : halves[spareAt]!;
    if (spareAt !== 0) halves[spareAt] = block;
    if (surplus !== 0) this.enlist(surplus);
  }

  private lengthOf(block: number): number {
    const at = this.locate(block, 0);
    return this.halves[(at << 1) | RecordHead.LENGTH]! & Block.MOST_FIELDS;
  }

  private takeSpare(length: number): number {
    const spare = this.spareAt === 0 ? 0 : this.halves[this.spareAt]!;
    if (spare === 0 || sizeOf(this.lengthOf(spare)) !== sizeOf(length)) return 0;
    this.halves[this.spareAt] = 0;
    if (length >= Block.WORDS) this.locate(spare, length);
    return spare;
  }

  private allocate(length: number): number {
    const block = this.reuse(sizeOf(length)) || this.extend(sizeOf(length));
    this.locate(block, length);
    return block;
  }

  private enlist(block: number): void {
    const size = sizeOf(this.lengthOf(block));
    for (;;) {
      const head = Atomics.load(this.heads, size);
      this.halves[(wordOf(block) << 1) | RecordHead.BELOW] = Number(BigInt.asUintN(FreeList.BLOCK_BITS, head));
      if (this.moveHead(size, head, block)) return;
    }
  }

  private reuse(size: number): number {
    for (;;) {
      const head = Atomics.load(this.heads, size);
      const block = Number(BigInt.asUintN(FreeList.BLOCK_BITS, head)) | 0;
      if (block === 0) return 0;
      const at = this.locate(block, 0);
      if (this.moveHead(size, head, this.halves[(at << 1) | RecordHead.BELOW]!)) return block;
    }
  }

  private moveHead(size: number, head: bigint, block: number): boolean {
    const moved = BigInt.asUintN(64, (((head >> BLOCK_BITS) + 1n) << BLOCK_BITS) | BigInt(block));
    // The change count fails a CAS that was paused while its block left the list and came back.
    return Atomics.compareExchange(this.heads, size, head, moved) === head;
  }

  private extend(size: number): number {
    for (;;) {
      const top = Atomics.load(this.halves, Header32.HEAP_TOP);
      const nextTop = top + (1 << size);
      const end = Control.HEAP_OFFSET + nextTop * Block.BYTES;
      if (end > this.buffer.maxByteLength) throw new HeapFullError();
      growTo(this.buffer, Math.min(Math.ceil(end / GROWTH_BYTES) * GROWTH_BYTES, this.buffer.maxByteLength));
      // The blocks exist before anyone holds them.
      if (Atomics.compareExchange(this.halves, Header32.HEAP_TOP, top, nextTop) === top) return top + 1;
    }
  }

  /** The index of a record's first word, within views that reach this many fields further. */
  private locate(block: number, length: number): number {
    const at = wordOf(block);
    if (at + length >= this.words.length) this.map();
    return at;
  }

  private map(): void {
    const words = this.buffer.byteLength / 8;
    this.words = new Float64Array(this.buffer, 0, words);
    this.halves = new Int32Array(this.buffer, 0, 2 * words);
  }
}
