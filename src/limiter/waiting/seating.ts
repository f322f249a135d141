import { Node, Yallist } from 'yallist';
import type { Key } from '../arguments.js';
import type { Booking } from '../cursor.js';
import type { Gate } from '../gate.js';
import type { Claimant } from './waiter.js';

export interface Claim {
  readonly claimant: Claimant;
  readonly gate: Gate;
  readonly cost: number;
  readonly deadlineUs: number;
  /** As it was when it booked. */
  dueUs: number;
  /** While it is seated. */
  place: Place | undefined;
}

/** A booking, or several that adjoin, and the claims that share it in order. */
export interface Place {
  readonly booking: Booking;
  readonly gate: Gate;
  /** The sum of its claims' costs. The rest of the booking is spare. */
  claimed: number;
  last: Node<Claim> | undefined;
}

/**
 * Which of one thread's claims on one key holds which of its bookings. A claim never uses tokens later than they were
 * due, which could break the bound, so it only ever moves into a place that has room for all of it.
 */
export class Seating {
  readonly claims = new Yallist<Claim>();
  private readonly places = new Yallist<Place>();

  constructor(private readonly key: Key) {}

  get placeCount(): number {
    return this.places.length;
  }

  get tokens(): number {
    return this.places.reduce((sum, { booking }) => sum + booking.tokens, 0);
  }

  add(node: Node<Claim>, booking: Booking): void {
    const { gate } = node.value;
    const last = this.places.tail?.value;
    if (last?.gate.isLike(gate) && gate.core.cursor.adjoins(last.booking, booking)) {
      last.booking.tokens += booking.tokens;
      last.booking.dueUs = booking.dueUs;
    } else this.places.pushNode(new Node({ booking, gate, claimed: 0, last: undefined }));
    node.value.dueUs = booking.dueUs;
    this.claims.pushNode(node);
    this.seat(node, this.places.tail!.value);
  }

  /** Its tokens stay in its place, as spare ones, until `pack` or `trim`. */
  remove(node: Node<Claim>): void {
    this.unseat(node);
    this.claims.removeNode(node);
  }

  /** Removes the first claim, which has used its tokens. */
  serveFirst(): void {
    const node = this.claims.head!;
    const { cost, place } = node.value;
    place!.booking.start += cost;
    place!.booking.tokens -= cost;
    this.remove(node);
    if (place!.last === undefined) this.giveUpSpare(this.places.head!);
  }

  /** Moves claims up into the spare tokens before them, and gives up what is then of no use. */
  pack(): void {
    let next = this.claims.head;
    for (const place of this.places) {
      if (place.last !== undefined) next = place.last.next;
      for (; next !== undefined && this.fits(next.value, place); next = next.next) {
        this.unseat(next);
        this.seat(next, place);
      }
    }
    this.trim();
    for (let node = this.places.tail, earlier = node?.prev; node !== undefined; node = earlier, earlier = node?.prev) {
      if (node.value.last === undefined) this.giveUpSpare(node);
    }
  }

  /** Gives up the spare tokens after the last claim. */
  trim(): void {
    const { places } = this;
    while (places.tail !== undefined && this.giveUpSpare(places.tail));
  }

  /** Gives up every booking, and returns the claims in order. */
  clear(): Node<Claim>[] {
    const nodes: Node<Claim>[] = [];
    for (let node = this.claims.head; node !== undefined; node = this.claims.head) {
      nodes.push(node);
      this.remove(node);
    }
    this.trim();
    return nodes;
  }

  private fits({ cost, gate }: Claim, place: Place): boolean {
    return cost <= place.booking.tokens - place.claimed && gate.isLike(place.gate);
  }

  private seat(node: Node<Claim>, place: Place): void {
    node.value.place = place;
    place.claimed += node.value.cost;
    place.last = node;
  }

  private unseat(node: Node<Claim>): void {
    const place = node.value.place!;
    place.claimed -= node.value.cost;
    if (place.last === node) place.last = node.prev?.value.place === place ? node.prev : undefined;
    node.value.place = undefined;
  }

  /** True if that was all of the place, which is then gone. */
  private giveUpSpare(node: Node<Place>): boolean {
    const { booking, gate, claimed, last } = node.value;
    gate.release(this.key, booking, booking.tokens - claimed);
    if (last === undefined) this.places.removeNode(node);
    return last === undefined;
  }
}
