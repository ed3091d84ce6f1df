// Reads the lists of numbers that packed.c writes.

/** @param {string} base64 */
function decode(base64) {
  // Browsers have had this since 2025, and it is many times faster.
  const { fromBase64 } = /** @type {{fromBase64?: (text: string) => Uint8Array}} */ (Uint8Array);
  if (fromBase64) return fromBase64(base64);

  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

/** @param {string} base64 */
async function inflate(base64) {
  const stream = new window.DecompressionStream("deflate");
  const writer = stream.writable.getWriter();
  const [buffer] = await Promise.all([
    new Response(stream.readable).arrayBuffer(),
    writer.write(decode(base64)),
    writer.close(),
  ]);
  return new Uint8Array(buffer);
}

/**
 * The numbers are doubles, since times and weights outgrow 32 bits.
 * @param {string} packed
 * @param {number} count
 */
export async function unpack(packed, count) {
  const bytes = await inflate(packed);
  const values = new Float64Array(count);

  for (let i = 0, at = 0; i < count; i++) {
    let value = 0;
    let scale = 1;
    for (; bytes[at] >= 0x80; scale *= 0x80) value += (bytes[at++] - 0x80) * scale;
    values[i] = value + bytes[at++] * scale;
  }
  return values;
}

/**
 * @param {string} packed
 * @param {number} count
 */
export async function unpackIds(packed, count) {
  const bytes = await inflate(packed);
  const ids = new Uint32Array(count);

  for (let i = 0, at = 0; i < count; i++) {
    let id = 0;
    let shift = 0;
    for (; bytes[at] >= 0x80; shift += 7) id |= (bytes[at++] & 0x7f) << shift;
    ids[i] = id | (bytes[at++] << shift);
  }
  return ids;
}

/**
 * @param {string} packed
 * @param {number} count
 */
export async function unpackSigned(packed, count) {
  const values = await unpack(packed, count);

  for (let i = 0; i < count; i++) {
    const size = Math.floor(values[i] / 2);
    values[i] = values[i] > 2 * size ? -size : size;
  }
  return values;
}

/**
 * @param {string} packed
 * @param {number} count
 */
export async function unpackSteps(packed, count) {
  const values = await unpackSigned(packed, count);

  for (let i = 1; i < count; i++) values[i] += values[i - 1];
  return values;
}
