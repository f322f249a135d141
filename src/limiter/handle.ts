import { randomInt } from 'node:crypto';
import { Control, Format, Header32 } from '../../native-layout/control.js';
import { Block } from '../../native-layout/records.js';
import { Form, Half, Prelude, SlotOf } from '../../native-layout/table.js';
import { type ClockHandle, ClockReader, isClock } from '../clock/reader.js';
import { show } from '../errors.js';
import { type Level, planLevels } from '../table/levels.js';
import { checkMappings } from './mappings.js';
import type { Settings } from './options.js';
import { ScheduleStore } from './schedule-store.js';
import { badHandle, COPIED, checkStamp, seedOf, stamp } from './stamp.js';

/** Pass this to a worker thread, by `workerData` or in a message, and give it to `attachLimiter` there. */
export interface LimiterHandle {
  readonly name: string;
  readonly control: SharedArrayBuffer;
  readonly table: SharedArrayBuffer;
  readonly clock: ClockHandle;
}

/** The fields of the header that never change. */
export interface Header {
  readonly levels: Level[];
  readonly evicts: boolean;
  readonly seed: Uint8Array;
}

function headerOf(control: SharedArrayBuffer): Int32Array {
  return new Int32Array(control, 0, Header32.EPOCH);
}

function preludeOf(table: SharedArrayBuffer): Int32Array {
  return new Int32Array(table, 0, Prelude.BYTES / 4);
}

/** Both buffers reserve address space for their largest size, and commit memory only as they grow. */
export function allocate({ name, limit, maxKeys, evicts, clock }: Settings): LimiterHandle {
  checkMappings();
  const levels = planLevels(maxKeys);
  const words = levels.at(-1)!.end;
  const table = new SharedArrayBuffer(levels[0]!.end * 8, { maxByteLength: words * 8 });
  const control = new SharedArrayBuffer(Control.HEAP_OFFSET, {
    maxByteLength: Control.HEAP_OFFSET + (words / SlotOf.WORDS + Block.SPARE) * Block.BYTES,
  });

  stamp(control, Format.MAGIC);
  const header = headerOf(control);
  header[Header32.IDENTITY] = randomInt(1, 2 ** 31);
  header[Header32.MAX_KEYS] = maxKeys;
  header[Header32.EVICTS] = Number(evicts);
  new ScheduleStore(control, new ClockReader(clock)).initialize(limit);

  const prelude = preludeOf(table);
  prelude[Prelude.IDENTITY] = header[Header32.IDENTITY]!;
  prelude[Prelude.DEPTH] = 1;
  prelude[2 * Prelude.COMMON_SLOT + Half.HIGH] = Form.INLINE;
  return Object.freeze({ name, control, table, clock: { ...clock } });
}

function isGrowable(buffer: unknown, leastBytes: number): boolean {
  return buffer instanceof SharedArrayBuffer && buffer.growable && buffer.byteLength >= leastBytes;
}

/** Throws unless the handle is a live one of this version. */
export function readHeader(handle: LimiterHandle): Header {
  const { name, control, table, clock } = Object(handle) as LimiterHandle;
  if (typeof name !== 'string' || clock === undefined) {
    throw badHandle(`must be the \`handle\` of a limiter, but got ${show(handle)}`);
  }
  if (!isGrowable(control, Header32.EPOCH * 4)) throw badHandle(COPIED);
  checkStamp(control, Format.MAGIC, 'limiter');
  const header = headerOf(control);
  if (!isGrowable(table, Prelude.BYTES) || !isClock(clock)) throw badHandle(COPIED);
  if (preludeOf(table)[Prelude.IDENTITY] !== header[Header32.IDENTITY])
    throw badHandle('mixes the memory of two limiters');
  return {
    levels: planLevels(header[Header32.MAX_KEYS]!),
    evicts: header[Header32.EVICTS] === 1,
    seed: seedOf(control),
  };
}
