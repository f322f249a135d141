import { randomInt } from 'node:crypto';
import { ALGORITHMS, Control, Format, Header32, Header64 } from '../../native-layout/control.js';
import { Block } from '../../native-layout/records.js';
import { Form, Half, Prelude, SlotOf } from '../../native-layout/table.js';
import type { Charter } from '../algorithms/charter.js';
import { isWindow, type Limit } from '../algorithms/limit.js';
import { Ramp } from '../algorithms/ramp.js';
import { toNs } from '../clock/duration.js';
import { type ClockHandle, ClockReader, isClock } from '../clock/reader.js';
import { show } from '../errors.js';
import { Heap } from '../table/heap.js';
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
  /** The limit of a `withLimit` view. */
  readonly plan?: Limit | undefined;
}

/** The fields of the header that never change. */
export interface Header {
  /** The same in every thread, and for no other limiter. */
  readonly id: string;
  readonly levels: Level[];
  readonly evicts: boolean;
  readonly maxKeys: number;
  readonly maxWaiters: number;
  readonly seed: Uint8Array;
  readonly charter: Charter;
}

/** The heap has this many blocks for each slot: enough for nearly any record. */
const BUCKET_BLOCKS = 2;
const WINDOW_BLOCKS = 2 ** (Block.SIZES - 1);

function headerOf(control: SharedArrayBuffer): Int32Array {
  return new Int32Array(control, 0, Header32.EPOCH);
}

function preludeOf(table: SharedArrayBuffer): Int32Array {
  return new Int32Array(table, 0, Prelude.BYTES / 4);
}

function writeCharter(control: SharedArrayBuffer, { algorithm, limit, start, clock }: Settings): void {
  const doubles = new Float64Array(control, 0, Header64.WARM_UP_FROM + 1);
  const reader = new ClockReader(clock);
  headerOf(control)[Header32.ALGORITHM] = ALGORITHMS.indexOf(algorithm);
  new BigInt64Array(control, 0, Header64.BORN_NS + 1)[Header64.BORN_NS] = reader.nowNs();
  doubles[Header64.UTC_OFFSET_US] = reader.utcOffsetUs();
  doubles[Header64.INITIAL] = start.initial;
  doubles[Header64.FIRST_BURST] = limit.burst;
  doubles[Header64.WARM_UP_MS] = start.warmUpMs;
  doubles[Header64.WARM_UP_FROM] = start.warmUpFrom;
}

function readCharter(control: SharedArrayBuffer, clock: ClockHandle): Charter {
  const doubles = new Float64Array(control, 0, Header64.WARM_UP_FROM + 1);
  const bornNs = new BigInt64Array(control, 0, Header64.BORN_NS + 1)[Header64.BORN_NS]!;
  return {
    algorithm: ALGORITHMS[headerOf(control)[Header32.ALGORITHM]!]!,
    exact: clock.kind === 'manual',
    bornNs,
    utcOffsetUs: doubles[Header64.UTC_OFFSET_US]!,
    initial: doubles[Header64.INITIAL]!,
    firstBurst: doubles[Header64.FIRST_BURST]!,
    ramp: new Ramp(bornNs, toNs(doubles[Header64.WARM_UP_MS]!), doubles[Header64.WARM_UP_FROM]!),
  };
}

/** Both buffers reserve address space for their largest size, and commit memory only as they grow. */
export function allocate(settings: Settings): LimiterHandle {
  const { algorithm, name, limit, maxKeys, evicts, maxWaiters, clock } = settings;
  checkMappings();
  const levels = planLevels(maxKeys);
  const words = levels.at(-1)!.end;
  const table = new SharedArrayBuffer(levels[0]!.end * 8, { maxByteLength: words * 8 });
  const blocks =
    Math.min((words / SlotOf.WORDS) * (isWindow(algorithm) ? WINDOW_BLOCKS : BUCKET_BLOCKS), Block.MOST_FOR_SLOTS) +
    Block.SPARE;
  const control = new SharedArrayBuffer(Control.HEAP_OFFSET, {
    maxByteLength: Control.HEAP_OFFSET + blocks * Block.BYTES,
  });

  stamp(control, Format.MAGIC);
  const header = headerOf(control);
  header[Header32.IDENTITY] = randomInt(1, 2 ** 31);
  header[Header32.MAX_KEYS] = maxKeys;
  header[Header32.EVICTS] = Number(evicts);
  header[Header32.MAX_WAITERS] = maxWaiters;
  writeCharter(control, settings);
  new ScheduleStore(control, new Heap(control), new ClockReader(clock), readCharter(control, clock)).initialize(limit);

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
  if (typeof name !== 'string' || !('control' in handle)) {
    throw badHandle(`must be the \`handle\` of a limiter, but got ${show(handle)}`);
  }
  if (!isGrowable(control, Header32.EPOCH * 4)) throw badHandle(COPIED);
  checkStamp(control, Format.MAGIC, 'limiter');
  const header = headerOf(control);
  if (!isGrowable(table, Prelude.BYTES) || !isClock(clock)) throw badHandle(COPIED);
  if (preludeOf(table)[Prelude.IDENTITY] !== header[Header32.IDENTITY])
    throw badHandle('mixes the memory of two limiters');
  return {
    id: String.fromCharCode(...seedOf(control).subarray(0, 16)),
    levels: planLevels(header[Header32.MAX_KEYS]!),
    evicts: header[Header32.EVICTS] === 1,
    maxKeys: header[Header32.MAX_KEYS]!,
    maxWaiters: header[Header32.MAX_WAITERS]!,
    seed: seedOf(control),
    charter: readCharter(control, clock),
  };
}
