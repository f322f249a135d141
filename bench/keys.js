const scratch = Buffer.alloc(1024);

/**
 * The IPv4 address that stands for an id, after `prefix`. It is decoded from bytes, as a server's parser does it, so it
 * is a new, flat string that no table has hashed yet.
 */
export function freshKey(id, prefix = '') {
  const bits = Math.imul(id + 1, 0x9e3779b1);
  const text = `${prefix}${bits >>> 24}.${(bits >>> 16) & 255}.${(bits >>> 8) & 255}.${bits & 255}`;
  return scratch.toString('utf8', 0, scratch.write(text));
}

/** Eight hexadecimal digits, likewise. */
function shortKey(id) {
  const text = (Math.imul(id + 1, 0x9e3779b1) >>> 0).toString(16).padStart(8, '0');
  return scratch.toString('utf8', 0, scratch.write(text));
}

export const keyOf = ({ isShort, prefix }, id) => (isShort ? shortKey(id) : freshKey(id, prefix));

/** Under Zipf's law, the key of rank n is drawn about 1/n as often as the first. */
export function drawId({ keys, isZipf }, random = Math.random) {
  return isZipf ? Math.floor((keys + 1) ** random()) - 1 : Math.floor(random() * keys);
}

/** Returns a function that gives the next key of a job. */
export function keySource(job) {
  let next = 0;
  if (job.flood) return () => keyOf(job, next++);
  if (job.keys === undefined) return () => undefined;
  // Each key once, to make it live; then at random.
  return () => keyOf(job, next < job.keys ? next++ : drawId(job));
}
