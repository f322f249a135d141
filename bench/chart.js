import { writeFileSync } from 'node:fs';
import { parse, View } from 'vega';
import { compile } from 'vega-lite';

/** White, so that a page with a dark theme can show it. */
const CONFIG = { background: 'white', font: 'sans-serif', axis: { gridColor: '#eee' }, view: { stroke: null } };

/** Draws a Vega-Lite specification into an SVG file. */
export async function writeChart(file, specification) {
  const view = new View(parse(compile(specification, { config: CONFIG }).spec), { renderer: 'none' });
  writeFileSync(file, `${await view.toSVG()}\n`);
}
