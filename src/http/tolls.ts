// From a request to what it asks of each limit. A user's functions run one after the other, so none fails unheard.

import { invalid } from '../errors.js';
import { checkNames, checkTokens, type Key } from '../limiter/arguments.js';
import { MOST_ENTRIES } from '../limiter/entries.js';
import { type Soon, then } from '../soon.js';
import type { Clients } from './client.js';
import { fallbackKey, GONE, ownKey } from './keys.js';
import { checkFunction, type GuardOptions, LIMIT_OPTIONS, type LimitOptions } from './options.js';
import { checkSubject, isSubject, type Subject, type Toll } from './subject.js';

export type Reader<Req, Res, Value> = (request: Req, response: Res) => Soon<Value>;

function subjectReader<Req, Res>(at: string, { limiter }: LimitOptions<[Req, Res]>): Reader<Req, Res, Subject> {
  if (typeof limiter !== 'function') {
    const subject = checkSubject(`${at}limiter`, limiter, 'a limiter, a quota, or a function that picks one');
    return () => subject;
  }
  const check = (picked: unknown): Subject => checkSubject(`${at}limiter's result`, picked);
  return (request, response) => then(limiter(request, response), check);
}

function keyReader<Req, Res>(
  at: string,
  { key }: LimitOptions<[Req, Res]>,
  clients: Clients<Req>,
): Reader<Req, Res, Key> {
  if (key === false) return () => undefined;
  if (key === undefined) return (request) => clients.presentAddressOf(request) ?? GONE;
  checkFunction(`${at}key`, key, 'a function of the request, or false for the common bucket');
  return (request, response) =>
    then(key(request, response), (given) => ownKey(given) ?? fallbackKey(clients.presentAddressOf(request)));
}

function costReader<Req, Res>(at: string, { cost = 1 }: LimitOptions<[Req, Res]>): Reader<Req, Res, number> {
  if (typeof cost !== 'function') {
    checkTokens(`${at}cost`, cost);
    return () => cost;
  }
  const argument = `${at}cost's result`;
  const check = (given: unknown): number => {
    checkTokens(argument, given);
    return given;
  };
  return (request, response) => then(cost(request, response), check);
}

const NONE: readonly Toll[] = [];

function skipping<Req, Res>(
  at: string,
  { skip }: Pick<LimitOptions<[Req, Res]>, 'skip'>,
  read: Reader<Req, Res, readonly Toll[]>,
): Reader<Req, Res, readonly Toll[]> {
  checkFunction(`${at}skip`, skip);
  if (skip === undefined) return read;
  return (request, response) => then(skip(request, response), (skips) => (skips ? NONE : read(request, response)));
}

function limitReader<Req, Res>(
  at: string,
  options: LimitOptions<[Req, Res]>,
  clients: Clients<Req>,
): Reader<Req, Res, readonly Toll[]> {
  const subjectOf = subjectReader(at, options);
  const keyOf = keyReader(at, options, clients);
  const costOf = costReader(at, options);
  return skipping(at, options, (request, response) =>
    then(subjectOf(request, response), (subject) =>
      then(keyOf(request, response), (key) =>
        then(costOf(request, response), (cost): Toll[] => [[subject, key, cost]]),
      ),
    ),
  );
}

/** Its result is empty for a request that is skipped. */
export function tollsReader<Req, Res>(
  options: GuardOptions<[Req, Res]>,
  clients: Clients<Req>,
): Reader<Req, Res, readonly Toll[]> {
  const { limiter, limits, key, cost } = options;
  if (limits === undefined) return limitReader('', options as LimitOptions<[Req, Res]>, clients);
  if (limiter !== undefined) throw new TypeError('Give limiter or limits, but not both');
  if (!Array.isArray(limits) || limits.length === 0 || limits.length > MOST_ENTRIES)
    throw invalid('limits', `a list of 1 to ${MOST_ENTRIES} limits`, limits);
  const readers = limits.map((each, index) => {
    const limit = (isSubject(each) ? { limiter: each } : each) as LimitOptions<[Req, Res]>;
    checkNames(limit, LIMIT_OPTIONS);
    return limitReader(`limits[${index}].`, { ...limit, key: limit.key ?? key, cost: limit.cost ?? cost }, clients);
  });
  const all = readers.reduce(
    (first, second) => (request, response) =>
      then(first(request, response), (some) => then(second(request, response), (more) => [...some, ...more])),
  );
  return skipping('', options, all);
}
