// From the fleet's hash to what an operator is shown.

import { z } from 'zod';
import { ALGORITHMS } from '../../../native-layout/control.js';
import { unescapeName } from '../../fleet/global/names.js';
import { parseStored } from '../../fleet/global/redis.js';
import { published, storedPolicy, usable } from '../../fleet/published.js';
import { type LimitStatus, type NodeStatus, type Survey, totalOf, type Use } from '../operator/estate.js';
import type { Snapshot } from './fleet-hash.js';

const LIMIT = z.looseObject({ algorithm: z.enum(ALGORITHMS) });
const QUOTA = LIMIT.extend({ name: z.string(), allowed: z.number(), denied: z.number() });
const NODE = z.object({ expiresMs: z.number(), host: z.string(), pid: z.number(), quotas: z.array(z.unknown()) });

/** What a later release may have written, and this one cannot read, is passed over. */
function readable<Value>(schema: z.ZodType<Value>, given: unknown): Value[] {
  const { success, data } = schema.safeParse(given);
  return success ? [data] : [];
}

export function surveyOf({ nowMs, fields }: Snapshot): Survey {
  const rows = new Map<string, LimitStatus>();
  const enter = (escaped: string, declared: z.output<typeof LIMIT>, use: Use | undefined): void => {
    const { algorithm } = declared;
    const [override, file] = ['override', 'file'].map((kind) => parseStored(fields.get(`${kind}:${escaped}`)));
    const policy = storedPolicy({ override, file }, algorithm) ?? usable(declared, algorithm, 'code');
    if (policy === undefined) return;
    const limit = { name: unescapeName(escaped), ...published(algorithm, policy), source: policy.source };
    const id = JSON.stringify(limit);
    const row = rows.get(id) ?? { ...limit, nodes: 0, allowed: 0, denied: 0 };
    rows.set(id, use === undefined ? row : { ...row, nodes: row.nodes + 1, ...totalOf([row, use]) });
  };

  const nodes: NodeStatus[] = [];
  for (const [field, text] of fields) {
    const [, kind, subject] = /^(node|file|override):(.*)/s.exec(field) ?? [];
    if (kind === undefined) continue;
    if (kind !== 'node') for (const limit of readable(LIMIT, parseStored(text))) enter(subject!, limit, undefined);
    for (const { expiresMs, host, pid, quotas } of kind === 'node' ? readable(NODE, parseStored(text)) : []) {
      if (expiresMs < nowMs) continue;
      const known = quotas.flatMap((quota) => readable(QUOTA, quota));
      for (const quota of known) enter(quota.name, quota, quota);
      const limits = known.map((each) => ({
        name: unescapeName(each.name),
        algorithm: each.algorithm,
        ...totalOf([each]),
      }));
      nodes.push({ host, pid, ...totalOf(limits), limits });
    }
  }
  return {
    limits: [...rows.values()].sort((a, b) => a.name.localeCompare(b.name, 'en') || b.nodes - a.nodes),
    nodes: nodes.sort((a, b) => a.host.localeCompare(b.host, 'en') || a.pid - b.pid),
  };
}
