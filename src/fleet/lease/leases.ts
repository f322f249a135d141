import { Entry, LeaseTable, LeaseTotal, Page } from '../../../native-layout/quota.js';
import { Half, Word } from '../../../native-layout/table.js';
import { elapse, type Terms, type Usage } from '../../algorithms/usage.js';
import { ClockReader, lastReadingUs } from '../../clock/reader.js';
import type { Key } from '../../limiter/arguments.js';
import { seedOf } from '../../limiter/stamp.js';
import { KeyHasher } from '../../table/hash.js';
import { keyHashHalves, seenWord, seenWordHalves } from '../../table/scratch.js';
import type { QuotaHandle } from '../handle.js';

/** What `spend` returns in place of the stock that is left. */
export const enum Miss {
  NO_STOCK = -1,
  NO_ENTRY = -2,
}

/** After this long, a request for stock counts as lost with its thread, and another may be made. */
export const ASK_AGAIN_US = 50_000;

const hash = keyHashHalves;
const seen = seenWord;
const seenHalves = seenWordHalves;
const readingUs = lastReadingUs;

/**
 * One thread's access to a quota's leases. The table is a cache with one writer, the reconciler: losing an entry burns
 * its stock or costs a trip, and nothing else. Other threads only lower an entry's stock and leave hints.
 */
export class Leases {
  readonly clock: ClockReader;
  readonly tags: Int32Array;
  readonly words: BigInt64Array;
  readonly fields: Float64Array;
  /** Of the open entry: its first word, and that of its page in force. Its stock word is the seen one. */
  entry = 0;
  page = 0;
  nowUs = Number.NaN;
  private serial = 0;
  private readonly hasher: KeyHasher;
  /** A hot key comes again and again, and comparing it costs a third of hashing it. */
  private lastKey = '';
  private readonly lastHash = new Int32Array(2);
  private readonly totals: BigInt64Array;

  constructor({ memory, node }: QuotaHandle) {
    this.clock = new ClockReader(node.clock);
    this.hasher = new KeyHasher(seedOf(memory));
    this.hashAnew(this.lastKey);
    this.tags = new Int32Array(memory, LeaseTable.DIRECTORY_OFFSET, LeaseTable.ENTRIES);
    this.words = new BigInt64Array(memory, LeaseTable.ENTRIES_OFFSET);
    this.fields = new Float64Array(memory, LeaseTable.ENTRIES_OFFSET);
    this.totals = new BigInt64Array(memory, LeaseTotal.OFFSET, LeaseTotal.WORDS);
  }

  select(key: Key): void {
    const { lastHash } = this;
    if (key === undefined) hash[Half.LOW] = hash[Half.HIGH] = 0;
    else if (key === this.lastKey) {
      hash[Half.LOW] = lastHash[Half.LOW]!;
      hash[Half.HIGH] = lastHash[Half.HIGH]!;
    } else {
      this.hashAnew(key);
    }
  }

  /** The first of the entries that the selected key may have. */
  firstWay(): number {
    return (hash[Half.HIGH]! & (LeaseTable.SETS - 1)) * LeaseTable.WAYS;
  }

  tag(): number {
    return hash[Half.LOW]! | 1;
  }

  fingerprint(): number {
    return hash[Half.HIGH]! * (Word.FINGERPRINT_MASK + 1) + (hash[Half.LOW]! & Word.FINGERPRINT_MASK);
  }

  open(way: number): void {
    const entry = way * Entry.WORDS;
    seen[0] = this.words[entry + Entry.STOCK]!;
    if (entry !== this.entry || seenHalves[Half.HIGH] !== this.serial) {
      // A page is written before the word that picks it, so one atomic load of each serial makes its page safe to read.
      seen[0] = Atomics.load(this.words, entry + Entry.STOCK);
      this.entry = entry;
      this.serial = seenHalves[Half.HIGH]!;
    }
    this.page = entry + Entry.PAGES + (seenHalves[Half.HIGH]! & 1) * Entry.PAGE_WORDS;
  }

