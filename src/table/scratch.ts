import { Block } from '../../native-layout/records.js';

// What this thread is working on, in whichever table. No verb runs inside another, so one of each is enough.
//
// Hot modules copy these into constants of their own: V8 builds the address of such an array into optimised code, but
// checks an import or a field at every use.

/** Element 0 is the state word last looked at: the *seen* word. */
export const seenWord: BigInt64Array = new BigInt64Array(1);
export const seenWordHalves: Int32Array = new Int32Array(seenWord.buffer);

/** The hash of the selected key. Its low 52 bits are the key's fingerprint. */
export const keyHashHalves: Int32Array = new Int32Array(new ArrayBuffer(8));

/** The fields of the record last read, or of the one about to be written. */
export const recordFields: Float64Array = new Float64Array(Block.MOST_FIELDS);
