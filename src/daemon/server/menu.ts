// What a serving thread needs to know. All of it survives a structured clone.

import type { QuotaHandle } from '../../fleet/handle.js';
import { attachQuota } from '../../fleet/quota.js';
import type { Subject } from '../../http/subject.js';
import type { LimiterHandle } from '../../limiter/handle.js';
import { attachLimiter } from '../../limiter/limiter.js';
import type { LimitSettings, Settings } from '../config/settings.js';
import type { Operation } from '../operator/names.js';

export interface Menu extends Pick<Settings, 'forwardAuth' | 'adminToken'> {
  readonly limits: readonly { readonly handle: LimiterHandle | QuotaHandle; readonly key: LimitSettings['key'] }[];
  /** The limit for a request that names none. Only flags give one, since a file may gain a second limit. */
  readonly implied: string | undefined;
  /** False once the daemon has been told to stop. */
  readonly isReady: boolean;
}

/** What only the main thread can answer. */
export type Errand =
  { readonly kind: 'metrics' } | { readonly kind: 'operate'; readonly name: Operation; readonly body: unknown };

export interface Reply {
  readonly status: number;
  readonly type: string;
  readonly body: string;
}

/** It never rejects. */
export type Office = (errand: Errand) => Promise<Reply>;

export function subjectsOf({ limits }: Menu): Map<string, Subject> {
  return new Map(
    limits.map(({ handle }) => [handle.name, 'node' in handle ? attachQuota(handle) : attachLimiter(handle)]),
  );
}