  /** Opens the selected key's entry for these terms, if it has one. */
  find(terms: Terms): boolean {
    const { tags, fields } = this;
    const first = this.firstWay();
    const tag = this.tag();
    for (let way = first; way < first + LeaseTable.WAYS; way++) {
      if (tags[way] !== tag) continue;
      this.open(way);
      const page = this.page;
      if (
        fields[page + Page.FINGERPRINT] === this.fingerprint() &&
        fields[page + Page.TOP] === terms.top &&
        fields[page + Page.BOTTOM] === terms.bottom &&
        fields[page + Page.BURST] === terms.burst
      )
        return true;
    }
    return false;
  }

  /** Of the open entry, expired tokens included. */
  count(): number {
    return seenHalves[Half.LOW]!;
  }

  /** The open entry's tokens that live past this time. */
  stockAt(us: number): number {
    const { fields, page } = this;
    if (us < fields[page + Page.OLDER_UNTIL]!) return this.count();
    return us < fields[page + Page.NEWER_UNTIL]! ? Math.min(this.count(), fields[page + Page.NEWER]!) | 0 : 0;
  }

  /** Takes the cost from the key's stock, and returns what is left, or a `Miss`. */
  spend(key: Key, cost: number, terms: Terms): number {
    this.select(key);
    while (this.find(terms)) {
      // In two steps that V8 inlines, because a double that is returned from a call is allocated.
      this.clock.read();
      this.nowUs = readingUs();
      const count = this.count();
      const stock = this.stockAt(this.nowUs);
      if (stock < cost || stock === 0) return Miss.NO_STOCK;
      const left = (stock - cost) | 0;
      const word = seen[0]!;
      const next = BigInt.asIntN(64, word - BigInt((count - left) | 0));
      // The serial is in the word, so this succeeds only if the page that was read is still in force.
      if (Atomics.compareExchange(this.words, this.entry + Entry.STOCK, word, next) !== word) continue;
      if (stock < count) this.noteExpired(count - stock);
      return left;
    }
    return Miss.NO_ENTRY;
  }

  /** Whether the page that was read is still the one in force. */
  isIntact(): boolean {
    const serial = seenHalves[Half.HIGH];
    seen[0] = Atomics.load(this.words, this.entry + Entry.STOCK);
    return seenHalves[Half.HIGH] === serial;
  }

  read(field: Page): number {
    return this.fields[this.page + field]!;
  }

  /** The global bucket now, if nobody has touched it since this node last saw it. */
  usage(terms: Terms): Usage {
    const usage = { used: this.read(Page.USED), part: this.read(Page.PART), blockedUs: this.read(Page.BLOCKED) };
    elapse(usage, this.nowUs - this.read(Page.SEEN_AT), terms);
    return usage;
  }

  noteMissed(tokens: number): void {
    this.fields[this.entry + Entry.MISSED]! += tokens;
  }

  /** True, about once for each lease, when it is time to ask for more. */
  claimAsk(left: number): boolean {
    const { fields, entry, nowUs } = this;
    if (left >= fields[entry + Entry.LOW_WATER]! && nowUs < fields[entry + Entry.ASK_AT]!) return false;
    this.arm(0, nowUs + ASK_AGAIN_US);
    return true;
  }

  /** Has the spending threads ask for more when the stock falls below a level, or is used after a time. */
  arm(lowWater: number, askAtUs: number): void {
    this.fields[this.entry + Entry.LOW_WATER] = lowWater;
    this.fields[this.entry + Entry.ASK_AT] = askAtUs;
  }

  total(total: LeaseTotal): number {
    return Number(Atomics.load(this.totals, total));
  }

  protected addTo(total: LeaseTotal, amount: number): void {
    if (amount > 0) Atomics.add(this.totals, total, BigInt(amount));
  }

  /** Only for the thread whose CAS took them out of the count, so that each token is counted once. */
  private noteExpired(tokens: number): void {
    this.noteMissed(-tokens);
    this.addTo(LeaseTotal.DROPPED, tokens);
  }

  private hashAnew(key: string): void {
    this.hasher.compute(key);
    this.lastKey = key;
    this.lastHash[Half.LOW] = hash[Half.LOW]!;
    this.lastHash[Half.HIGH] = hash[Half.HIGH]!;
  }
}
