import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const require = createRequire(import.meta.url);
const source = (path) => fileURLToPath(new URL(`../../src/${path}`, import.meta.url));

/** Bundles the library's own source, with any `[file, text, replacement]` edits. Returns a function that loads it. */
export async function compile(edits = []) {
  const edited = new Map();
  for (const [file, text, replacement] of edits) {
    const contents = edited.get(source(file)) ?? readFileSync(source(file), 'utf8');
    if (contents.split(text).length !== 2) throw new Error(`${file} must hold this exactly once: ${text}`);
    edited.set(source(file), contents.replace(text, replacement));
  }
  const load = ({ path }) => (edited.has(path) ? { contents: edited.get(path), loader: 'ts' } : undefined);
  const { outputFiles } = await build({
    entryPoints: [source('index.ts')],
    bundle: true,
    platform: 'node',
    write: false,
    plugins: [{ name: 'edits', setup: (bundler) => bundler.onLoad({ filter: /\.ts$/ }, load) }],
  });
  return (globals) => {
    const module = {};
    const scope = {
      ...globals,
      module,
      require: (name) => (name === 'node:worker_threads' ? globals.workerThreads : require(name)),
    };
    new Function(...Object.keys(scope), outputFiles[0].text)(...Object.values(scope));
    return module.exports;
  };
}
