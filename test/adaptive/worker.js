import { parentPort, workerData } from 'node:worker_threads';
import { attachReporter } from 'tokenwell/adaptive';

const { handle, latencyMs, reports } = workerData;
const reporter = attachReporter(handle);
for (let i = 0; i < reports; i++) {
  reporter.report(i % 4 > 0, latencyMs);
  if (i === 10_000) parentPort.postMessage('reporting');
}
