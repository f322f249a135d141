import { grant } from '../algorithms/usage.js';
import type { Decision } from '../limiter/decision.js';
import { Verb } from './global/protocol.js';
import { type Answer, type Ask, bareAnswer, Outcome, type Ticket } from './messages.js';

/** How often an ask is sent, if each time a thread stalls until the ask or its answer is too old to use. */
export const TRIES = 3;

const COVER_MARGIN_US = 10_000;

/** How late this thread has been reading its grants. After two stalls in a row there will be more. */
export class Lateness {
  /** How much longer than usual the next grant must keep. */
  coverUs = 0;
  private wasLate = false;

  /** Returns the lateness, or 0 for none. */
  note(lateUs: number): number {
    this.coverUs = lateUs > 0 && this.wasLate ? Math.max(1.25 * lateUs + COVER_MARGIN_US, 0.9 * this.coverUs) : 0;
    this.wasLate = lateUs > 0;
    return Math.max(0, lateUs);
  }
}

/** What a trip needs of the thread that makes it. */
export interface Traveller {
  readonly lateness: Lateness;
  nowUs(): number;
  /** Adds what is admitted to the answer's usage. */
  decideAll(ask: Ask, answer: Answer): Decision[];
  /** Counts the decision, and may put a better one in its place. */
  conclude(ask: Ask, cost: number, answer: Answer, made: Decision): Decision;
  giveBack(ask: Ask, tokens: number, withdrawnAtUs: number): void;
  submit(ticket: Ticket): void;
}

/** The calls of one turn of the loop that take from one key, or one call that peeks. */
export class Trip implements Ticket {
  readonly resolvers: ((decision: Decision) => void)[] = [];
  private tries = 1;

  constructor(
    private readonly traveller: Traveller,
    readonly ask: Ask,
    readonly timeoutMs: number,
  ) {}

  answer(answer: Answer): void {
    const { traveller, ask } = this;
    const usedBefore = answer.used;
    const made = traveller.decideAll(ask, answer);
    const granted = answer.used - usedBefore;
    const isUncovered = answer.outcome === Outcome.UNCOVERED;
    const lateUs = granted > 0 || isUncovered ? traveller.lateness.note(traveller.nowUs() - answer.usableUntilUs) : 0;
    const isSpoilt = granted > 0 && lateUs > ask.coverUs;
    // Tokens that have waited this long would break the bound.
    if (isSpoilt) this.giveBack(granted, answer);
    if (!isSpoilt && answer.outcome !== Outcome.AGAIN && !(isUncovered && lateUs === 0)) this.resolve(answer, made);
    else if (this.tries++ >= TRIES) this.answer(bareAnswer(Outcome.BUSY));
    else {
      ask.coverUs = traveller.lateness.coverUs;
      traveller.submit(this);
    }
  }

  afterthought(answer: Answer): void {
    if (answer.outcome !== Outcome.EXACT || this.ask.want !== Verb.TAKE) return;
    const usedBefore = answer.used;
    grant(answer, this.ask.costs, answer.terms);
    if (answer.used > usedBefore) this.giveBack(answer.used - usedBefore, answer);
  }

  private giveBack(granted: number, { terms, atUs }: Answer): void {
    this.traveller.giveBack(this.ask, granted + (this.ask.coverUs * terms.top) / terms.bottom, atUs);
  }

  private resolve(answer: Answer, made: Decision[]): void {
    const { traveller, ask, resolvers } = this;
    for (let i = 0; i < made.length; i++) resolvers[i]!(traveller.conclude(ask, ask.costs[i]!, answer, made[i]!));
  }
}
