// A limiter takes four memory mappings. Linux allows a process only so many, and V8 aborts when it cannot get one.

import { readFileSync } from 'node:fs';
import { withCode } from '../errors.js';

const CHECK_EVERY = 256;
const KEEP_FREE = 8192;

let sinceCheck = 0;

function freeMappings(): number {
  try {
    const allowed = Number(readFileSync('/proc/sys/vm/max_map_count', 'latin1'));
    return allowed - readFileSync('/proc/self/maps', 'latin1').split('\n').length;
  } catch {
    // Not Linux, or not ours to read.
    return Number.POSITIVE_INFINITY;
  }
}

/** Throws if more limiters would put the process at risk. */
export function checkMappings(): void {
  if (++sinceCheck < CHECK_EVERY) return;
  if (freeMappings() < KEEP_FREE) {
    const message =
      'Too many limiters: the process is about to run out of memory mappings. Use one limiter with a key for each ' +
      'client, or raise vm.max_map_count';
    throw withCode('TOKENWELL_TOO_MANY_LIMITERS', new Error(message));
  }
  sinceCheck = 0;
}
