import type { Key } from '../limiter/arguments.js';
import type { Decision } from '../limiter/decision.js';
import type { RollCall } from '../limiter/waiting/roll-call.js';
import { Turnstile } from '../limiter/waiting/turnstile.js';
import { GRANTED, type Patience, Waiter } from '../limiter/waiting/waiter.js';
import { Pursuit } from './pursuit.js';
import type { Teller } from './teller.js';

interface Queue {
  readonly turnstile: Turnstile;
  readonly pursuits: Set<Pursuit>;
  /** Of the last to join, whose plan the key will be on. */
  teller: Teller;
  /** Ends with the last pursuit that has begun. */
  last?: Promise<void>;
}

/** One thread's waiters on one quota and its views. */
export class Waits {
  waiters = 0;
  private readonly queues = new Map<Key, Queue>();

  constructor(
    readonly maxWaiters: number,
    private readonly rollCall: RollCall,
  ) {}

  /** `onAdmission` gets the decision that admitted it, unless the tokens were booked. */
  wait(
    teller: Teller,
    key: Key,
    cost: number,
    { signal, timeoutMs }: Patience,
    onAdmission?: (made: Decision) => void,
  ): Promise<void> {
    const known = this.queues.get(key);
    const made = known === undefined ? teller.takeLocally(key, cost) : undefined;
    if (made?.allowed) {
      teller.count(true, false, made);
      onAdmission?.(made);
      return GRANTED;
    }
    const queue = known ?? this.open(teller, key);
    const pursuit = new Pursuit(teller, key, cost);
    const waiter = new Waiter(signal, {
      countWaiters: this.countWaiters,
      count: (allowed) => teller.count(allowed, queue.turnstile.isHeldUp, pursuit.made),
    });
    queue.teller = teller;
    const seat = queue.turnstile.join(waiter, [cost], timeoutMs, (turn) => {
      queue.pursuits.add(pursuit);
      queue.last = pursuit
        .run(turn, queue.last)
        .catch((error) => turn.fail(error))
        .finally(() => queue.pursuits.delete(pursuit));
    });
    waiter.sit(seat);
    return onAdmission
      ? waiter.promise.then(() => (pursuit.made?.allowed ? onAdmission(pursuit.made) : undefined))
      : waiter.promise;
  }

  /** After this thread has changed a key. */
  wake(key: Key, isReset: boolean): void {
    for (const pursuit of this.queues.get(key)?.pursuits ?? []) pursuit.wake(isReset);
  }

  wakeAll(): void {
    for (const key of this.queues.keys()) this.wake(key, false);
  }

  private readonly countWaiters = (change: number): void => this.rollCall.answer(change);

  private open(teller: Teller, key: Key): Queue {
    const { name, algorithm, node } = teller.handle;
    const hurdle = { name, algorithm, limit: () => queue.teller.limit };
    const turnstile = new Turnstile([hurdle], node.clock, this, () => this.queues.delete(key));
    const queue: Queue = { turnstile, pursuits: new Set(), teller };
    this.queues.set(key, queue);
    return queue;
  }
}
