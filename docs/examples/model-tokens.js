// Hono in front of a language model. A request pays for its prompt first, and for the reply once its length is known.
// A long reply leaves the tenant in debt, which refuses its next requests until the debt has refilled.
// Try: curl -i http://127.0.0.1:3000/complete -H 'authorization: Bearer demo' -d 'Say something'

import { serve } from '@hono/node-server';
import { Hono } from 'hono';
import { bearerAuth } from 'hono/bearer-auth';
import { createLimiter } from 'tokenwell';
import { rateLimit } from 'tokenwell/hono';

const TENANTS = new Map([['demo', 'acme']]);

const requests = createLimiter({ name: 'requests', rate: 60, per: '1m', burst: 10 });
const tokens = createLimiter({ name: 'tokens', rate: 1000, per: '1h', burst: 1000 });

const countTokens = (text) => Math.ceil(text.length / 4);
/** Stands in for the model. */
const complete = async () => 'and so on '.repeat(240);

const authenticate = bearerAuth({
  verifyToken(token, c) {
    c.set('tenant', TENANTS.get(token));
    return TENANTS.has(token);
  },
});
const limit = rateLimit({
  key: (c) => c.get('tenant'),
  limits: [requests, { limiter: tokens, cost: async (c) => countTokens(await c.req.text()) }],
});

const app = new Hono().post('/complete', authenticate, limit, async (c) => {
  const reply = await complete(await c.req.text());
  tokens.charge(c.get('tenant'), countTokens(reply));
  return c.text(reply);
});

serve({ fetch: app.fetch, hostname: '127.0.0.1', port: Number(process.env.PORT ?? 3000) });
