import { BUCKET_RECORD, type RecordOf } from '../../native-layout/records.js';
import { Form, Half, Prelude, SetOf, Word } from '../../native-layout/table.js';
import { growTo } from './growth.js';
import { Heap } from './heap.js';
import { tableBytes } from './levels.js';

export type Spill = RecordOf<typeof BUCKET_RECORD>;

export function joinHalves(high: number, low: number): number {
  return high * 2 ** 32 + (low >>> 0);
}

/**
 * One thread's access to the words of the table. It looks at one state word at a time, the *seen* word, and every
 * write is a CAS from that word.
 */
export class Slots {
  /** Element 0 is the seen word. */
  readonly seen = new BigInt64Array(1);
  readonly seenHalves = new Int32Array(this.seen.buffer);
  /** The levels that this thread knows to be open, and views that reach to their end. */
  depth = 0;
  words: BigInt64Array;
  halves: Int32Array;
  /** For each level, the 64-bit index of its first word, and its sets per unit of a 31-bit hash. */
  private readonly starts: Int32Array;
  private readonly scales: Float64Array;
  private readonly spills: Heap<typeof BUCKET_RECORD>;

  constructor(
    private readonly buffer: SharedArrayBuffer,
    control: SharedArrayBuffer,
    readonly levels: readonly number[],
  ) {
    this.starts = Int32Array.from(levels, (_, level) => this.bytesAt(level) / 8);
    this.scales = Float64Array.from(levels, (sets) => sets / 2 ** 31);
    this.spills = new Heap(control, BUCKET_RECORD);
    this.words = new BigInt64Array(buffer, 0, Prelude.BYTES / 8);
    this.halves = new Int32Array(buffer, 0, Prelude.BYTES / 4);
    this.loadDepth();
  }

  /** The first slot of a key's set in one level. */
  setOf(level: number, high: number, low: number): number {
    const set = (((high + Math.imul(level, low)) >>> 1) * this.scales[level]!) | 0;
    return (this.starts[level]! + Math.imul(set, SetOf.WORDS) + SetOf.WAYS) | 0;
  }

  loadDepth(): number {
    const depth = Atomics.load(this.halves, Prelude.DEPTH);
    if (depth !== this.depth) this.map(depth);
    return depth;
  }

  /** Opens the level after those known. False if there is none. */
  deepen(): boolean {
    if (this.depth === this.levels.length) return false;
    growTo(this.buffer, this.bytesAt(this.depth + 1));
    // Publishes the level after its memory exists. If this fails, a rival has opened it.
    Atomics.compareExchange(this.halves, Prelude.DEPTH, this.depth, this.depth + 1);
    return true;
  }

  /** Visits the common slot and every slot of the open levels. */
  forEach(visit: (slot: number) => void): void {
    visit(Prelude.COMMON_SLOT);
    const end = this.bytesAt(this.loadDepth()) / 8;
    for (let first = Prelude.BYTES / 8 + SetOf.WAYS; first < end; first += SetOf.WORDS) {
      for (let slot = first; slot < first + SetOf.WAYS; slot++) visit(slot);
    }
  }

  /** A plain read, which may be stale or torn. It is good only as what a CAS expects, or once `isUnchanged`. */
  glance(slot: number): void {
    this.seen[0] = this.words[slot]!;
  }

  load(slot: number): void {
    this.seen[0] = Atomics.load(this.words, slot);
  }

  isUnchanged(slot: number): boolean {
    return Atomics.load(this.words, slot) === this.seen[0];
  }

  form(): number {
    return this.seenHalves[Half.HIGH]! & Word.FORM_MASK;
  }

  generation(): number {
    return this.seenHalves[Half.HIGH]! & Word.GENERATION_MASK;
  }

  payload(): number {
    return joinHalves(this.seenHalves[Half.HIGH]! & Word.PAYLOAD_MASK, this.seenHalves[Half.LOW]!);
  }

  /** The record of a seen word that is spilled, or undefined if the slot has changed. */
  readSpill(slot: number): Spill | undefined {
    const spill = this.spills.read(this.payload());
    return this.isUnchanged(slot) ? spill : undefined;
  }

  /** Gives the slot's tenant a new state. */
  write(slot: number, form: number, payload: number): boolean {
    return this.swap(slot, this.generation() | form, payload);
  }

  writeSpill(slot: number, spill: Spill): boolean {
    const reference = this.spills.write(spill);
    if (this.write(slot, Form.SPILLED, reference)) return true;
    this.spills.free(reference);
    return false;
  }

  /** Ends the slot's tenancy: from the next generation on, its key word no longer matches. */
  turnOver(slot: number, form: number, payload: number): boolean {
    return this.swap(slot, (this.generation() + Word.ONE_GENERATION) | form, payload);
  }

  /** If it succeeds, the new word is the seen one. */
  private swap(slot: number, tag: number, payload: number): boolean {
    const expected = this.seen[0]!;
    const word = BigInt.asIntN(64, (BigInt(tag | (payload / 2 ** 32)) << 32n) + BigInt(payload >>> 0));
    // The generation is part of the word, so a CAS that was paused cannot land on the slot's next tenant.
    if (Atomics.compareExchange(this.words, slot, expected, word) !== expected) return false;
    if (this.form() === Form.SPILLED) this.spills.free(this.payload());
    this.seen[0] = word;
    return true;
  }

  private bytesAt(depth: number): number {
    return tableBytes(this.levels.slice(0, depth));
  }

  // Views of a fixed length: ones that track a growing buffer are several times slower.
  private map(depth: number): void {
    const bytes = this.bytesAt(depth);
    this.words = new BigInt64Array(this.buffer, 0, bytes / 8);
    this.halves = new Int32Array(this.buffer, 0, bytes / 4);
    this.depth = depth;
  }
}
