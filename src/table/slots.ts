import { Reference } from '../../native-layout/records.js';
import { Form, Half, Prelude, SlotOf, Word } from '../../native-layout/table.js';
import { growTo } from './growth.js';
import type { Heap } from './heap.js';
import type { Level } from './levels.js';
import { keyHashHalves, seenWord, seenWordHalves } from './scratch.js';

const seen = seenWord;
const seenHalves = seenWordHalves;
const hash = keyHashHalves;
const keyWord = new BigInt64Array(1);
const keyHalves = new Int32Array(keyWord.buffer);

export function joinHalves(high: number, low: number): number {
  return high * 2 ** 32 + (low >>> 0);
}

/** From the low 32 bits of each. */
function toWord(high: number, low: number): bigint {
  return BigInt.asIntN(64, (BigInt(high | 0) << 32n) + BigInt(low >>> 0));
}

/** The high half of the key word that makes the seen word the selected key's: the generations must agree. */
function ownKeyHigh(): number {
  return (seenHalves[Half.HIGH]! & Word.GENERATION_MASK) | (hash[Half.HIGH]! & Word.FINGERPRINT_MASK);
}

function isOwn(): boolean {
  return keyHalves[Half.LOW] === hash[Half.LOW] && keyHalves[Half.HIGH] === ownKeyHigh();
}

function seenBlock(): number {
  return seenHalves[Half.LOW]! & Reference.BLOCK_MASK;
}

function fenceIndex(): number {
  return Prelude.FENCES + (hash[Half.LOW]! & (Prelude.FENCE_COUNT - 1));
}

/**
 * One thread's access to the words of the table. It looks at one state word at a time, the *seen* word, and every
 * write is a CAS from that word.
 */
export class Slots {
  /** How many levels this thread knows to be open, and views that reach to their end. */
  depth = 0;
  words: BigInt64Array;
  halves: Int32Array;

  constructor(
    private readonly buffer: SharedArrayBuffer,
    private readonly heap: Heap,
    readonly levels: readonly Level[],
  ) {
    this.words = new BigInt64Array(buffer, 0, Prelude.BYTES / 8);
    this.halves = new Int32Array(buffer, 0, Prelude.BYTES / 4);
    this.loadDepth();
  }

  /** Whether a slot's key word has this low half, by a plain read. */
  mayBe(slot: number, low: number): boolean {
    return this.halves[(slot | SlotOf.KEY) << 1] === low;
  }

  loadDepth(): number {
    const depth = Atomics.load(this.halves, Prelude.DEPTH);
    if (depth !== this.depth) this.map(depth);
    return depth;
  }

  /** Opens the level after those known. False if there is none. */
  deepen(): boolean {
    if (this.depth === this.levels.length) return false;
    growTo(this.buffer, this.levels[this.depth]!.end * 8);
    // Publishes the level after its memory exists. If this fails, a rival has opened it.
    Atomics.compareExchange(this.halves, Prelude.DEPTH, this.depth, this.depth + 1);
    return true;
  }

  /** Visits the common slot and every slot of the open levels, for as long as `visit` returns true. */
  every(visit: (slot: number) => boolean): boolean {
    const end = this.levels[this.loadDepth() - 1]!.end;
    for (let slot = Prelude.BYTES / 8; slot < end; slot += SlotOf.WORDS) {
      if (!visit(slot)) return false;
    }
    return visit(Prelude.COMMON_SLOT);
  }

  /** A plain read, which may be stale or torn. It is good only as what a CAS expects, or once `isUnchanged`. */
  glance(slot: number): void {
    seen[0] = this.words[slot]!;
  }

  load(slot: number): void {
    seen[0] = Atomics.load(this.words, slot);
  }

  /** Glances at a slot, and says whether it looks like the selected key's. */
  glanceIfOwn(slot: number): boolean {
    const words = this.words;
    seen[0] = words[slot]!;
    keyWord[0] = words[slot | SlotOf.KEY]!;
    return isOwn();
  }

