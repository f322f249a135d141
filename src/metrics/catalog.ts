import { show, withCode } from '../errors.js';
import type { NodeHandle } from '../fleet/handle.js';
import { Health } from '../fleet/health.js';
import type { Source } from './sources.js';

/** One node, for all of its quotas. */
export interface FleetSource {
  readonly label: string;
  readonly health: Health;
}

/** The name as Prometheus receives it, in UTF-8, where all lone surrogates are alike. */
function labelOf({ name }: Source): string {
  return name.toWellFormed();
}

/** The limits that one registry shows, and their fleets. */
export class Catalog {
  /** By label. A limit stays until each call that added it has been undone. */
  private readonly entries = new Map<string, { readonly source: Source; holds: number }>();
  /** By the id of the node. */
  private readonly nodes = new Map<string, FleetSource>();

  limits(): Source[] {
    return Array.from(this.entries.values(), ({ source }) => source);
  }

  fleets(): FleetSource[] {
    return [...this.nodes.values()];
  }

  fleetOf({ node }: Source): FleetSource | undefined {
    return node && this.nodes.get(node.id);
  }

  /** Adds all of them, or throws and adds none. */
  add(sources: readonly Source[]): void {
    const ids = new Map<string, string>();
    for (const source of sources) {
      const label = labelOf(source);
      if ((this.entries.get(label)?.source.id ?? ids.get(label) ?? source.id) !== source.id) {
        const message = `Two different limits are named ${show(source.name)}, and their series would clash`;
        throw withCode('TOKENWELL_DUPLICATE', new Error(`${message}. Give each a name of its own`));
      }
      ids.set(label, source.id);
    }
    for (const source of sources) {
      const entry = this.entries.get(labelOf(source)) ?? { source, holds: 0 };
      entry.holds++;
      this.entries.set(labelOf(source), entry);
      if (source.node !== undefined) this.addNode(source.node);
    }
  }

  /** Undoes one `add`. */
  remove(sources: readonly Source[]): void {
    for (const label of sources.map(labelOf)) {
      if (--this.entries.get(label)!.holds === 0) this.entries.delete(label);
    }
    const needed = new Set(this.limits().map(({ node }) => node?.id));
    for (const id of this.nodes.keys()) if (!needed.has(id)) this.nodes.delete(id);
  }

  /** Its id would make new series at each restart, so it goes by its prefix, with a number if that is taken. */
  private addNode(node: NodeHandle): void {
    if (this.nodes.has(node.id)) return;
    const taken = new Set(this.fleets().map(({ label }) => label));
    let label = node.prefix;
    for (let number = 2; taken.has(label); number++) label = `${node.prefix}#${number}`;
    this.nodes.set(node.id, { label, health: new Health(node) });
  }
}
