export const BARE = 'bare node:http';
const ALL = [BARE, 'daemon', 'daemon, Redis'];

const jobs = {
  'one decision a request, 10,000 keys': { keys: 1e4, contenders: [BARE, 'daemon'] },
  'one decision a request, a hot key': { keys: 1, contenders: ALL },
  'batches of 100, 10,000 keys': { keys: 1e4, batch: 100, contenders: ['daemon'] },
  'batches of 1,000, 1,000,000 keys': { keys: 1e6, batch: 1000, contenders: ['daemon'] },
  'batches of 1,000, 100 hot keys': { keys: 100, batch: 1000, contenders: ['daemon', 'daemon, Redis'] },
  'forward-auth, 100,000 clients': { isAuth: true, contenders: [BARE, 'daemon'] },
  'five minutes of new keys': { soakSeconds: 300, batch: 100, contenders: ['daemon', 'daemon, Redis'] },
};

export const DAEMON_JOBS = Object.fromEntries(
  Object.entries(jobs).map(([name, job]) => [`daemon, ${name}`, { ...job, wrk: 'daemon' }]),
);
