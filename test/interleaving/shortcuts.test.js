import { expect, test } from 'vitest';
import { compile } from './library.js';
import { SCENARIOS } from './scenarios.js';
import { alternate, explore } from './search.js';
import { SHORTCUTS } from './shortcuts.js';
import { Violation } from './thread.js';
import { World } from './world.js';

test.each(Object.entries(SHORTCUTS))(
  'the search catches %s',
  async (_, { edits, scenario, stale = false, livelock }) => {
    const world = new World(await compile(edits), SCENARIOS[scenario], stale);
    // An edit that fails with no preemption is merely broken, and would say nothing about the search.
    if (!stale) explore(world, 0);
    expect(() => (livelock ? alternate(world) : explore(world, SCENARIOS[scenario].preemptions))).toThrow(Violation);
  },
);
