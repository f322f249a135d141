// The state word that this thread is looking at, in whichever table. No verb runs inside another, so one is enough.
//
// Hot modules copy these into constants of their own: V8 builds the address of such an array into optimised code, but
// checks an import or a field at every use.

/** Element 0 is the seen word. */
export const seenWord: BigInt64Array = new BigInt64Array(1);
export const seenWordHalves: Int32Array = new Int32Array(seenWord.buffer);
