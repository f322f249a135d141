// What an operator can ask. Requests and results are JSON, so the command line and the daemon's endpoints share them.

import { z } from 'zod';
import { ALGORITHMS } from '../../../native-layout/control.js';
import { show } from '../../errors.js';
import type { PublishedLimit } from '../../fleet/global/protocol.js';
import { asOptions, published } from '../../fleet/published.js';
import { limitOf, type Subject } from '../../http/subject.js';
import type { Decision } from '../../limiter/decision.js';
import { parseLimit } from '../../limiter/limits.js';
import { MAX_KEY_LENGTH } from '../../table/hash.js';
import { duration, fieldName, type Problem, parseWith, text, whole } from '../config/fields.js';
import { AMOUNTS } from '../config/schema.js';
import { Failure, messageOf } from '../failure.js';
import type { Estate, LimitStatus, Survey } from './estate.js';
import type { Operation } from './names.js';

export interface Peeked {
  readonly limits: (Decision & { source: LimitStatus['source'] | 'plan'; under: PublishedLimit })[];
}

export interface Changed {
  readonly limits: { name: string; error?: string }[];
}

export interface Amended {
  readonly before: LimitStatus[];
  readonly after: LimitStatus[];
}

/** A key of null is the common bucket. */
const BUCKET = {
  key: z.string().max(MAX_KEY_LENGTH, `must be at most ${MAX_KEY_LENGTH} characters long`).nullable(),
  only: z.array(z.string()).min(1, 'is empty').optional(),
};

const REQUESTS = {
  status: z.strictObject({}),
  peek: z.strictObject({ ...BUCKET, cost: whole(0, Number.MAX_SAFE_INTEGER).optional() }),
  reset: z.strictObject(BUCKET),
  block: z.strictObject({ ...BUCKET, for: duration.refine((ms) => ms > 0, 'must be longer than 0') }),
  set: z.strictObject({ name: text, algorithm: z.enum(ALGORITHMS).optional(), ...AMOUNTS }),
  clear: z.strictObject({ name: text, published: z.boolean().optional() }),
};

type Request<Name extends Operation> = z.output<(typeof REQUESTS)[Name]>;

export interface Results {
  status: Survey;
  peek: Peeked;
  reset: Changed;
  block: Changed;
  set: Amended;
  clear: Amended;
}

async function select(estate: Estate, names: readonly string[] | undefined): Promise<LimitStatus[]> {
  const { limits } = await estate.survey();
  const unknown = names?.find((name) => !limits.some((limit) => limit.name === name));
  if (unknown !== undefined) throw new Failure(`There is no limit named ${show(unknown)}. \`status\` lists them`, 404);
  if (limits.length === 0) throw new Failure('There are no limits. Is the prefix right?', 404);
  return limits.filter(({ name }) => names?.includes(name) ?? true);
}

async function peek(estate: Estate, { key, only, cost }: Request<'peek'>): Promise<Peeked> {
  const limits: Peeked['limits'] = [];
  for (const limit of await select(estate, only)) {
    const plan = await estate.planOf(limit, key ?? undefined);
    const subject = plan ?? (await estate.subjectOf(limit));
    const made = await subject.peek(key ?? undefined, cost);
    if (made.degraded) throw new Failure(`Redis did not answer for ${show(limit.name)}`, 503);
    limits.push({ ...made, source: plan ? 'plan' : limit.source, under: published(limit.algorithm, limitOf(subject)) });
  }
  return { limits };
}

/** One limit's failure does not spare the others. */
async function change(
  estate: Estate,
  only: string[] | undefined,
  act: (subject: Subject) => unknown,
): Promise<Changed> {
  const limits: Changed['limits'] = [];
  for (const limit of await select(estate, only)) {
    const error = await estate
      .subjectOf(limit)
      .then(act)
      .then(() => undefined, messageOf);
    limits.push({ name: limit.name, ...(error !== undefined && { error }) });
  }
  return { limits };
}

async function amend(estate: Estate, name: string, act: (before: LimitStatus[]) => Promise<void>): Promise<Amended> {
  const before = await select(estate, [name]);
  await act(before);
  return { before, after: (await estate.survey()).limits.filter((limit) => limit.name === name) };
}

function set(estate: Estate, { name, algorithm, ...amounts }: Request<'set'>): Promise<Amended> {
  const given = Object.fromEntries(Object.entries(amounts).filter(([, value]) => value !== undefined));
  if (Object.keys(given).length === 0) throw new Failure('Give at least one of rate, per, burst and limit', 400);
  return amend(estate, name, (before) => {
    const meant = before.filter((limit) => (algorithm ?? limit.algorithm) === limit.algorithm);
    const [limit] = meant;
    if (limit === undefined) throw new Failure(`${show(name)} is not a ${algorithm}, and set cannot make it one`, 409);
    const updates = new Set(meant.map((each) => JSON.stringify([each.algorithm, { ...asOptions(each), ...given }])));
    if (updates.size > 1)
      throw new Failure(`Nodes disagree about ${show(name)}. Give its algorithm and the whole limit`, 409);
    const update = { ...asOptions(limit), ...given };
    try {
      parseLimit(limit.algorithm, update, Number.NaN);
    } catch (error) {
      throw new Failure(messageOf(error), 400);
    }
    return estate.override(limit, update);
  });
}

const OPERATIONS: { [Name in Operation]: (estate: Estate, request: Request<Name>) => Promise<Results[Name]> } = {
  status: (estate) => estate.survey(),
  peek,
  reset: (estate, { key, only }) => change(estate, only, (subject) => subject.reset(key ?? undefined)),
  block: (estate, { key, only, for: ms }) => change(estate, only, (subject) => subject.block(key ?? undefined, ms)),
  set,
  clear: (estate, { name, published: isPublished }) =>
    amend(estate, name, ([limit]) => (isPublished ? estate.withdraw(name) : estate.override(limit!, undefined))),
};

function badRequest([problem]: Problem[]): Failure {
  const field = fieldName(problem!.path);
  return new Failure(`${field || 'The body'} ${problem!.message}`, 400, field || undefined);
}

export function parseRequest<Name extends Operation>(name: Name, given: unknown): Request<Name> {
  return parseWith<unknown>(REQUESTS[name], given, badRequest) as Request<Name>;
}

export async function operate<Name extends Operation>(
  estate: Estate,
  name: Name,
  given: unknown,
): Promise<Results[Name]> {
  return OPERATIONS[name](estate, parseRequest(name, given));
}
