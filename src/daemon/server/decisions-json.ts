import type { Decision } from '../../limiter/decision.js';
import { asciiJson } from '../escapes.js';

const finite = (ms: number): number | null => (ms === Number.POSITIVE_INFINITY ? null : ms);

/** Writes decisions in under half the time of JSON.stringify, and in ASCII, whose length needs no count of bytes. */
export class DecisionsJson {
  /** By name and reason: the text up to the value of `limit`. */
  private readonly starts = new Map<string, Partial<Record<Decision['reason'], string>>>();

  readonly one = (made: Decision): string => {
    const end = made.degraded ? ',"degraded":true}' : ',"degraded":false}';
    return `${this.startOf(made)}${made.limit},"remaining":${made.remaining},"retryAfterMs":${finite(made.retryAfterMs)},"resetMs":${finite(made.resetMs)}${end}`;
  };

  readonly all = (decisions: readonly Decision[]): string => {
    let text = '[';
    for (let i = 0; i < decisions.length; i++)
      text += i === 0 ? this.one(decisions[i]!) : `,${this.one(decisions[i]!)}`;
    return `${text}]`;
  };

  private startOf({ allowed, name, reason }: Decision): string {
    const known = this.starts.get(name) ?? this.starts.set(name, {}).get(name)!;
    // Joined, so that it is one flat string.
    known[reason] ??= ['{"allowed":', allowed, ',"name":', asciiJson(name), ',"reason":"', reason, '","limit":'].join(
      '',
    );
    return known[reason];
  }
}
