// A scrape works in short slices, between which the event loop turns. All scrapes of a thread share them.

import { setImmediate as nextTurn } from 'node:timers/promises';
import { systemMs } from '../clock/monotonic.js';

const SLICE_MS = 0.5;

let endMs = 0;
let nextSlice: Promise<void> | undefined;

function beginSlice(): void {
  nextSlice = undefined;
  endMs = systemMs() + SLICE_MS;
}

/** Calls `step` until it returns false, each time in a slice that has time left. */
export async function inSlices(step: () => boolean): Promise<void> {
  do {
    while (systemMs() >= endMs) {
      nextSlice ??= nextTurn().then(beginSlice);
      await nextSlice;
    }
  } while (step());
}

/** Reads each source in a slice that has time left. */
export async function readEach<Source, Value>(
  sources: readonly Source[],
  read: (source: Source) => Value,
): Promise<Value[]> {
  const values: Value[] = [];
  if (sources.length > 0) await inSlices(() => values.push(read(sources[values.length]!)) < sources.length);
  return values;
}
