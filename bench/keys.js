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

/** Returns a function that gives the next key of a job. */
export function keySource({ keys, flood, prefix }) {
  let next = 0;
  if (flood) return () => freshKey(next++, prefix);
  if (keys === undefined) return () => undefined;
  // Each key once, to make it live; then at random.
  return () => freshKey(next < keys ? next++ : Math.floor(Math.random() * keys), prefix);
}
