import { Agenda } from './agenda.js';
import type { ClockHandle } from './reader.js';
import { type Alarm, Timer } from './timer.js';

export type { Alarm };

/**
 * Rings once the clock has moved this far, and never during this call. On a manual clock that another thread may move
 * meanwhile, `fromNs` is the reading that the delay counts from.
 */
export function setAlarm(
  clock: ClockHandle,
  delayMs: number,
  ring: () => void,
  keepsAlive: boolean,
  fromNs?: bigint,
): Alarm {
  if (clock.kind !== 'manual') return new Timer(delayMs, ring, keepsAlive);
  const agenda = Agenda.of(clock.buffer);
  return agenda.set(fromNs ?? agenda.nowNs(), delayMs, ring, keepsAlive);
}
