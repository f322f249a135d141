// The names under which buckets are stored. docs/redis.md promises them.

import { createHash } from 'node:crypto';
import type { Algorithm } from '../../algorithms/limit.js';
import type { Key } from '../../limiter/arguments.js';

const LONGEST_KEY = 128;

const SEGMENTS: Record<Algorithm, string> = {
  'token-bucket': 'tb',
  'leaky-bucket': 'lb',
  'fixed-window': 'fw',
  'sliding-window': 'sw',
  'sliding-log': 'sl',
};

// Without braces a key cannot pick its shard, and with each code unit spelt out no two keys share a name.
const UNSAFE_IN_KEY = /[^!-~]|[#%{}]/g;
const UNSAFE_IN_NAME = /[^\w.-]/g;

function escapeUnit(unit: string): string {
  return `%${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

export function escapeName(name: string): string {
  return name.replace(UNSAFE_IN_NAME, escapeUnit);
}

export function unescapeName(escaped: string): string {
  return escaped.replace(/%([\da-f]{4})/g, (_, digits: string) => String.fromCharCode(Number.parseInt(digits, 16)));
}

export function bucketName(escapedName: string, algorithm: Algorithm, key: Key): string {
  const common = `${escapedName}:${SEGMENTS[algorithm]}`;
  if (key === undefined) return common;
  const text = key.length > LONGEST_KEY ? key : key.replace(UNSAFE_IN_KEY, escapeUnit);
  if (text.length <= LONGEST_KEY) return `${common}:${text}`;
  return `${common}:#${createHash('sha256').update(key, 'utf16le').digest('hex')}`;
}
