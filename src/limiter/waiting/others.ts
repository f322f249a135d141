import { areAlike } from '../../clock/reader.js';
import { Under } from '../cursor.js';
import type { Demand } from '../entries.js';
import type { Gate } from '../gate.js';
import { takeEach } from '../take-all.js';
import { Cover } from './cover.js';

export function areOnOneClock(a: Demand<Gate>, b: Demand<Gate>): boolean {
  return areAlike(a.source.core.handle.clock, b.source.core.handle.clock);
}

/** How a call of `waitAll` gets the tokens of all its limits but the one that it has booked on. */
export class Others {
  private covers: Cover[] = [];
  /** Keys that have refused when the call's turn came. */
  private readonly spoilers: Demand<Gate>[] = [];

  constructor(private readonly demands: readonly Demand<Gate>[]) {}

  /** Whether they have the tokens for so many calls now. */
  haveEnough(booked: Demand<Gate>, calls: number): boolean {
    return this.demands.every(
      (other) => other === booked || other.source.open(other.key, Under.CALLER).available() >= calls * other.cost,
    );
  }

  /** Gets a cover on each that is fought over. */
  cover(booked: Demand<Gate>, dueUs: number, onMiss: () => void): void {
    this.covers = this.demands
      .filter((other) => this.needsCover(other, booked))
      .map((other) => new Cover(other, dueUs, onMiss));
  }

  dropCovers(): void {
    const { covers } = this;
    this.covers = [];
    for (const cover of covers) cover.drop();
  }

  /** Takes from all that have no good cover, or from none of them. */
  take(booked: Demand<Gate>): boolean {
    const good = this.covers.filter((cover) => cover.holds());
    for (const cover of this.covers) if (!good.includes(cover)) cover.drop();
    const bare = this.demands.filter((other) => other !== booked && !good.some(({ demand }) => demand === other));
    if (bare.length === 0) return true;
    const { decision, demand } = takeEach(bare);
    if (!decision.allowed && !this.spoilers.includes(demand)) this.spoilers.push(demand);
    return decision.allowed;
  }

  private needsCover(other: Demand<Gate>, booked: Demand<Gate>): boolean {
    if (other === booked || other.cost === 0 || !areOnOneClock(other, booked)) return false;
    return this.spoilers.includes(other) || other.source.open(other.key, Under.STORED).isQueued();
  }
}
