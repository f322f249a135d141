// The kinds of value in a file, a flag or an operator's request. A file's values all arrive as text.

import { z } from 'zod';
import { durationMs } from '../../clock/duration.js';
import { show } from '../../errors.js';

const NUMBER = /^[-+]?(\d+(_\d+)*(\.\d*)?|\.\d+)([eE][-+]?\d+)?$/;
/** Nobody writes one and a half as 1.500, but many write fifteen hundred so. */
const THOUSANDS = /^[1-9]\d{0,2}\.\d\d0$/;

function refuse(context: z.RefinementCtx, message: string): never {
  context.addIssue({ code: 'custom', message });
  return z.NEVER;
}

export const text = z.string().min(1, 'is empty');

export const number = z
  .union([z.number(), z.string().meta({ pattern: `${NUMBER.source}|\\$\\{` })], 'must be a number')
  .transform((given, context) => {
    if (typeof given === 'number') return given;
    const digits = given.trim();
    if (THOUSANDS.test(digits))
      return refuse(context, `is ambiguous: write ${digits.replace('.', '')} or ${Number(digits)}, not ${digits}`);
    if (NUMBER.test(digits)) return Number(digits.replaceAll('_', ''));
    return refuse(context, `must be a number such as 1000 or 0.5, but got ${show(given)}`);
  });

export function whole(least: number, most: number): typeof number {
  const isWithin = (value: number): boolean => Number.isInteger(value) && value >= least && value <= most;
  return number.refine(isWithin, `must be a whole number from ${least} to ${most}`);
}

/** Gives milliseconds. A bare number is refused, since whoever writes `per: 60` seldom means 60 ms. */
export const duration = z
  .union([z.string(), z.literal(0)], "must be a duration with its unit, such as '500ms', '60s' or '1 minute'")
  .transform((given, context) => {
    const written = String(given).trim();
    if (written === '0') return 0;
    if (NUMBER.test(written)) return refuse(context, `has no unit: write ${written}s or ${written}ms`);
    try {
      return durationMs('', written);
    } catch (error) {
      const { message } = error as Error;
      if (message.includes('ambiguous')) return refuse(context, message.trim());
      return refuse(context, `must be a duration such as '500ms', '60s' or '1 minute', but got ${show(given)}`);
    }
  });

/** Editors see a boolean, and the daemon its text. */
export function flag<Value extends boolean>(value: Value): z.ZodType<Value> {
  return z.literal([value, `${value}`]).transform(() => value);
}

export interface Problem {
  readonly path: readonly PropertyKey[];
  /** Whether the last step is a name that the schema does not have. */
  readonly isUnknown?: boolean;
  /** Whether the fault is a variable with no value, and not in the file. */
  readonly isUnset?: boolean;
  /** It reads on from the field's name. */
  readonly message: string;
}

const KINDS: Record<string, string> = { object: 'a map of fields', string: 'text', array: 'a list' };

// No message shows what was given, which may be a secret.
function describe(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === 'invalid_type')
    return issue.input === undefined ? 'is required' : `must be ${KINDS[issue.expected] ?? `a ${issue.expected}`}`;
  if (issue.code === 'invalid_value') return `must be one of ${issue.values.join(', ')}`;
  if (issue.code !== 'unrecognized_keys') return undefined;
  return `is unknown. The fields here are ${Object.keys((issue.inst as z.ZodObject).shape).join(', ')}`;
}

function problemsOf(issue: z.core.$ZodIssue): Problem[] {
  const { path, message } = issue;
  if (issue.code === 'unrecognized_keys')
    return issue.keys.map((key) => ({ path: [...path, key], message, isUnknown: true }));
  if (issue.code !== 'invalid_union') return [{ path, message }];
  // The branch that got past the kind of value is the one that was meant.
  const isMeant = (each: z.core.$ZodIssue): boolean => each.path.length > 0 || each.code === 'unrecognized_keys';
  const meant = issue.errors.find((issues) => issues.some(isMeant));
  return meant?.flatMap((each) => problemsOf({ ...each, path: [...path, ...each.path] })) ?? [{ path, message }];
}

/** `fail` makes the error. */
export function parseWith<Value>(schema: z.ZodType<Value>, given: unknown, fail: (all: Problem[]) => Error): Value {
  const result = schema.safeParse(given, { error: describe });
  if (result.success) return result.data;
  throw fail(result.error.issues.flatMap(problemsOf));
}

export function fieldName(path: readonly PropertyKey[]): string {
  return z.core.toDotPath(path);
}