  /** Loads a slot, and says whether it is the selected key's. */
  loadIfOwn(slot: number): boolean {
    this.load(slot);
    keyWord[0] = Atomics.load(this.words, slot | SlotOf.KEY);
    return isOwn() && this.form() !== Form.VACANT;
  }

  /** Names the selected key in a slot that this thread has just turned over. False if the key word has changed. */
  rename(slot: number, previous: bigint): boolean {
    const own = toWord(ownKeyHigh(), hash[Half.LOW]!);
    // A CAS, so that a claimer who was paused here cannot rename a later tenant.
    return Atomics.compareExchange(this.words, slot | SlotOf.KEY, previous, own) === previous;
  }

  loadFence(): number {
    return Atomics.load(this.halves, fenceIndex());
  }

  /** Returns the value before. All threads' work on one key is ordered by this word. */
  crossFence(): number {
    return Atomics.add(this.halves, fenceIndex(), Prelude.FENCE_STEP);
  }

  isUnchanged(slot: number): boolean {
    return Atomics.load(this.words, slot) === seen[0];
  }

  form(): number {
    return seenHalves[Half.HIGH]! & Word.FORM_MASK;
  }

  /** Whether the seen word holds a bucket. */
  isLive(): boolean {
    return this.form() > Form.PENDING;
  }

  private generation(): number {
    return seenHalves[Half.HIGH]! & Word.GENERATION_MASK;
  }

  payload(): number {
    return joinHalves(seenHalves[Half.HIGH]! & Word.PAYLOAD_MASK, seenHalves[Half.LOW]!);
  }

  /** Copies the record of a seen word that is spilled, and returns its length. Only a write can confirm the copy. */
  glanceAtRecord(from?: number, to?: number): number {
    return this.heap.read(seenBlock(), from, to);
  }

  /** The same, confirmed. 0 if the slot has changed. */
  readRecord(slot: number): number {
    const length = this.glanceAtRecord();
    return this.confirm(slot) ? length : 0;
  }

  /** `isUnchanged` by a CAS that changes nothing, because a load would not keep plain reads of a record before it. */
  confirm(slot: number): boolean {
    const word = seen[0]!;
    return Atomics.compareExchange(this.words, slot, word, word) === word;
  }

  /** Gives the slot's tenant a new state. */
  write(slot: number, form: number, payload: number): boolean {
    return this.writeHalves(slot, form | (payload / 2 ** 32), payload | 0);
  }

  /** The same, from the form and payload as two 32-bit halves. */
  writeHalves(slot: number, high: number, low: number): boolean {
    return this.swap(slot, this.generation() | high, low);
  }

  /** The state is the first `length` of `recordFields`. */
  writeRecord(slot: number, length: number): boolean {
    const block = this.heap.write(length);
    const stamp = this.heap.stamp(block);
    const high = Form.SPILLED | (stamp >> (32 - Reference.BLOCK_BITS));
    if (this.writeHalves(slot, high, (stamp << Reference.BLOCK_BITS) | block)) return true;
    this.heap.free(block);
    return false;
  }

  /** Ends the slot's tenancy: from the next generation on, its key word no longer matches. */
  turnOver(slot: number, form: number, payload: number): boolean {
    return this.swap(slot, (this.generation() + Word.ONE_GENERATION) | form | (payload / 2 ** 32), payload | 0);
  }

  /** If it succeeds, the new word is the seen one. */
  private swap(slot: number, high: number, low: number): boolean {
    const expected = seen[0]!;
    const word = toWord(high, low);
    // The generation is part of the word, so a CAS that was paused cannot land on the slot's next tenant.
    if (Atomics.compareExchange(this.words, slot, expected, word) !== expected) return false;
    if (this.form() === Form.SPILLED) this.heap.free(seenBlock());
    seen[0] = word;
    return true;
  }

  // Views of a fixed length: ones that track a growing buffer must ask for its length at each access.
  private map(depth: number): void {
    const end = this.levels[depth - 1]!.end;
    this.words = new BigInt64Array(this.buffer, 0, end);
    this.halves = new Int32Array(this.buffer, 0, end * 2);
    this.depth = depth;
  }
}
