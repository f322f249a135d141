import { spawnSync } from 'node:child_process';

/** Returns the name of one of Prometheus's programs, or throws if it is not installed. */
export function installed(program) {
  if (spawnSync(program, ['--version']).status === 0) return program;
  throw new Error(`These tests need ${program}. Run \`apt-get install prometheus\` or \`brew install prometheus\``);
}

export function promtool(args, input) {
  const { status, stdout, stderr } = spawnSync(installed('promtool'), args, { input, encoding: 'utf8' });
  return { status, output: (stdout + stderr).trim() };
}
