let jobs: (() => void)[] = [];

function runAll(): void {
  const due = jobs;
  jobs = [];
  for (const job of due) job();
}

/** Once the sockets have been read. Like work done together finds its code in the cache, and wakes clients less often. */
export function atEndOfTurn(job: () => void): void {
  if (jobs.push(job) === 1) setImmediate(runAll);
}
