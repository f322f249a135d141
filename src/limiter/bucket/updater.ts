import { Change } from '../../../native-layout/records.js';
import { Form, Prelude } from '../../../native-layout/table.js';
import { suits } from '../../algorithms/frame.js';
import type { Limit } from '../../algorithms/limit.js';
import type { Slots } from '../../table/slots.js';
import type { Bucket } from './bucket.js';
import type { Refill } from './refill.js';

/** Changes the limit, and starts a new frame when the old one no longer serves. */
export class Updater {
  constructor(
    private readonly slots: Slots,
    private readonly refill: Refill,
    private readonly bucket: Bucket,
  ) {}

  /** Replaces the limit in force with `revise` of it. */
  update(revise: (limit: Limit) => Limit): void {
    const refill = this.refill;
    for (;;) {
      refill.reload();
      refill.refresh();
      const schedule = refill.schedule;
      const next = revise(schedule);
      const keepsFrame = !refill.exhausted && suits(refill.stepsPerToken, next, refill.clock.exact);
      if (keepsFrame && next === schedule) return;
      if (!keepsFrame && !this.retirePreviousFrame()) continue;
      if (refill.store.propose(schedule, next, keepsFrame ? Change.SAME_FRAME : Change.NEW_FRAME)) {
        refill.reload();
        return;
      }
    }
  }

  /** Starts a new frame if the clock has run through this one, unless a rival does so first. */
  renewFrame(): void {
    this.update((limit) => limit);
  }

  /**
   * Rewrites every word that is not inline in the current frame. After that no word needs the previous frame, and every
   * word that a paused CAS loaded in it is gone. False if the schedule changed meanwhile.
   */
  private retirePreviousFrame(): boolean {
    const { slots, refill } = this;
    const frameForm = refill.frameForm();
    const { previousBase, previousStep } = refill.schedule;
    const previousNow = Number((refill.nowUnits() - previousBase) / previousStep);
    return slots.every((slot) => {
      for (;;) {
        slots.load(slot);
        if (slots.form() === Form.VACANT || slots.form() === frameForm) return true;
        if (!refill.store.isCurrent()) return false;
        if (this.rewrite(slot, previousNow)) return true;
      }
    });
  }

  private rewrite(slot: number, previousNow: number): boolean {
    const { slots, bucket } = this;
    const isFull = slots.form() >= Form.INLINE && slots.payload() <= previousNow && slot !== Prelude.COMMON_SLOT;
    if (isFull || slots.form() === Form.PENDING) return slots.turnOver(slot, Form.VACANT, 0);
    return bucket.rewrite(slot);
  }
}
