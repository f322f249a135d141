import { Counter, collectDefaultMetrics, Gauge, Registry } from 'prom-client';
import type { Subject } from '../http/subject.js';
import { registerMetrics } from '../metrics/index.js';
import type { Publisher } from './redis/publisher.js';

/** The library's series, the process's, and the daemon's own. */
export class DaemonMetrics {
  readonly registry = new Registry();
  private readonly configValid = new Gauge({
    name: 'tokenwell_daemon_config_valid',
    help: '0 while the config file has a fault, and older limits are in force.',
    registers: [this.registry],
  });
  readonly threadRestarts = new Counter({
    name: 'tokenwell_daemon_thread_restarts_total',
    help: 'Serving threads that died and were replaced.',
    registers: [this.registry],
  });
  private isValid = true;
  private unregister: () => void = () => {};

  constructor() {
    collectDefaultMetrics({ register: this.registry });
    this.configValid.set(1);
  }

  /** Returns whether that is news. */
  noteConfig(isValid: boolean): boolean {
    const isNews = isValid !== this.isValid;
    this.isValid = isValid;
    this.configValid.set(+isValid);
    return isNews;
  }

  show(limits: readonly Subject[]): void {
    this.unregister();
    this.unregister = registerMetrics(this.registry, limits);
  }

  watch(publisher: Publisher): void {
    const gauge = (name: string, help: string, read: () => number): Gauge =>
      new Gauge({
        name: `tokenwell_daemon_${name}`,
        help,
        registers: [this.registry],
        collect() {
          this.set(read());
        },
      });
    gauge('publishing', '0 while the limits cannot be checked or published in Redis.', () => +publisher.isInTouch);
    gauge('superseded_limits', "Limits for which another daemon's newer file is in force.", () => publisher.lost.size);
  }
}
