import { threadId } from 'node:worker_threads';
import { Header32, Lanes } from '../../native-layout/control.js';

export function ownersOf(control: SharedArrayBuffer): Int32Array {
  return new Int32Array(control, Header32.LANE_OWNERS * 4, Lanes.OWN);
}

/** This thread's lane. From `Lanes.OWN` on, it shares it with others. */
export function claimLane(control: SharedArrayBuffer): number {
  const owners = ownersOf(control);
  for (let lane = 0; lane < Lanes.OWN; lane++) {
    // A lane keeps its owner for good, since nothing runs when a thread is killed. Attaching again finds the same one.
    const owner = Atomics.compareExchange(owners, lane, 0, threadId + 1);
    if (owner === 0 || owner === threadId + 1) return lane;
  }
  return Lanes.OWN + (threadId % Lanes.SHARED);
}

/** Lanes are claimed in order, so nothing has been counted past these. */
export function lanesInUse(owners: Int32Array): number {
  for (let lane = 0; lane < Lanes.OWN; lane++) if (Atomics.load(owners, lane) === 0) return lane;
  return Lanes.OWN + Lanes.SHARED;
}
