// The daemon's life: start, reloads and the drain.

import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { type Logger, pino } from 'pino';
import { readSettings, type Settings } from './config/settings.js';
import type { Flags } from './config/sources.js';
import { watch } from './config/watch.js';
import { messageOf } from './failure.js';
import type { Keeper } from './keeper.js';
import { LocalKeeper } from './local-keeper.js';
import { DaemonMetrics } from './metrics.js';
import { isReadOnly } from './operator/names.js';
import { operate } from './operator/operations.js';
import { type Service, stopAll } from './server/listener.js';
import type { Errand, Menu, Reply } from './server/menu.js';
import { jsonReply, problemReply } from './server/replies.js';
import { open } from './server/serve.js';

/** What only a restart changes. */
function fixedPartOf({ fleet, host, port, socket, socketMode, threads }: Settings): Record<string, unknown> {
  return { redis: fleet?.holder, prefix: fleet?.prefix, nodes: fleet?.nodes, host, port, socket, socketMode, threads };
}

class Daemon {
  private services: Service[] = [];
  private readonly metrics = new DaemonMetrics();
  private keeper!: Keeper;
  private menu!: Menu;
  private settings: Settings;
  private reloads = Promise.resolve();
  private isStopping = false;

  constructor(
    private readonly flags: Flags,
    private readonly first: Settings,
    private readonly log: Logger,
  ) {
    this.settings = first;
  }

  async start(): Promise<void> {
    const { first, log, metrics } = this;
    const supervisor = {
      office: (errand: Errand) => this.run(errand).catch(problemReply),
      onError: (error: Error) => log.error({ cause: messageOf(error) }, 'cannot accept a connection'),
      onDeath(cause: unknown) {
        metrics.threadRestarts.inc();
        log.error({ cause: messageOf(cause) }, 'a thread died, and is being replaced');
      },
    };
    // First, so that a daemon that cannot listen publishes nothing.
    const opened = await open(first, supervisor, log);
    this.services = opened.map(({ service }) => service);
    this.keeper = await keeperFor(first, metrics, log);
    this.apply(first);
    log.info(Object.assign({}, ...opened.map(({ place }) => place)), 'listening');
  }

  /** One at a time, so that an older reading never comes last. */
  reload(isAsked: boolean): void {
    this.reloads = this.reloads.then(async () => {
      if (this.isStopping) return;
      try {
        this.adopt(await readSettings({ ...this.flags, config: this.first.file!.path }), isAsked);
      } catch (error) {
        this.metrics.noteConfig(false);
        this.log.error({ problems: messageOf(error).split('\n') }, 'the config file is wrong, so the old limits stay');
      }
    });
  }

  async stop(): Promise<void> {
    this.isStopping = true;
    this.serve({ ...this.menu, isReady: false });
    await sleep(this.settings.drainDelay);
    await Promise.all([this.reloads, stopAll(this.services)]);
    await this.keeper.close();
  }

  private adopt(settings: Settings, isAsked: boolean): void {
    const isNew = !isDeepStrictEqual({ ...settings, file: undefined }, { ...this.settings, file: undefined });
    const isMended = this.metrics.noteConfig(true);
    if (isNew) {
      this.apply(settings);
      const [before, after] = [fixedPartOf(this.first), fixedPartOf(settings)];
      const fields = Object.keys(after).filter((field) => !isDeepStrictEqual(after[field], before[field]));
      if (fields.length > 0) this.log.warn({ fields }, 'these changes need a restart');
    }
    if (isNew || isAsked || isMended) this.log.info({ limits: settings.limits.length, changed: isNew }, 'reloaded');
  }

  private apply(settings: Settings): void {
    const { limits, forwardAuth, adminToken, file } = settings;
    const subjects = this.keeper.apply(settings);
    this.settings = settings;
    this.log.level = settings.logLevel;
    this.metrics.show(subjects);
    this.serve({
      limits: subjects.map(({ handle }, index) => ({ handle, key: limits[index]!.key })),
      implied: file === undefined ? limits[0]!.name : undefined,
      forwardAuth,
      adminToken,
      isReady: !this.isStopping,
    });
  }

  private serve(menu: Menu): void {
    this.menu = menu;
    for (const service of this.services) service.update(menu);
  }

  private async run(errand: Errand): Promise<Reply> {
    const { registry } = this.metrics;
    if (errand.kind === 'metrics') return { status: 200, type: registry.contentType, body: await registry.metrics() };
    const result = await operate(this.keeper.estate, errand.name, errand.body);
    // Not the key, which may be a secret.
    const { key: _, ...request } = errand.body as Record<string, unknown>;
    if (!isReadOnly(errand.name)) this.log.info({ operation: errand.name, request }, 'changed by an operator');
    return jsonReply(result);
  }
}

async function keeperFor(settings: Settings, metrics: DaemonMetrics, log: Logger): Promise<Keeper> {
  if (settings.fleet === undefined) return new LocalKeeper(log);
  const { FleetKeeper } = await import('./redis/fleet-keeper.js');
  const keeper = await FleetKeeper.start(settings.fleet, settings, log);
  metrics.watch(keeper.publisher);
  return keeper;
}

/** Resolves once it has been told to stop, and has drained. */
export async function runDaemon(flags: Flags): Promise<void> {
  // At once, since by default each of these signals ends the process.
  let onHangUp = (): void => {};
  process.on('SIGHUP', () => onHangUp());
  const stopped = new Promise<string>((resolve) => process.on('SIGTERM', resolve).once('SIGINT', resolve));

  const settings = await readSettings(flags);
  const { file, limits, fleet, logLevel } = settings;
  const formatters = { level: (level: string) => ({ level }) };
  const log = pino(
    { level: logLevel, formatters, timestamp: pino.stdTimeFunctions.isoTime },
    pino.destination({ sync: true }),
  );
  log.info({ file: file?.path, limits: limits.length, redis: fleet !== undefined }, 'starting');
  const daemon = new Daemon(flags, settings, log);
  await daemon.start();

  onHangUp = () => (file?.isRegular ? daemon.reload(true) : log.warn('there is no file to reload'));
  const unwatch = file?.isRegular ? watch(file.path, () => daemon.reload(false)) : undefined;
  log.info({ signal: await stopped }, 'draining');
  unwatch?.();
  await daemon.stop();
  log.info('stopped');
}
