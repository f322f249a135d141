/** Makes a growable buffer at least this long, whatever other threads do to it meanwhile. */
export function growTo(buffer: SharedArrayBuffer, bytes: number): void {
  try {
    if (buffer.byteLength < bytes) buffer.grow(bytes);
  } catch (error) {
    // `grow` throws if a rival has just gone further, which is as good as success.
    if (buffer.byteLength < bytes) throw error;
  }
}
