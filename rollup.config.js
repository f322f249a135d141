// Joins what tsc has written into a few files, which Node loads several times faster than a hundred small ones.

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

export default {
  input,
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
