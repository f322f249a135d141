export const BASELINE = 'constant headers';
export const PEERS = { Fastify: '@fastify/rate-limit', Express: 'express-rate-limit', Hono: 'hono-rate-limiter' };

const jobs = {
  Fastify: { contenders: ['bare', BASELINE, 'limiter', 'quota', PEERS.Fastify, `${PEERS.Fastify}, Redis`] },
  Express: { contenders: ['bare', BASELINE, 'limiter', 'quota', PEERS.Express, `${PEERS.Express}, Redis`] },
  Hono: { contenders: ['bare', BASELINE, 'limiter', 'quota', PEERS.Hono] },
  'node:http': {
    contenders: [
      'bare',
      BASELINE,
      'limiter',
      'quota',
      'limiter, async key',
      'two limiters',
      'limiter, counting failures',
    ],
  },
  'Fastify, 100,000 forwarded IPv4 clients': { clients: 4, contenders: [BASELINE, 'limiter', PEERS.Fastify] },
  'Fastify, 100,000 forwarded IPv6 clients': { clients: 6, contenders: [BASELINE, 'limiter', PEERS.Fastify] },
  'Fastify, refusals': { refuses: true, contenders: ['limiter', PEERS.Fastify] },
  'Express, refusals': { refuses: true, contenders: ['limiter', PEERS.Express] },
};

export const HTTP_JOBS = Object.fromEntries(
  Object.entries(jobs).map(([name, job]) => [`http, ${name}`, { ...job, framework: name.split(',')[0], wrk: 'http' }]),
);
