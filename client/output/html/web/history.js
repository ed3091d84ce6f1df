// Cost over time, in bins that begin and end where the session's buckets do.

import { findEndsOfBins } from "./level.js";
import { threadsIn } from "./slice.js";

/** @typedef {import("./profile.js").Profile} Profile */

/**
 * The least of 1, 2, 5, 10, 20... times `unit` that is at least `wanted`.
 * @param {number} wanted
 * @param {number} unit
 */
export function roundStep(wanted, unit) {
  for (let scale = unit; ; scale *= 10)
    for (const factor of [1, 2, 5]) if (scale * factor >= wanted) return scale * factor;
}

/**
 * How much of a range was recorded.
 * @param {Profile} profile
 * @param {{fromNs: number, untilNs: number}} range
 */
export function coveredNs({ measure }, { fromNs, untilNs }) {
  return measure.spans
    .map((span) => Math.min(untilNs, span.untilNs) - Math.max(fromNs, span.fromNs))
    .reduce((sum, ns) => sum + Math.max(0, ns), 0);
}

/**
 * The bins suit the buckets of every measure, so that a range is exact under each.
 * @param {Profile} profile
 */
export function divideTime({ recording, measures, measure, samples }) {
  const mostBins = 240;
  const bucketNs = Math.max(1, ...measures.map((each) => each.bucketNs));
  let lengthNs = Math.max(1, recording.lengthNs);

  for (let row = 0; row < samples.count; row++)
    if (samples.timeNs[row] >= lengthNs) lengthNs = samples.timeNs[row] + measure.bucketNs + 1;

  // Under --threads each sample has its own time, and a bin with few of them shows only noise.
  const shortestNs = recording.bucketNs > 1 ? 0 : (8 * 1e9) / Math.max(1, recording.frequency);
  const binNs = roundStep(Math.max(shortestNs, lengthNs / mostBins), bucketNs);
  return { lengthNs, binNs, count: Math.ceil(lengthNs / binNs) };
}

/**
 * The most that the measure's rate can be: no more CPUs are busy than there are, or than there are
 * threads. A bin that reads more has samples that stand for time in its neighbour.
 * @param {Profile} profile
 * @param {import("./slice.js").Scope | null} scope
 */
export function highestRate(profile, scope) {
  const { measure, recording } = profile;
  if (!measure.rate) return Infinity;

  // A merge may have one row for many threads.
  const threads = threadsIn(profile, scope).slice(1).reduce((sum, isKept) => sum + isKept, 0);
  return Math.min(measure.rate.limit || Infinity, recording.isMerged ? Infinity : threads);
}

/**
 * The weight in each bin of each group of modules, by where the samples were taken. That of a level
 * is of the moment that stands for the bin.
 * @param {Profile} profile
 * @param {ReturnType<typeof divideTime>} bins
 * @param {import("./slice.js").Scope | null} scope
 * @param {number[]} groupOfModule
 * @param {number} groupCount
 */
export function weighBins(profile, bins, scope, groupOfModule, groupCount) {
  const { samples, calls, locations, functions, measure } = profile;
  const isKept = threadsIn(profile, scope);
  const groups = Array.from({ length: groupCount }, () => new Float64Array(bins.count));
  const groupAt = locations.function.map((id) => groupOfModule[functions[id].module]);
  const ends = measure.isLevel ? findEndsOfBins(profile, isKept, bins) : null;

  for (let row = 0, firstBin = 0; row < samples.count; row++) {
    while (ends && firstBin < bins.count && ends[firstBin] <= row) firstBin++;

    const bin = ends ? firstBin : Math.floor(samples.timeNs[row] / bins.binNs);
    if (samples.event[row] !== measure.event || !isKept[samples.thread[row]]) continue;
    if (bin < bins.count)
      groups[groupAt[calls.location[samples.call[row]]]][bin] += samples.weight[row];
  }
  if (!ends) return groups;

  // Nothing is known of a level at a time that was not recorded.
  const isCovered = Array.from(ends, (_, bin) => {
    const range = { fromNs: bin * bins.binNs, untilNs: (bin + 1) * bins.binNs };
    return coveredNs(profile, range) > 0;
  });
  return groups.map((changes) => {
    let sum = 0;
    return changes.map((change, bin) => (sum += change) * Number(isCovered[bin]));
  });
}
