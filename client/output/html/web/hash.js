// FNV-1a, for keys that are short and yet the same in every page.

/**
 * @param {string} text
 * @param {number} hash Of what came before the text.
 */
export function hashText(text, hash = 0x811c9dc5) {
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return hash >>> 0;
}
