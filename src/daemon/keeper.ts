import type { Subject } from '../http/subject.js';
import type { Settings } from './config/settings.js';
import type { Estate } from './operator/estate.js';

/** Holds a daemon's limits from one reload to the next. */
export interface Keeper {
  readonly estate: Estate;
  /** Puts these limits in force, keeping what each bucket has used. Returns them in the same order. */
  apply(settings: Settings): Subject[];
  close(): Promise<void>;
}
