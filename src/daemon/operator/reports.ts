// Results, as people read them.

import Table from 'cli-table3';
import prettyMs from 'pretty-ms';
import type { PublishedLimit } from '../../fleet/global/protocol.js';
import { printable } from '../escapes.js';
import type { LimitStatus, Survey } from './estate.js';
import type { Operation } from './names.js';
import type { Amended, Changed, Peeked, Results } from './operations.js';

function table(head: string[], rows: (string | number)[][]): string {
  const colAligns = head.map((_, column) => (typeof rows[0]?.[column] === 'number' ? 'right' : 'left'));
  const made = new Table({ head, colAligns, style: { head: [], border: [], compact: true } });
  for (const row of rows)
    made.push(row.map((cell) => (typeof cell === 'number' ? cell.toLocaleString('en') : printable(cell))));
  return made.toString();
}

/** JSON has turned an infinite time into null. */
function timeOf(ms: number | null): string {
  return Number.isFinite(ms) ? prettyMs(ms!, { secondsDecimalDigits: 1 }) : 'never';
}

function termsOf(limit: PublishedLimit): string {
  const per = prettyMs(limit.perMs, { separateMilliseconds: true, formatSubMilliseconds: true });
  return 'limit' in limit ? `${limit.limit} per ${per}` : `${limit.rate} per ${per}, burst ${limit.burst}`;
}

export function limitsReport(limits: readonly (PublishedLimit & { name: string })[]): string {
  return table(
    ['Limit', 'Algorithm', 'Terms'],
    limits.map((limit) => [limit.name, limit.algorithm, termsOf(limit)]),
  );
}

function statusReport({ limits, nodes }: Survey): string {
  if (limits.length === 0) return 'There are no limits and no live nodes. Is the prefix right?';
  const byLimit = table(
    ['Limit', 'Algorithm', 'In force', 'From', 'Nodes', 'Allowed', 'Denied'],
    limits.map((each) => [
      each.name,
      each.algorithm,
      termsOf(each),
      each.source,
      each.nodes,
      each.allowed,
      each.denied,
    ]),
  );
  const byNode = table(
    ['Node', 'PID', 'Limits', 'Allowed', 'Denied'],
    nodes.map((node) => [node.host, `${node.pid}`, node.limits.length, node.allowed, node.denied]),
  );
  return `${byLimit}\n${nodes.length > 0 ? byNode : 'There are no live nodes.'}`;
}

function verdictOf({ reason, retryAfterMs }: Peeked['limits'][number]): string {
  const wait = Number.isFinite(retryAfterMs) ? `retry in ${timeOf(retryAfterMs)}` : 'does not refill';
  if (reason === 'ok') return 'allowed';
  if (reason === 'cost') return 'refused: the cost is more than the limit ever allows';
  if (reason === 'capacity') return 'refused: there is no room for a new key';
  return `refused: ${reason === 'blocked' ? 'blocked' : 'used up'}, ${wait}`;
}

function peekReport({ limits }: Peeked): string {
  return table(
    ['Limit', 'In force', 'From', 'Remaining', 'Next call'],
    limits.map((each) => [each.name, termsOf(each.under), each.source, each.remaining, verdictOf(each)]),
  );
}

function changeReport(done: string): (result: Changed) => string {
  return ({ limits }) =>
    table(
      ['Limit', 'Result'],
      limits.map(({ name, error }) => [name, error ? `failed: ${error}` : done]),
    );
}

function amendReport({ before, after }: Amended): string {
  const rows = (when: string, limits: LimitStatus[]): string[][] =>
    limits.map((limit) => [when, limit.name, limit.algorithm, termsOf(limit), limit.source]);
  const now = after.length > 0 ? rows('now', after) : [['now', before[0]!.name, '', 'none', '']];
  return table(['', 'Limit', 'Algorithm', 'In force', 'From'], [...rows('was', before), ...now]);
}

export const REPORTS: { [Name in Operation]: (result: Results[Name]) => string } = {
  status: statusReport,
  peek: peekReport,
  reset: changeReport('reset'),
  block: changeReport('blocked'),
  set: amendReport,
  clear: amendReport,
};
