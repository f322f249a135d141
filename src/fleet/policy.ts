import { PolicyPage, SOURCES } from '../../native-layout/quota.js';
import type { Algorithm, Limit } from '../algorithms/limit.js';
import { type Terms, toTerms } from '../algorithms/usage.js';

export interface Policy extends Limit {
  readonly source: (typeof SOURCES)[number];
}

/** The limit in force, which the reconciler writes and every thread reads. */
export class SharedPolicy {
  private readonly revisions: Int32Array;
  private readonly pages: Float64Array;
  private revision = -1;
  private policy!: Policy;
  private policyTerms!: Terms;

  constructor(
    buffer: SharedArrayBuffer,
    private readonly algorithm: Algorithm,
  ) {
    this.revisions = new Int32Array(buffer, 0, PolicyPage.REVISION + 1);
    this.pages = new Float64Array(buffer, PolicyPage.OFFSET, 2 * PolicyPage.WORDS);
  }

  read(): Policy {
    while (Atomics.load(this.revisions, PolicyPage.REVISION) !== this.revision) this.copy();
    return this.policy;
  }

  terms(): Terms {
    if (this.revisions[PolicyPage.REVISION] !== this.revision) this.read();
    return this.policyTerms;
  }

  write({ rate, perMs, burst, source }: Policy): void {
    const revision = Atomics.load(this.revisions, PolicyPage.REVISION) + 1;
    const page = (revision & 1) * PolicyPage.WORDS;
    this.pages[page + PolicyPage.RATE] = rate;
    this.pages[page + PolicyPage.PER_MS] = perMs;
    this.pages[page + PolicyPage.BURST] = burst;
    this.pages[page + PolicyPage.SOURCE] = SOURCES.indexOf(source);
    // Publishes the page.
    Atomics.store(this.revisions, PolicyPage.REVISION, revision);
  }

  /** The copy holds only if the revision is the same afterwards. */
  private copy(): void {
    this.revision = Atomics.load(this.revisions, PolicyPage.REVISION);
    const page = (this.revision & 1) * PolicyPage.WORDS;
    this.policy = Object.freeze({
      rate: this.pages[page + PolicyPage.RATE]!,
      perMs: this.pages[page + PolicyPage.PER_MS]!,
      burst: this.pages[page + PolicyPage.BURST]!,
      source: SOURCES[this.pages[page + PolicyPage.SOURCE]!]!,
    });
    this.policyTerms = toTerms(this.policy, this.algorithm);
  }
}
