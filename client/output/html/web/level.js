// A measure that does not add up over time, such as memory held. Its samples are its changes.

/**
 * @typedef {import("./profile.js").Profile} Profile
 * @typedef {import("./profile.js").Samples} Samples
 */

/**
 * Goes through the moments at which the level of some threads changes.
 * @param {Samples} changes
 * @param {Uint8Array} isKept By thread.
 * @param {(timeNs: number, weight: number, end: number) => void} visit The level is the sum of the
 *   rows before `end`.
 */
function forEachMoment({ count, timeNs, thread, weight }, isKept, visit) {
  for (let row = 0, sum = 0; row < count; row++) {
    if (isKept[thread[row]]) sum += weight[row];
    if (row + 1 === count || timeNs[row + 1] > timeNs[row]) visit(timeNs[row], sum, row + 1);
  }
}

/**
 * The moment that stands for a range, as in query/profile/profile.c: its last, or its highest.
 * @param {Profile} profile
 * @param {Uint8Array} isKept By thread.
 * @param {import("./slice.js").TimeRange} range
 * @returns {number} The time of the last changes that count, or -1 if none does.
 */
export function findMoment({ measure, samples, whole }, isKept, { fromNs, untilNs }) {
  let [chosenNs, highest] = [-1, 0];

  if (fromNs > 0 && measure.spans.every((span) => span.untilNs <= fromNs)) return -1;
  forEachMoment(whole ?? samples, isKept, (timeNs, weight) => {
    if (timeNs < untilNs && (!measure.isPeak || timeNs <= fromNs || weight > highest))
      [chosenNs, highest] = [timeNs, weight];
  });
  return chosenNs;
}

/**
 * For each bin, how many of the samples add up to the level that stands for it.
 * @param {Profile} profile
 * @param {Uint8Array} isKept By thread.
 * @param {{binNs: number, count: number}} bins
 */
export function findEndsOfBins({ measure, samples }, isKept, { binNs, count }) {
  const ends = new Uint32Array(count);
  let [bin, highest, last, lastEnd] = [0, 0, 0, 0];
  /** @param {number} wanted */
  const carryTo = (wanted) => {
    while (bin < wanted) [ends[++bin], highest] = [lastEnd, last];
  };

  forEachMoment(samples, isKept, (timeNs, weight, end) => {
    carryTo(Math.min(Math.floor(timeNs / binNs), count - 1));
    if (!measure.isPeak || timeNs === bin * binNs || weight > highest)
      [ends[bin], highest] = [end, weight];
    [last, lastEnd] = [weight, end];
  });
  carryTo(count - 1);
  return ends;
}
