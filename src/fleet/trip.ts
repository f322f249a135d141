import type { Decision } from '../limiter/decision.js';
import { type Answer, type Ask, bareAnswer, Outcome, type Ticket } from './messages.js';

/** How often an ask is sent, if each time a thread stalls until the ask or its answer is too old to use. */
export const TRIES = 4;

/** What a trip needs of the thread that makes it. */
export interface Traveller {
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
    const lateUs = granted > 0 ? traveller.nowUs() - answer.usableUntilUs : 0;
    if (lateUs <= 0 && answer.outcome !== Outcome.AGAIN) {
      this.resolve(answer, made);
      return;
    }
    // Tokens that have waited this long would break the bound.
    if (lateUs > 0) traveller.giveBack(ask, granted, answer.atUs);
    // After two stalls in a row there will be more, so the next tokens must keep for longer.
    if (lateUs > 0 && this.tries > 1) ask.coverUs += 2 * lateUs + 1000 * this.timeoutMs;
    if (this.tries++ < TRIES) traveller.submit(this);
    else this.answer(bareAnswer(Outcome.BUSY));
  }

  afterthought(answer: Answer): void {
    const usedBefore = answer.used;
    this.traveller.decideAll(this.ask, answer);
    if (answer.outcome === Outcome.EXACT && answer.used > usedBefore)
      this.traveller.giveBack(this.ask, answer.used - usedBefore, answer.atUs);
  }

  private resolve(answer: Answer, made: Decision[]): void {
    const { traveller, ask, resolvers } = this;
    for (let i = 0; i < made.length; i++) resolvers[i]!(traveller.conclude(ask, ask.costs[i]!, answer, made[i]!));
  }
}
