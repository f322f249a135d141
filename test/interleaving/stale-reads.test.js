import { expect, test } from 'vitest';
import { compile } from './library.js';
import { SCENARIOS } from './scenarios.js';
import { explore } from './search.js';
import { World } from './world.js';

const load = await compile();

test.each(Object.entries(SCENARIOS))('with every plain read as stale as it may be: %s', (_, scenario) => {
  expect(explore(new World(load, scenario, true), Math.max(1, scenario.preemptions - 1))).toBeGreaterThan(30);
});
