// Which daemon speaks for each published limit. The newest file wins, for as long as its daemon lives.

import { z } from 'zod';
import { parseStored } from '../../fleet/global/redis.js';
import type { Snapshot } from './fleet-hash.js';

const CLAIM_LIFE_MS = 10_000;
/** Time for a daemon that still has a limit to take it over, before one that has dropped it withdraws it. */
const TAKEOVER_MS = 2000;

const CLAIM = z.looseObject({
  id: z.string(),
  host: z.string(),
  path: z.string(),
  /** When its limits last changed, in ms since 1970. */
  version: z.number(),
  expiresMs: z.number(),
  /** All the limits in its file, by their escaped names. */
  names: z.array(z.string()),
  /** Those that it speaks for. */
  holds: z.array(z.string()),
});

export type Claim = z.output<typeof CLAIM>;

export interface Claimant {
  readonly id: string;
  readonly host: string;
  readonly path: string;
  readonly version: number;
  /** Until it has first been through the claims. */
  readonly isStarting: boolean;
  /** As they are stored, by escaped name. */
  readonly limits: ReadonlyMap<string, string>;
}

export interface Resolution {
  readonly claims: Claim[];
  /** What must change in Redis. Empty text withdraws a limit. */
  readonly writes: Map<string, string>;
  /** Limits that this daemon's file has otherwise, and whose claim beats it. */
  readonly lost: Map<string, Claim>;
  readonly isDue: boolean;
}

export function claimsIn({ fields }: Snapshot): Claim[] {
  return z.array(CLAIM).safeParse(parseStored(fields.get('claims'))).data ?? [];
}

export function without(claims: readonly Claim[], names: ReadonlySet<string>): Claim[] {
  return claims
    .map((claim) => ({ ...claim, holds: claim.holds.filter((name) => !names.has(name)) }))
    .filter(({ holds }) => holds.length > 0);
}

/** This daemon before a restart, or a twin with the same file. */
export function isPredecessor(claim: Claim, me: Pick<Claimant, 'host' | 'path'>): boolean {
  return claim.path === me.path && claim.host === me.host;
}

/** Whether this daemon's file replaces the claim's, so that a limit which only the claim has was removed. */
function succeeds(claim: Claim, me: Claimant, nowMs: number): boolean {
  if (claim.id === me.id) return true;
  const isGone = claim.expiresMs + TAKEOVER_MS < nowMs;
  // Limits from flags have no file in common.
  if (me.path === '' || claim.path !== me.path) return false;
  if (isPredecessor(claim, me)) return isGone || me.isStarting;
  return isGone && claim.names.some((name) => me.limits.has(name));
}

export function resolveClaims(snapshot: Snapshot, me: Claimant): Resolution {
  const { nowMs, fields } = snapshot;
  const { limits, isStarting, ...identity } = me;
  const claims = claimsIn(snapshot);
  const holders = new Map(claims.flatMap((claim) => claim.holds.map((name) => [name, claim] as const)));
  const holds: string[] = [];
  const writes = new Map<string, string>();
  const lost = new Map<string, Claim>();
  for (const [name, limit] of limits) {
    const rival = holders.get(name);
    const wins = rival === undefined || rival.id === me.id || rival.expiresMs < nowMs || rival.version < me.version;
    if (wins) holds.push(name);
    if (fields.get(`file:${name}`) === limit) continue;
    if (wins) writes.set(name, limit);
    else lost.set(name, rival);
  }
  for (const claim of claims.filter((each) => succeeds(each, me, nowMs)))
    for (const name of claim.holds) if (!limits.has(name)) writes.set(name, '');

  const own = claims.find(({ id }) => id === me.id);
  const isStale = own !== undefined && (own.version !== me.version || own.expiresMs - nowMs < CLAIM_LIFE_MS / 2);
  const mine = { ...identity, expiresMs: nowMs + CLAIM_LIFE_MS, names: [...limits.keys()], holds };
  const others = without(claims, new Set([...holds, ...writes.keys()]));
  return {
    claims: holds.length > 0 ? [...others, mine] : others,
    writes,
    lost,
    isDue: isStale || writes.size > 0 || holds.some((name) => holders.get(name) !== own || own === undefined),
  };
}
