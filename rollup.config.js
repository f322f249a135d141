// Joins what tsc has written into a few files, which Node loads several times faster than a hundred small ones.

import { rmSync } from 'node:fs';
import { isAbsolute, resolve } from 'node:path';

const ENTRIES = {
  index: 'index',
  fleet: 'fleet/index',
  adaptive: 'adaptive/index',
  http: 'http/index',
  express: 'http/express',
  fastify: 'http/fastify',
  hono: 'http/hono',
  metrics: 'metrics/index',
  cli: 'daemon/main',
  // Workers are started by these names.
  'reconciler-thread': 'fleet/reconciler/reconciler-thread',
  'serving-thread': 'daemon/server/serving-thread',
};

const input = Object.fromEntries(Object.entries(ENTRIES).map(([name, path]) => [name, resolve(`dist/src/${path}.js`)]));

// Or a chunk of an earlier build would be packed too.
rmSync('dist/package', { recursive: true, force: true });

export default {
  input,
  onwarn({ message }) {
    throw new Error(message);
  },
  external: (id) => !id.startsWith('.') && !isAbsolute(id),
  output: {
    dir: 'dist/package',
    chunkFileNames: '[name].chunk.js',
    // All that the root entry needs is one file.
    manualChunks: { core: [input.index] },
    minifyInternalExports: false,
    hoistTransitiveImports: false,
  },
};
