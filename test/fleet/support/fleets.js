import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { connect } from 'tokenwell/fleet';
import { onTestFinished } from 'vitest';

export const newPrefix = () => `test-${randomUUID()}`;

/** Stops a server, a proxy or a group of them when the test ends. */
export async function forTest(starting) {
  const started = await starting;
  onTestFinished(() => started.stop());
  return started;
}

/** A fleet that closes when the test ends. */
export async function join(options) {
  const fleet = await connect(options);
  onTestFinished(() => fleet.close());
  return fleet;
}

/** The same quota on each of several nodes. */
export async function quotasOn(nodes, fleetOptions, options) {
  const prefix = newPrefix();
  const fleets = await Promise.all(Array.from({ length: nodes }, () => join({ prefix, ...fleetOptions })));
  return fleets.map((fleet) => fleet.quota({ name: 'api', ...options }));
}

/** Holds this thread's event loop. */
export function stall(ms) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}

export const supportFile = (name) => fileURLToPath(new URL(name, import.meta.url));

/** Runs Node in a process that must end unaided and say nothing on stderr. Returns what it printed. */
export async function runNode(args, variables) {
  const env = { ...process.env, FORCE_COLOR: '0', NO_COLOR: undefined, ...variables };
  const { stdout, stderr } = await promisify(execFile)(process.execPath, args, {
    cwd: supportFile('.'),
    timeout: 60_000,
    env,
  });
  if (stderr !== '') throw new Error(stderr);
  return stdout.trim();
}

export function runScript(text, flags = [], variables = {}) {
  return runNode(
    [...flags, '--input-type=module', '-e', `import { connect } from 'tokenwell/fleet';\n${text}`],
    variables,
  );
}
