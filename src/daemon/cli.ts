// The command line's grammar. What a command needs is loaded only when it runs.

import { createRequire } from 'node:module';
import { Command, CommanderError, Option } from 'commander';
import { ALGORITHMS } from '../../native-layout/control.js';
import { printable } from './escapes.js';
import { Failure, messageOf, redact } from './failure.js';
import type { Operation } from './operator/names.js';

const FAILED = 1;
const MISUSED = 2;

const load = (): Promise<typeof import('./commands.js')> => import('./commands.js');

function withAmounts(command: Command): Command {
  return command
    .option('--rate <tokens>', 'buckets: tokens regained in each --per')
    .option('--per <duration>', 'such as 1s, 15m or "1 hour"')
    .option('--burst <tokens>', 'buckets: tokens that a full one holds')
    .option('--limit <tokens>', 'windows: the most tokens in one --per')
    .addOption(new Option('--algorithm <name>', 'of the limit').choices(ALGORITHMS));
}

function withAccess(command: Command): Command {
  return command
    .option('-c, --config <file>', 'YAML or JSON (default: $TOKENWELL_CONFIG, or tokenwell.yaml)')
    .option('--redis <url>', "(default: $TOKENWELL_REDIS_URL, the file's, or $REDIS_URL)")
    .option('--prefix <text>', 'of Redis keys (default: tokenwell)');
}

function bucketOf(key: string | undefined, { common, only }: { common?: boolean; only?: string[] }): object {
  if ((key === undefined) !== Boolean(common)) throw new Failure('Give either a key, or --common', 400);
  return { key: key ?? null, only };
}

function describe(program: Command, finish: (code: number) => void): void {
  const daemon = program.command('daemon').description('publish limits to Redis, and serve decisions over HTTP');
  withAmounts(withAccess(daemon).optionsGroup('One limit, with no file:'))
    .option('--name <name>', '(default: default)')
    .optionsGroup('Serving:')
    .option('--port <number>', '(default: 7380; 0 picks a free one)')
    .option('--host <address>', '(default: 127.0.0.1)')
    .option('--socket <path>', 'a Unix socket, in place of the default port')
    .option('--threads <number>', 'that serve the port (default: the cores, up to 4)')
    .option('--nodes <number>', "the fleet's size, for an outage at the start (default: 1)")
    .option('--drain-delay <duration>', 'how long to go on accepting after SIGTERM (default: 0)')
    .option('--log-level <level>', 'info, warn, error or silent (default: info)')
    .action(async (flags) => finish(await (await load()).daemon(flags)));
  daemon.options
    .find(({ long }) => long === '--config')!
    .conflicts(['rate', 'per', 'burst', 'limit', 'algorithm', 'name']);

  program
    .command('check [file]')
    .description('check a config file, and list its limits')
    .option('-c, --config <file>', 'the same as [file] (default: $TOKENWELL_CONFIG, or tokenwell.yaml)')
    .option('--json', 'print JSON')
    .action(async (file, flags) => finish(await (await load()).check(file, flags)));
  program
    .command('schema')
    .description("print the config file's JSON Schema")
    .action(async () => finish((await load()).schema()));

  // biome-ignore lint/suspicious/noExplicitAny: commander's options have no types.
  const operator = (usage: string, description: string, bodyOf: (argument: string, flags: any) => object): Command => {
    const command = withAccess(program.command(usage).description(description).optionsGroup('Where:'))
      .addOption(
        new Option('--url <url>', 'ask this daemon, not Redis (default: $TOKENWELL_URL)').conflicts([
          'redis',
          'prefix',
          'socket',
        ]),
      )
      .addOption(new Option('--socket <path>', 'ask the daemon on this Unix socket').conflicts(['redis', 'prefix']))
      .optionsGroup('Options:')
      .option('--json', 'print JSON');
    return command.action(async () => {
      const body = bodyOf(command.args[0]!, command.opts());
      finish(await (await load()).operator(command.name() as Operation, command.opts(), body));
    });
  };
  const onBucket = (...args: Parameters<typeof operator>): Command =>
    operator(...args)
      .option('--common', 'the common bucket, in place of a key')
      .option('--only <limit>', 'this limit alone; may be repeated', (name, names: string[] = []) => [...names, name]);

  operator('status', 'list the limits in force, the live nodes and their use', () => ({}));
  onBucket('peek [key]', 'say whether each limit would admit a key, and why not', (key, flags) => ({
    ...bucketOf(key, flags),
    cost: flags.cost,
  })).option('--cost <tokens>', '(default: 1)');
  onBucket('reset [key]', 'make a key as new under each limit: full, and not blocked', bucketOf);
  onBucket('block [key]', 'refuse a key under each limit', (key, flags) => ({
    ...bucketOf(key, flags),
    for: flags.for,
  })).requiredOption('--for <duration>', 'such as 15m');
  withAmounts(
    operator('set <limit>', 'override a limit on every node; what is left out stays as it is', (name, flags) => {
      const { algorithm, rate, per, burst, limit } = flags;
      return { name, algorithm, rate, per, burst, limit };
    }),
  );
  operator('clear <limit>', "remove a limit's override", (name, { published }) => ({ name, published })).option(
    '--published',
    'instead remove what a daemon that is gone left published',
  );
}

/** Resolves with the exit code. */
export async function run(argv: readonly string[]): Promise<number> {
  let code = 0;
  const program = new Command('tokenwell')
    .description('Rate limits for programs in any language, and the commands to operate them.')
    .version(createRequire(import.meta.url)('tokenwell/package.json').version)
    .configureOutput({ outputError: (text, write) => write(redact(text)) })
    .addHelpText(
      'afterAll',
      `\nExit codes: 0 if it was done, ${FAILED} if it failed, ${MISUSED} for a wrong command line.`,
    )
    .exitOverride();
  describe(program, (given) => {
    code = given;
  });
  try {
    await program.parseAsync(argv);
    return code;
  } catch (error) {
    if (error instanceof CommanderError && error.exitCode === 0) return 0;
    if (argv.includes('--json')) console.log(JSON.stringify({ error: messageOf(error).replace(/^error: /, '') }));
    // Commander has printed its own message.
    if (error instanceof CommanderError) return MISUSED;
    console.error(messageOf(error).split('\n').map(printable).join('\n'));
    return error instanceof Failure && error.status === 400 ? MISUSED : FAILED;
  }
}
