import { unwatchFile, watchFile } from 'node:fs';

const POLL_MS = 100;
/** A file that is still being written changes again within this time. */
const SETTLE_MS = 250;

/**
 * Calls back once a changed file has settled. It polls through symlinks, where a watch on the file would miss an editor's
 * rename, a Kubernetes ConfigMap's swap, and a change on a network volume. Returns a function that stops it.
 */
export function watch(path: string, onChange: () => void): () => void {
  // The first call covers a change between the reading of the file and the start of the polls.
  let timer = setTimeout(onChange, SETTLE_MS);
  watchFile(path, { interval: POLL_MS }, () => {
    clearTimeout(timer);
    timer = setTimeout(onChange, SETTLE_MS);
  });
  return () => {
    unwatchFile(path);
    clearTimeout(timer);
  };
}
