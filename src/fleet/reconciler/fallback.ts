import { isWindow } from '../../algorithms/limit.js';
import type { Terms } from '../../algorithms/usage.js';
import type { ClockReader } from '../../clock/reader.js';
import { Ledger } from '../global/ledger.js';
import { type Order, Status, Verb } from '../global/protocol.js';
import { type Answer, bareAnswer, Outcome } from '../messages.js';
import type { QuotaSettings } from '../options.js';

/** Both live on the heap, which a flood during an outage must not exhaust. */
const MOST_SHARES = 500_000;
const MOST_BLOCKS = 100_000;

function shareOf({ algorithm, top, bottom, burst: whole }: Terms, nodes: number): Terms {
  const burst = Math.max(Math.min(whole, 1), Math.floor(whole / nodes));
  return isWindow(algorithm)
    ? { algorithm, top: burst, bottom, burst }
    : { algorithm, top, bottom: bottom * nodes, burst };
}

/** Decides for one quota while its global bucket is out. Shares outlast an outage, so the next finds them as used. */
export class Fallback {
  private readonly shares: Ledger;
  private readonly blockedUntilUs = new Map<string, number>();
  private readonly utcOffsetUs: number;

  constructor(
    public settings: QuotaSettings,
    private readonly clock: ClockReader,
  ) {
    this.shares = new Ledger(Math.min(settings.maxKeys, MOST_SHARES), settings.evicts);
    this.utcOffsetUs = clock.utcOffsetUs();
  }

  /** Remembers whether the global bucket had the key blocked. */
  learn(bucket: string, blockedUs: number): void {
    const blocks = this.blockedUntilUs;
    if (blockedUs > 0) blocks.set(bucket, this.nowUs() + blockedUs);
    else if (blocks.size > 0) blocks.delete(bucket);
    if (blocks.size <= MOST_BLOCKS) return;
    const nowUs = this.nowUs();
    for (const [name, untilUs] of blocks) if (untilUs <= nowUs) blocks.delete(name);
    // Then the oldest, and enough of them that this is rare.
    for (const name of blocks.keys()) if (blocks.size > 0.9 * MOST_BLOCKS) blocks.delete(name);
  }

  decide(order: Order, nodes: number, cause: string): Answer {
    const nowUs = this.nowUs();
    const blockedUs = Math.max(0, (this.blockedUntilUs.get(order.bucket) ?? 0) - nowUs);
    const { onOutage } = this.settings;
    if (onOutage !== 'share' || blockedUs > 0) {
      const outcome = onOutage === 'allow' ? Outcome.ALLOW : Outcome.DENY;
      return bareAnswer(outcome, cause, order.terms, { used: 0, part: 0, blockedUs, atUs: Math.floor(nowUs) });
    }
    const terms = shareOf(order.terms, nodes);
    const verb = order.verb === Verb.PEEK ? Verb.PEEK : Verb.TAKE;
    const receipt = this.shares.apply({ ...order, verb, terms, sinceUs: 0, amount: 0, coverUs: 0 }, nowUs);
    return bareAnswer(receipt.status === Status.DONE ? Outcome.SHARE : Outcome.NO_SHARE, cause, terms, receipt);
  }

  refund(order: Order, nodes: number): void {
    this.shares.apply({ ...order, terms: shareOf(order.terms, nodes), sinceUs: 0 }, this.nowUs());
  }

  sweep(): void {
    this.shares.tidy(this.nowUs());
  }

  private nowUs(): number {
    return this.clock.nowUs() + this.utcOffsetUs;
  }
}
