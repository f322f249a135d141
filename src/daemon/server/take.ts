// POST /v1/take

import { invalid, show } from '../../errors.js';
import { type Subject, type Toll, takeOne } from '../../http/subject.js';
import { checkKey, checkTokens } from '../../limiter/arguments.js';
import { allOf, type Soon, then } from '../../soon.js';
import { Failure } from '../failure.js';
import { DecisionsJson } from './decisions-json.js';

const MOST_IN_BATCH = 10_000;

export function unknownLimit(name: string, field?: string): Failure {
  return new Failure(`There is no limit named ${show(name)}`, 404, field);
}

/** Answers bodies with decisions. Its checks are by hand, since a schema's would cost more than the decisions. */
export class Taker {
  private readonly json = new DecisionsJson();

  constructor(
    private readonly subjects: ReadonlyMap<string, Subject>,
    private readonly implied: string | undefined,
  ) {}

  /** It throws, with nothing taken, if any part of the body is wrong. */
  take(body: unknown): Soon<string> {
    if (!Array.isArray(body)) return then(takeOne(this.tollOf(body, -1)), this.json.one);
    if (body.length > MOST_IN_BATCH) throw new Failure(`A batch has at most ${MOST_IN_BATCH} items`, 413);
    const tolls = body.map((item, index) => this.tollOf(item, index));
    return then(allOf(tolls.map(takeOne)), this.json.all);
  }

  private tollOf(item: unknown, index: number): Toll {
    let field = '';
    try {
      if (typeof item !== 'object' || item === null || Array.isArray(item))
        throw invalid(index < 0 ? 'The body' : 'An item', 'an object with limit, key and cost', item);
      for (field in item) {
        if (field !== 'limit' && field !== 'key' && field !== 'cost')
          throw new Error(`${show(field)} is unknown. The fields are limit, key and cost`);
      }
      const { limit = this.implied, key, cost = 1 } = item as Record<string, unknown>;
      field = 'limit';
      if (typeof limit !== 'string')
        throw limit === undefined ? new Error('limit is required') : invalid(field, "a limit's name", limit);
      const subject = this.subjects.get(limit);
      if (subject === undefined) throw unknownLimit(limit);
      field = 'key';
      if (key != null && typeof key !== 'string') throw invalid(field, 'a string, or null for the common bucket', key);
      checkKey(key ?? undefined);
      field = 'cost';
      checkTokens(field, cost);
      return [subject, key ?? undefined, cost];
    } catch (error) {
      const { message, status = 400 } = error as Failure;
      const name = field.slice(0, 40);
      if (index < 0) throw new Failure(message, status, name || undefined);
      throw new Failure(`[${index}]: ${message}`, status, name ? `[${index}].${name}` : `[${index}]`);
    }
  }
}
