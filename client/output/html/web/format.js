// Numbers as people read them, and as lib/base/numbers.c writes them.

/** @typedef {"count" | "seconds" | "bytes"} Unit */

/**
 * As printf's %.*f, which rounds an exact half to even where toFixed() rounds it up.
 * @param {number} value
 * @param {number} decimals
 */
export function formatFixed(value, decimals) {
  const isHalf = (value * 2 ** (decimals + 1)) % 2 === 1;
  const below = Math.floor(value * 10 ** decimals);
  return (isHalf && below % 2 === 0 ? below / 10 ** decimals : value).toFixed(decimals);
}

/** @param {number} value */
export function formatInteger(value) {
  return String(value).replace(/\B(?=(\d{3})+$)/g, ",");
}

/**
 * @param {number} value
 * @param {string} symbol
 */
export function formatScaled(value, symbol = "") {
  const prefixes = ["", "k", "M", "G", "T", "P", "E"];
  let scale = 0;

  for (; value >= 999.5 && scale + 1 < prefixes.length; scale++) value /= 1000;
  const decimals = scale === 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return `${formatFixed(value, decimals)} ${prefixes[scale]}${symbol}`.trimEnd();
}

/**
 * It is 100% only for all of it.
 * @param {number | null} value
 */
export function formatPercent(value) {
  if (value === null) return "–";
  return Math.abs(value - 100) < 1e-9 ? "100%" : `${formatFixed(Math.min(value, 99.9), 1)}%`;
}

/** @param {number} seconds */
export function formatSeconds(seconds) {
  if (seconds < 0.9995 && seconds !== 0)
    return `${formatFixed(seconds * 1000, seconds < 0.00995 ? 1 : 0)} ms`;
  return `${formatFixed(seconds, seconds < 9.995 ? 2 : 1)} s`;
}

/**
 * @param {number} value
 * @param {Unit} unit
 */
export function formatAmount(value, unit) {
  if (unit === "seconds") return formatSeconds(value);
  return formatScaled(value, unit === "bytes" ? "B" : "");
}

/** @param {string} text */
export function capitalise(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * A moment of the recording, exactly, as --time takes it.
 * @param {number} timeNs
 */
export function formatMoment(timeNs) {
  return `${timeNs / 1e9}s`;
}

/** @param {{fromNs: number, untilNs: number}} range */
export function formatRange({ fromNs, untilNs }) {
  return `${formatMoment(fromNs)}..${formatMoment(untilNs)}`;
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function formatCount(count, noun) {
  return `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * Spells out the characters that would be invisible or reorder the text, as text_printable() does.
 * @param {string} text
 */
export function spellControls(text) {
  // eslint-disable-next-line no-control-regex
  return text.replace(/[\0-\x08\n-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });
}
