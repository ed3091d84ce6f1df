// The samples that the reader has selected. Every view takes its numbers from here.

import { Cost, MOST_FIELDS } from "./cost.js";
import { formatAmount } from "./format.js";
import { findMoment } from "./level.js";

/**
 * @typedef {import("./profile.js").Profile} Profile
 * @typedef {{fromNs: number, untilNs: number}} TimeRange As --time takes it.
 * @typedef {{program: string} | {process: number, tid: number | null}} Scope All the processes of
 *   one name, or a process, or one thread of it.
 */

/**
 * @param {Profile} profile
 * @param {Scope | null} scope
 * @returns {Uint8Array} 1 for each thread in the scope.
 */
export function threadsIn(profile, scope) {
  return Uint8Array.from(profile.threads, ({ process, tid }) => {
    if (!scope) return 1;
    if ("program" in scope) return Number(profile.processes[process].name === scope.program);
    return Number(process === scope.process && (scope.tid === null || tid === scope.tid));
  });
}

export class Slice {
  /**
   * @param {Profile} profile
   * @param {TimeRange | null} range
   * @param {Scope | null} scope
   */
  constructor(profile, range, scope) {
    const { measure, ratio, calls, samples, whole } = profile;
    const isKept = threadsIn(profile, scope);

    const asked = range ?? { fromNs: 0, untilNs: Infinity };

    /** For a level: it is the sum of all its changes up to this time. */
    this.momentNs = measure.isLevel ? findMoment(profile, isKept, asked) : -1;
    const { fromNs, untilNs } = measure.isLevel ? { fromNs: 0, untilNs: this.momentNs + 0.5 } : asked;
    const [above, below] = ratio.terms.map((term) => term.event);

    /** @type {(table: typeof samples, row: number) => boolean} */
    const selects = ({ timeNs, thread, event }, row) =>
      (event[row] === measure.event || event[row] === above || event[row] === below) &&
      timeNs[row] >= fromNs &&
      timeNs[row] < untilNs &&
      isKept[thread[row]] === 1;

    this.profile = profile;
    this.range = range;
    this.scope = scope;
    this.isNarrowed = Boolean(range || scope);

    // For each call, the fields of a Cost summed over all the calls before it. In preorder, both
    // the self and the total cost of a call are then a difference of two entries.
    const measured = above || below ? [measure.event, above, below] : [measure.event];
    const stride = (this.stride = 2 * measured.length);
    const sums = (this.sums = new Float64Array((calls.count + 1) * stride));

    /** @type {Map<number, Cost>} By thread id, in the order of their first samples. */
    this.threads = new Map();

    for (let row = 0; row < samples.count; row++) {
      if (!selects(samples, row)) continue;

      for (let i = 0, at = (samples.call[row] + 1) * stride; i < measured.length; i++, at += 2) {
        if (samples.event[row] !== measured[i]) continue;
        sums[at] += samples.samples[row];
        sums[at + 1] += samples.weight[row];
      }
      let cost = this.threads.get(samples.thread[row]);
      if (!cost) this.threads.set(samples.thread[row], (cost = new Cost()));
      cost.addSample(profile, samples, row);
    }
    for (let i = stride; i < sums.length; i++) sums[i] += sums[i - stride];
    for (const [thread, cost] of this.threads) if (cost.isZero) this.threads.delete(thread);

    /** The part of `whole` that the page has stacks for. */
    this.shown = new Cost();
    this.addCalls(this.shown, 0, calls.count);

    /** 100%. */
    this.whole = whole ? new Cost() : this.shown;
    for (let row = 0; whole && row < whole.count; row++)
      if (selects(whole, row)) this.whole.addSample(profile, whole, row);
  }

  /**
   * Adds the self cost of a range of calls.
   * @param {Cost} cost
   * @param {number} first
   * @param {number} end
   */
  addCalls(cost, first, end) {
    const { sums, stride } = this;
    const low = first * stride;
    const high = end * stride;

    cost.samples += sums[high] - sums[low];
    cost.weight += sums[high + 1] - sums[low + 1];
    if (stride < MOST_FIELDS) return;
    cost.aboveSamples += sums[high + 2] - sums[low + 2];
    cost.above += sums[high + 3] - sums[low + 3];
    cost.belowSamples += sums[high + 4] - sums[low + 4];
    cost.below += sums[high + 5] - sums[low + 5];
  }

  /**
   * Whether a sample of any event ends in a range of calls.
   * @param {number} first
   * @param {number} end
   */
  hasSamples(first, end) {
    const { sums, stride } = this;
    for (let i = 0; i < stride; i += 2)
      if (sums[end * stride + i] !== sums[first * stride + i]) return true;
    return false;
  }

  /** @param {Cost} cost */
  percent(cost) {
    return this.whole.weight ? (100 * cost.weight) / this.whole.weight : null;
  }

  /** @param {Cost} cost */
  amount(cost) {
    return cost.weight * this.profile.measure.amountPerWeight;
  }

  /** @param {Cost} cost */
  amountText(cost) {
    return formatAmount(this.amount(cost), this.profile.measure.unit);
  }

  /** @param {Cost} cost */
  seconds(cost) {
    return this.profile.measure.unit === "seconds" ? this.amount(cost) : null;
  }
}
