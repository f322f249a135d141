// A login guard in Express. Only failures count: 5 for an account from one address, 20 for an address, and 100 for an
// account from everywhere, so that one stranger cannot lock its owner out.
// Try: curl -i http://127.0.0.1:3000/login -d user=demo -d password=wrong

import { scrypt, scryptSync, timingSafeEqual } from 'node:crypto';
import { promisify } from 'node:util';
import express from 'express';
import { createLimiter } from 'tokenwell';
import { clientAddress, rateLimit } from 'tokenwell/http';

const HASHES = new Map([['demo', scryptSync('correct horse', 'demo', 32)]]);

// A flood of new keys must not make room by forgetting a key's failures.
const failures = (name, limit, per) =>
  createLimiter({ name, algorithm: 'sliding-log', limit, per, whenFull: 'refuse' });
// The key must be spelt as the login spells it, or 'Demo' and 'demo ' would each get their own tries.
const account = (request) => String(request.body?.user).trim().toLowerCase();

const guard = rateLimit({
  count: 'failures',
  limits: [
    { limiter: failures('attempts', 5, '15m'), key: (request) => `${clientAddress(request)} ${account(request)}` },
    { limiter: failures('address', 20, '15m') },
    { limiter: failures('account', 100, '1d'), key: account },
  ],
});

express()
  .post('/login', express.urlencoded(), guard, async (request, response) => {
    const hash = await promisify(scrypt)(String(request.body?.password), account(request), 32);
    const known = HASHES.get(account(request));
    response.sendStatus(known !== undefined && timingSafeEqual(hash, known) ? 200 : 401);
  })
  .listen(Number(process.env.PORT ?? 3000), '127.0.0.1');
