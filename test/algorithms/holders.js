// Everything that decides by an algorithm, each on a clock that the test moves. `open(options)` gives `subject` and
// `advance`.

import { randomUUID } from 'node:crypto';
import { Redis } from 'ioredis';
import { attachLimiter, createLimiter, manualClock } from 'tokenwell';
import { connect } from 'tokenwell/fleet';
import { limitOf } from '../support/algorithms.js';

/** A client that runs the fleet's scripts as they are, but for their time, which is `nowUs`, and so their expiries. */
class ClockedRedis extends Redis {
  nowUs = 0;
  sources = new Map();

  async callBuffer(command, script, ...rest) {
    if (command === 'eval') {
      const source = script
        .replace("call('TIME')", '{ 0, tonumber(table.remove(ARGV)) }')
        .replace("value, 'PX', format('%d', life))", 'value)');
      const sha = await this.script('LOAD', script);
      this.sources.set(sha, this.script('LOAD', source));
      return this.callBuffer('evalsha', sha, ...rest);
    }
    if (!this.sources.has(script)) throw new Error('NOSCRIPT');
    return super.callBuffer('evalsha', await this.sources.get(script), ...rest, `${this.nowUs}`);
  }
}

function onLimiter(options, view) {
  const clock = manualClock();
  return { subject: view(createLimiter({ ...options, clock })), advance: (ms) => clock.advance(ms), close() {} };
}

export const LIMITERS = {
  'a limiter': (options) => onLimiter(options, (limiter) => limiter),
  'a view of a limiter': ({ algorithm, ...plan }) =>
    onLimiter({ algorithm, ...limitOf(algorithm, 7, 7777) }, (limiter) =>
      attachLimiter(limiter.withLimit({ per: 1000, ...plan }).handle),
    ),
};

export function quotas(server) {
  const open = async (fleetOptions, options, advance, end) => {
    const fleet = await connect(fleetOptions);
    const subject = fleet.quota({ name: 'default', lease: 0, redisTimeout: '20s', ...options });
    return { subject, advance, close: () => fleet.close().then(end) };
  };
  return {
    'a quota in memory'(options) {
      const clock = manualClock();
      return open({ memory: true, clock }, options, (ms) => clock.advance(ms));
    },
    'a quota in Redis'(options) {
      const redis = new ClockedRedis(server.options);
      const advance = (ms) => {
        redis.nowUs += Math.round(ms * 1000);
      };
      return open({ redis, prefix: randomUUID() }, options, advance, () => redis.disconnect());
    },
  };
}
