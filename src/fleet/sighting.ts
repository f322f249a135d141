import { SightingPage } from '../../native-layout/quota.js';
import { available } from '../algorithms/limit.js';
import type { Terms } from '../algorithms/usage.js';
import { ClockReader } from '../clock/reader.js';
import { rulesOf } from './global/ledger.js';
import { type Order, type Receipt, Verb } from './global/protocol.js';
import type { Account } from './global/rules.js';
import type { QuotaHandle } from './handle.js';

/** A quota's common bucket as this node last saw it, which the reconciler writes and every thread can read. */
export class Sighting {
  private readonly clock: ClockReader;
  private readonly revisions: Int32Array;
  private readonly header: Float64Array;
  private readonly pages: readonly Float64Array[];

  constructor({ memory, node }: QuotaHandle) {
    this.clock = new ClockReader(node.clock);
    this.revisions = new Int32Array(memory, 0, SightingPage.REVISION + 1);
    this.header = new Float64Array(memory, 0, SightingPage.POLICY_SINCE + 1);
    this.pages = [0, 1].map(
      (page) => new Float64Array(memory, SightingPage.OFFSET + 8 * page * SightingPage.WORDS, SightingPage.WORDS),
    );
  }

  /** By the holder's clock. */
  notePolicy(sinceUs: number): void {
    this.header[SightingPage.POLICY_SINCE] = sinceUs;
  }

  /** For an order that was carried out. */
  note(order: Order, { used, part, blockedUs, atUs, entries }: Receipt): void {
    const { terms, isPlan } = order;
    const account: Account = { used, part, blockedUs, atUs, terms, isPlan, wasFullUs: 0, entries };
    // The receipt of a take tells of the bucket before it.
    if (order.verb === Verb.TAKE) rulesOf(terms).apply(account, order);
    this.write(account);
  }

  /** What a `peek` under these terms would find now, if nobody has touched the bucket since. Unseen, it is full. */
  remaining(terms: Terms): number {
    const page = this.copy();
    if (page === undefined) return terms.burst;
    const seen = accountOf(page, terms);
    const nowUs = seen.atUs + this.clock.nowUs() - page[SightingPage.SEEN_AT]!;
    const visit = { verb: Verb.PEEK, terms, isPlan: false, sinceUs: this.header[SightingPage.POLICY_SINCE]! };
    const { used, blockedUs } = rulesOf(terms).broughtForward(seen, visit, Math.max(seen.atUs, nowUs));
    return blockedUs > 0 ? 0 : available(terms.algorithm === 'leaky-bucket', terms.burst, used);
  }

  private write({ atUs, used, part, blockedUs, terms, isPlan, entries = [] }: Account): void {
    // Never 0 again.
    const revision = (Atomics.load(this.revisions, SightingPage.REVISION) + 1) | 0 || 2;
    const page = this.pages[revision & 1]!;
    const length = Math.min(entries.length, SightingPage.MOST_LENGTH);
    page[SightingPage.AT] = atUs;
    page[SightingPage.SEEN_AT] = this.clock.nowUs();
    page[SightingPage.USED] = used;
    page[SightingPage.PART] = part;
    page[SightingPage.BLOCKED] = blockedUs;
    page[SightingPage.TOP] = terms.top;
    page[SightingPage.BOTTOM] = terms.bottom;
    page[SightingPage.BURST] = terms.burst;
    page[SightingPage.IS_PLAN] = Number(isPlan);
    page[SightingPage.LENGTH] = length;
    for (let i = 0; i < length; i++) page[SightingPage.ENTRIES + i] = entries[entries.length - length + i]!;
    // Publishes the page.
    Atomics.store(this.revisions, SightingPage.REVISION, revision);
  }

  private copy(): Float64Array | undefined {
    for (;;) {
      const revision = Atomics.load(this.revisions, SightingPage.REVISION);
      if (revision === 0) return undefined;
      const page = this.pages[revision & 1]!;
      const copy = page.slice(0, SightingPage.ENTRIES + page[SightingPage.LENGTH]!);
      // A CAS that changes nothing, because a load would not keep the plain reads before it.
      if (Atomics.compareExchange(this.revisions, SightingPage.REVISION, revision, revision) === revision) return copy;
    }
  }
}

function accountOf(page: Float64Array, { algorithm }: Terms): Account {
  return {
    used: page[SightingPage.USED]!,
    part: page[SightingPage.PART]!,
    blockedUs: page[SightingPage.BLOCKED]!,
    atUs: page[SightingPage.AT]!,
    terms: {
      algorithm,
      top: page[SightingPage.TOP]!,
      bottom: page[SightingPage.BOTTOM]!,
      burst: page[SightingPage.BURST]!,
    },
    isPlan: page[SightingPage.IS_PLAN] === 1,
    wasFullUs: 0,
    entries: Array.from(page.subarray(SightingPage.ENTRIES)),
  };
}
