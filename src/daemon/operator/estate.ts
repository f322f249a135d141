import type { Algorithm } from '../../algorithms/limit.js';
import type { PublishedLimit } from '../../fleet/global/protocol.js';
import type { Policy } from '../../fleet/policy.js';
import type { Subject } from '../../http/subject.js';
import type { Key } from '../../limiter/arguments.js';
import type { LimitUpdate } from '../../limiter/limits.js';

/** Totals since each node started. */
export interface Use {
  allowed: number;
  denied: number;
}

/** A limit in force. Nodes that enforce different limits under one name give one of these each. */
export type LimitStatus = PublishedLimit & Use & { name: string; source: Policy['source']; nodes: number };

export interface NodeStatus extends Use {
  readonly host: string;
  readonly pid: number;
  readonly limits: readonly (Use & { name: string; algorithm: Algorithm })[];
}

export interface Survey {
  readonly limits: LimitStatus[];
  readonly nodes: NodeStatus[];
}

/** What an operator works on: a fleet in Redis, or a daemon that limits on its own. */
export interface Estate {
  survey(): Promise<Survey>;
  subjectOf(limit: LimitStatus): Promise<Subject>;
  /** The view through which the key was last used, if that was a `withLimit` plan. */
  planOf(limit: LimitStatus, key: Key): Promise<Subject | undefined>;
  /** With no update, it clears the override. */
  override(limit: LimitStatus, update: LimitUpdate | undefined): Promise<void>;
  /** Removes what a daemon that has gone left published. */
  withdraw(name: string): Promise<void>;
}

export function totalOf(uses: readonly Use[]): Use {
  const sum = (field: keyof Use): number => uses.reduce((total, use) => total + use[field], 0);
  return { allowed: sum('allowed'), denied: sum('denied') };
}
