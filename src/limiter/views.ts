import type { Algorithm, Limit } from '../algorithms/limit.js';
import { checkNames } from './arguments.js';
import { LIMIT_OPTIONS, type LimitUpdate, type PlanOptions, parseLimit } from './limits.js';

const MOST_VIEWS = 1024;
const MOST_OF_ONE_SIZE = 8;

interface Known<View> extends LimitUpdate {
  readonly defaultPerMs: number;
  readonly view: View;
}

/** Recent `withLimit` views, since a server asks for the same few with every request. */
export class Views<View> {
  private bySize = new Map<unknown, Known<View>[]>();

  constructor(
    private readonly algorithm: Algorithm,
    private readonly make: (plan: Limit) => View,
  ) {}

  get(options: PlanOptions, defaultPerMs: number): View {
    checkNames(options, LIMIT_OPTIONS);
    const { rate, per, burst, limit } = options;
    const peers = this.bySize.get(burst ?? limit) ?? [];
    for (const known of peers) {
      const isAlike = known.rate === rate && known.per === per && known.burst === burst && known.limit === limit;
      if (isAlike && known.defaultPerMs === defaultPerMs) return known.view;
    }
    const view = this.make(parseLimit(this.algorithm, { rate, per, burst, limit }, defaultPerMs));
    if (peers.push({ rate, per, burst, limit, defaultPerMs, view }) > MOST_OF_ONE_SIZE) peers.shift();
    if (this.bySize.size === MOST_VIEWS) this.bySize = new Map();
    this.bySize.set(burst ?? limit, peers);
    return view;
  }
}
