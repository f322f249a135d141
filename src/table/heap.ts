import { Control, Header32 } from '../../native-layout/control.js';
import { Block, FreeList, type RecordOf, type RecordType, Reference } from '../../native-layout/records.js';
import { withCode } from '../errors.js';
import { growTo } from './growth.js';

const GROWTH_BYTES = 65536;
const BLOCK_BITS = BigInt(FreeList.BLOCK_BITS);

const bits = new BigUint64Array(1);
const double = new Float64Array(bits.buffer);

function blocksOf(type: RecordType): number {
  const words = Object.values(type.fields).reduce<number>((sum, field) => sum + (field === 'double' ? 1 : field), 1);
  return Math.ceil(words / Block.WORDS);
}

/**
 * Immutable records of one type. A writer fills a record that it alone holds, publishes the reference with one CAS,
 * and frees the record that it replaced. A thread killed in between costs the heap one record, and nothing else.
 */
export class Heap<Type extends RecordType> {
  private readonly header32: Int32Array;
  private readonly blocks: number;
  private words: BigUint64Array;

  constructor(
    private readonly buffer: SharedArrayBuffer,
    private readonly type: Type,
  ) {
    this.header32 = new Int32Array(buffer, 0, Header32.HEAP_TOP + 1);
    this.blocks = blocksOf(type);
    this.words = this.view();
  }

  /** Returns the reference to a new record. */
  write(record: RecordOf<Type>): number {
    const reference = this.reuse() || this.extend();
    let at = this.locate(reference) + 1;
    for (const name in this.type.fields) {
      const field = this.type.fields[name]!;
      if (field === 'double') {
        double[0] = record[name] as number;
        Atomics.store(this.words, at++, bits[0]!);
      } else {
        for (let i = 0, rest = record[name] as bigint; i < field; i++, rest >>= 64n)
          Atomics.store(this.words, at++, rest);
      }
    }
    return reference;
  }

  /** The result holds only if the reference is still published afterwards: the record may have been reused. */
  read(reference: number): RecordOf<Type> {
    const record: Record<string, number | bigint> = {};
    let at = this.locate(reference) + 1;
    for (const name in this.type.fields) {
      const field = this.type.fields[name]!;
      if (field === 'double') {
        bits[0] = Atomics.load(this.words, at++);
        record[name] = double[0]!;
      } else {
        let value = 0n;
        for (let i = field - 1; i >= 0; i--) value = (value << 64n) | Atomics.load(this.words, at + i);
        record[name] = value;
        at += field;
      }
    }
    return record as RecordOf<Type>;
  }

  /** Only for the thread whose CAS unpublished the record, or failed to publish it. */
  free(reference: number): void {
    const link = this.locate(reference);
    const block = reference % Reference.BLOCKS;
    const nextStamp = (reference - block + Reference.BLOCKS) % Reference.RANGE;
    for (;;) {
      const head = Atomics.load(this.words, this.type.freeList);
      // The link word holds this record's next stamp and the block below it on the list.
      Atomics.store(this.words, link, BigInt(nextStamp) + BigInt.asUintN(FreeList.BLOCK_BITS, head));
      if (this.moveHead(head, block)) return;
    }
  }

  private reuse(): number {
    for (;;) {
      const head = Atomics.load(this.words, this.type.freeList);
      const block = Number(BigInt.asUintN(FreeList.BLOCK_BITS, head));
      if (block === 0) return 0;
      const at = this.locate(block);
      const link = Number(Atomics.load(this.words, at));
      const below = link % Reference.BLOCKS;
      if (this.moveHead(head, below)) return link - below + block;
    }
  }

  private moveHead(head: bigint, block: number): boolean {
    const moved = (((head >> BLOCK_BITS) + 1n) << BLOCK_BITS) | BigInt(block);
    // The change count fails a CAS that was paused while its block left the list and came back.
    return Atomics.compareExchange(this.words, this.type.freeList, head, moved) === head;
  }

  private extend(): number {
    for (;;) {
      const top = Atomics.load(this.header32, Header32.HEAP_TOP);
      const end = Control.HEAP_OFFSET + (top + this.blocks) * Block.BYTES;
      if (end > this.buffer.maxByteLength) {
        throw withCode('TOKENWELL_TABLE_FULL', new Error('The limiter has no memory left for records'));
      }
      growTo(this.buffer, Math.min(Math.ceil(end / GROWTH_BYTES) * GROWTH_BYTES, this.buffer.maxByteLength));
      // The blocks exist before anyone holds them.
      if (Atomics.compareExchange(this.header32, Header32.HEAP_TOP, top, top + this.blocks) === top) return top + 1;
    }
  }

  /** The index of a record's first word, within a view that reaches its last. */
  private locate(reference: number): number {
    const at = Control.HEAP_OFFSET / 8 + ((reference % Reference.BLOCKS) - 1) * Block.WORDS;
    if (at + this.blocks * Block.WORDS > this.words.length) this.words = this.view();
    return at;
  }

  private view(): BigUint64Array {
    return new BigUint64Array(this.buffer, 0, this.buffer.byteLength / 8);
  }
}
