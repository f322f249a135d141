import { Entry, LeaseTable, LeaseTotal, Page, Stocked } from '../../../native-layout/quota.js';
import { type Terms, type Usage, usUntil } from '../../algorithms/usage.js';
import { seenWord } from '../../table/scratch.js';
import { Inventory } from './inventory.js';

const seen = seenWord;

/** What one answer from the global bucket adds to an entry. */
export interface Delivery {
  readonly sentUs: number;
  readonly stock: number;
  readonly expiresUs: number;
  /** Whether the stock that is there stays. */
  readonly keeps: boolean;
  readonly trustedUntilUs: number;
  readonly shortUntilUs: number;
  readonly restockAtUs: number;
  readonly largest: number;
}

/** The reconciler's access to the leases: the only one that fills, clears and replaces entries. */
export class Shelf extends Inventory {
  /** For each entry, until when it is worth keeping. */
  private readonly wantedUntilUs = new Float64Array(LeaseTable.ENTRIES);

  /** The number of the open entry. */
  way(): number {
    return this.entry / Entry.WORDS;
  }

  /** Makes an empty entry for the selected key, in place of the one least worth keeping, and opens it. */
  claim(terms: Terms): void {
    const first = this.firstWay();
    let least = first;
    for (let way = first + 1; way < first + LeaseTable.WAYS; way++) {
      if (this.wantedUntilUs[way]! < this.wantedUntilUs[least]!) least = way;
    }
    this.empty(least);
    const page = this.sparePage();
    this.fields[page + Page.FINGERPRINT] = this.fingerprint();
    this.fields[page + Page.TOP] = terms.top;
    this.fields[page + Page.BOTTOM] = terms.bottom;
    this.fields[page + Page.BURST] = terms.burst;
    this.publish(0);
    this.tags[least] = this.tag();
    this.keepUntil(this.nowUs + 1);
  }

  keepUntil(us: number): void {
    const way = this.way();
    this.wantedUntilUs[way] = Math.max(this.wantedUntilUs[way]!, us);
  }

  collectMissed(): number {
    const missed = this.fields[this.entry + Entry.MISSED]!;
    this.noteMissed(-missed);
    return missed;
  }

  /** Forgets the selected key's entries under all terms, or all but the open one, which then stays open. */
  forgetOthers(butOpen: boolean): void {
    const kept = butOpen ? this.way() : -1;
    const first = this.firstWay();
    for (let way = first; way < first + LeaseTable.WAYS; way++) {
      if (way !== kept && this.tags[way] === this.tag()) this.empty(way);
    }
    if (butOpen) this.open(kept);
  }

  forgetAll(): void {
    this.tags.forEach((tag, way) => {
      if (tag !== 0) this.empty(way);
    });
  }

  /** Drops the stock that has all expired, which on a key that has gone quiet nobody else would. */
  dropExpired(onDrop: (way: number, tokens: number) => void): void {
    const nowUs = this.clock.nowUs();
    this.eachStocked(0, Stocked.WORDS, (way) => {
      this.open(way);
      const count = this.count();
      if (this.stockAt(nowUs) === 0 && this.recount(0n, 0, 0)) onDrop(way, count);
    });
  }

  /** Returns the count of tokens that the delivery met, expired ones included. */
  deliver(terms: Terms, usage: Usage, delivery: Delivery): number {
    const { fields, nowUs } = this;
    const { stock, expiresUs, keeps } = delivery;
    const page = this.sparePage();
    fields.copyWithin(page, this.page, this.page + Page.USED);
    fields[page + Page.USED] = usage.used;
    fields[page + Page.PART] = usage.part;
    fields[page + Page.BLOCKED] = usage.blockedUs;
    fields[page + Page.SEEN_AT] = nowUs;
    fields[page + Page.TRIP] = nowUs - delivery.sentUs;
    fields[page + Page.FULL_AT] = nowUs + usUntil(usage, 0, terms);
    fields[page + Page.TRUSTED_UNTIL] = delivery.trustedUntilUs;
    fields[page + Page.SHORT_UNTIL] = delivery.shortUntilUs;
    fields[page + Page.RESTOCK_AT] = delivery.restockAtUs;
    fields[page + Page.LARGEST] = delivery.largest;
    this.keepUntil(Math.max(stock > 0 ? expiresUs : 0, delivery.shortUntilUs, nowUs));
    this.addTo(LeaseTotal.GRANTS, Math.sign(stock));
    this.addTo(LeaseTotal.LEASED, stock);
    for (;;) {
      this.open(this.way());
      const count = this.count();
      const kept = keeps ? this.stockAt(nowUs) : 0;
      if (stock > 0) {
        // What is there becomes the older part, and dies with the first of its tokens to do so.
        const keptUntilUs = this.read(kept > this.read(Page.NEWER) ? Page.OLDER_UNTIL : Page.NEWER_UNTIL);
        fields[page + Page.OLDER_UNTIL] = kept > 0 ? Math.min(keptUntilUs, expiresUs) : expiresUs;
        fields[page + Page.NEWER_UNTIL] = expiresUs;
        fields[page + Page.NEWER] = stock;
      }
      if (this.publish(Math.min(kept + stock, Entry.MAX_STOCK), stock)) return count;
    }
  }

  /** Leaves both pages blank, so that the entry is no key's. */
  private empty(way: number): void {
    this.tags[way] = this.wantedUntilUs[way] = 0;
    do {
      this.open(way);
      this.blankSparePage();
    } while (!this.publish(0));
    this.blankSparePage();
    this.fields.fill(0, this.entry + Entry.ASK_AT, this.entry + Entry.PAGES);
  }

  private blankSparePage(): void {
    this.fields.fill(0, this.sparePage(), this.sparePage() + Entry.PAGE_WORDS);
  }

  private sparePage(): number {
    return 2 * (this.entry + Entry.PAGES) + Entry.PAGE_WORDS - this.page;
  }

  /** Puts the spare page in force with this count, and opens it. False if a thread has spent since the entry was opened. */
  private publish(count: number, delivered = 0): boolean {
    if (!this.recount(1n, count, delivered)) return false;
    this.page = this.sparePage();
    return true;
  }

  /** Swaps the stock word. Of the tokens that were there or are delivered, those beyond `count` are dropped. */
  private recount(serials: bigint, count: number, delivered: number): boolean {
    const word = seen[0]!;
    const before = this.count();
    const next = BigInt.asIntN(64, word + (serials << 32n) + BigInt((count - before) | 0));
    if (Atomics.compareExchange(this.words, this.entry + Entry.STOCK, word, next) !== word) return false;
    seen[0] = next;
    this.markStocked(this.way(), count > 0);
    this.addTo(LeaseTotal.DROPPED, before + delivered - count);
    return true;
  }
}
