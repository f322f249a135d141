// Which daemon speaks for each published limit. The newest file wins, for as long as its daemon lives.

import { z } from 'zod';
import { parseStored } from '../../fleet/global/redis.js';
import type { Snapshot } from './fleet-hash.js';

const CLAIM_LIFE_MS = 10_000;
/** Time for a daemon that still has a limit to take it over, before it is withdrawn. */
const TAKEOVER_MS = 1000;
/** Time for every daemon to come back after an outage, in which all their claims have run out. */
export const RETURN_MS = 5000;
/** The id of a claim to limits that have left a file. It has run out from the start. */
const RELEASED = 'released';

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
  /** Since when it has reached Redis without a break, by Redis's clock. */
  readonly inTouchSinceMs: number;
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
function succeeds(claim: Claim, me: Claimant, isGone: boolean): boolean {
  if (claim.id === me.id) return true;
  // Limits from flags have no file in common.
  if (me.path === '' || claim.path !== me.path) return false;
  if (isPredecessor(claim, me)) return isGone || me.isStarting;
  return isGone && claim.names.some((name) => me.limits.has(name));
}

export function resolveClaims(snapshot: Snapshot, me: Claimant): Resolution {
  const { nowMs, fields } = snapshot;
  const { limits, isStarting, inTouchSinceMs, ...identity } = me;
  const isSettled = nowMs - inTouchSinceMs >= RETURN_MS;
  const claims = claimsIn(snapshot);
  const holders = new Map(claims.flatMap((claim) => claim.holds.map((name) => [name, claim] as const)));
  const yields = ({ id, expiresMs, version }: Claim): boolean =>
    id === me.id || id === RELEASED || version < me.version || (expiresMs < nowMs && isSettled);

  const holds: string[] = [];
  const writes = new Map<string, string>();
  const lost = new Map<string, Claim>();
  for (const [name, limit] of limits) {
    const rival = holders.get(name);
    const wins = rival === undefined || yields(rival);
    if (wins) holds.push(name);
    if (fields.get(`file:${name}`) === limit) continue;
    if (wins) writes.set(name, limit);
    else lost.set(name, rival);
  }

  // Not withdrawn at once: until another daemon had put it back, nodes would follow their code.
  const released: string[] = [];
  for (const [name, claim] of holders) {
    if (limits.has(name)) continue;
    if (claim.id !== RELEASED) {
      if (succeeds(claim, me, isSettled && claim.expiresMs < nowMs)) released.push(name);
    } else if (nowMs - Math.max(claim.expiresMs, inTouchSinceMs) > TAKEOVER_MS) writes.set(name, '');
  }

  const own = claims.find(({ id }) => id === me.id);
  const isStale = own !== undefined && (own.version !== me.version || own.expiresMs - nowMs < CLAIM_LIFE_MS / 2);
  const made = [
    { ...identity, expiresMs: nowMs + CLAIM_LIFE_MS, names: [...limits.keys()], holds },
    { ...identity, id: RELEASED, expiresMs: nowMs, names: [], holds: released },
  ];
  return {
    claims: [
      ...without(claims, new Set([...holds, ...released, ...writes.keys()])),
      ...made.filter((claim) => claim.holds.length > 0),
    ],
    writes,
    lost,
    isDue: isStale || writes.size + released.length > 0 || holds.some((name) => holders.get(name)?.id !== me.id),
  };
}
