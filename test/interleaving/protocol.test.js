import { expect, test } from 'vitest';
import { compile } from './library.js';
import { SCENARIOS } from './scenarios.js';
import { alternate, explore } from './search.js';
import { World } from './world.js';

const load = await compile();

test.each(Object.entries(SCENARIOS))('every schedule is linearizable: %s', (_, scenario) => {
  const world = new World(load, scenario, false);
  expect(explore(world, scenario.preemptions)).toBeGreaterThan(100);
  expect(world.verdicts.size).toBeGreaterThan(10);
});

test.each(['the last slot', 'two first touches', 'two keys after one slot', 'two updates'])(
  'threads that take turns both finish: %s',
  (name) => {
    expect(() => alternate(new World(load, SCENARIOS[name], false))).not.toThrow();
  },
);
