import { isImpossible } from '../../algorithms/limit.js';
import { lastReadingUs } from '../../clock/reader.js';
import { type ErrorCode, show, withCode } from '../../errors.js';
import { Due, NOISE_US } from '../cursor.js';

/** Why a call will not get its tokens. It becomes an `Error`, which is slow to make, only if a caller is to see one. */
export class Denial {
  private constructor(
    private readonly code: ErrorCode,
    readonly name: string,
    private readonly cause: string,
    private readonly retryAfterMs?: number,
  ) {}

  static impossible(name: string, cost: number, limit: number): Denial {
    const cause = isImpossible(limit, cost) ? `it holds at most ${limit}` : 'its rate is 0';
    return new Denial('TOKENWELL_IMPOSSIBLE', name, `can never admit a cost of ${cost}: ${cause}`);
  }

  static tooLate(name: string, delayMs: number): Denial {
    return new Denial('TOKENWELL_TIMEOUT', name, 'cannot admit the call within its timeout', Math.ceil(delayMs));
  }

  /** For a waiter whose turn the cursor has just put at `dueMs`. Nothing, if it may still be served. */
  static ofTurn(name: string, cost: number, limit: number, dueMs: number, deadlineUs: number): Denial | undefined {
    if (dueMs === Due.NEVER) return Denial.impossible(name, cost, limit);
    const isLate = dueMs > 0 && lastReadingUs() + dueMs * 1000 > deadlineUs + NOISE_US;
    return isLate ? Denial.tooLate(name, dueMs) : undefined;
  }

  static queueFull(name: string): Denial {
    return new Denial('TOKENWELL_QUEUE_FULL', name, 'has no room in its queue for another waiter');
  }

  static noRoom(name: string): Denial {
    return new Denial('TOKENWELL_TABLE_FULL', name, 'has no room to record this key: more than maxKeys are in use');
  }

  toError(): Error {
    const { code, name, cause, retryAfterMs } = this;
    const error = withCode(code, new Error(`Limit ${show(name)} ${cause}`));
    return retryAfterMs === undefined ? error : Object.assign(error, { retryAfterMs });
  }
}
