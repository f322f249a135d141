// Named fields and wide integers, in and out of `recordFields`.

import { type Fields, LIMB_BITS, type RecordOf } from '../../native-layout/records.js';
import { recordFields } from './scratch.js';

const LIMB_MASK = (1n << LIMB_BITS) - 1n;

export function lengthOf(type: Fields): number {
  return Object.values(type).reduce<number>((sum, field) => sum + (field === 'double' ? 1 : field), 0);
}

/** Returns the length. */
export function packFields<Type extends Fields>(type: Type, record: RecordOf<Type>): number {
  let at = 0;
  for (const name in type) {
    const field: Fields[string] = type[name]!;
    if (field === 'double') recordFields[at++] = record[name] as number;
    else {
      for (let i = 0, rest = record[name] as bigint; i < field; i++, rest >>= LIMB_BITS)
        recordFields[at++] = Number(rest & LIMB_MASK);
    }
  }
  return at;
}

export function unpackFields<Type extends Fields>(type: Type): RecordOf<Type> {
  const record: Record<string, number | bigint> = {};
  let at = 0;
  for (const name in type) {
    const field: Fields[string] = type[name]!;
    if (field === 'double') record[name] = recordFields[at++]!;
    else {
      let value = 0n;
      let i = field - 1;
      // Each step allocates, and the top limbs are mostly empty.
      while (i >= 0 && recordFields[at + i] === 0) i--;
      if (i >= 0) value = BigInt(recordFields[at + i]!);
      while (--i >= 0) value = (value << LIMB_BITS) + BigInt(recordFields[at + i]!);
      record[name] = value;
      at += field;
    }
  }
  return record as RecordOf<Type>;
}
