// What schedule_data.c embeds of a session that was recorded with --threads: rows of slices.

import { formatFixed, formatSeconds, spellControls } from "./format.js";
import { unpack, unpackIds, unpackSteps } from "./unpack.js";

/**
 * @typedef {object} Lane The critical path, in row 0, or a thread.
 * @property {string} label
 * @property {number} [tid]
 * @property {number[]} times By state.
 * @property {number} count
 * @property {number} first Its slices run from this one up to `end`, in order and without gaps.
 * @property {number} end
 *
 * @typedef {"kind" | "object" | "site" | "stack" | "outsider" | "wakerSite"} StoryKey
 * @typedef {Record<StoryKey, string | null>} Story What is said of the waits that are alike.
 *
 * @typedef {object} ScheduleSummary
 * @property {string[]} findings
 * @property {string[]} notes
 * @property {string | null} lookedAt Null if there was too little to judge.
 * @property {string[]} notSeen
 * @property {{row: number, isShared: boolean, name: number, state: number, ns: number}[]} shares
 *   Of the path, by function.
 * @property {{name: string, kind: string, waits: number, ns: number}[]} causes
 *
 * @typedef {object} PackedSchedule
 * @property {number} fromNs
 * @property {number} untilNs
 * @property {number} grainNs Neighbours that are shorter than this were mixed.
 * @property {Lane[]} rows
 * @property {{count: number, mixCount: number} & Record<string, string>} slices
 * @property {Story[]} stories
 * @property {ScheduleSummary} summary
 * @property {string[]} names Of functions, from 1.
 */

export const STATES = ["active", "spin", "runnable", "wait", "unknown"];
export const RUNNABLE = 2;
export const WAITING = 3;
export const MIXED = STATES.length;

/** @param {number} ns */
export function formatDuration(ns) {
  if (ns >= 999500) return formatSeconds(ns / 1e9);
  return ns >= 1000 ? `${formatFixed(ns / 1000, ns < 9950 ? 1 : 0)} µs` : `${Math.round(ns)} ns`;
}

/** @param {PackedSchedule["slices"]} table */
async function loadSlices(table) {
  const { count } = table;
  const [start, length, mix, [state, row, name, story, waker]] = await Promise.all([
    unpackSteps(table.start, count),
    unpack(table.length, count),
    unpack(table.mix, table.mixCount),
    Promise.all(["state", "row", "name", "story", "waker"].map((k) => unpackIds(table[k], count))),
  ]);
  const end = length.map((ns, slice) => start[slice] + ns);
  let mixed = 0;
  const firstMix = state.map((each) => (each === MIXED ? STATES.length * mixed++ : 0));
  return { start, end, state, row, name, story, waker, mix, firstMix };
}

export class Schedule {
  /** @param {PackedSchedule} data */
  static async load(data) {
    return new Schedule(data, await loadSlices(data.slices));
  }

  /**
   * @param {PackedSchedule} data
   * @param {Awaited<ReturnType<typeof loadSlices>>} slices `row` is the thread of each, or 0 where
   *   the path is in several or in one that the filters left out. `waker` is a row too.
   */
  constructor(data, slices) {
    let end = 0;

    this.fromNs = data.fromNs;
    this.untilNs = Math.max(data.untilNs, data.fromNs + 1);
    this.grainNs = data.grainNs;
    this.summary = data.summary;
    this.stories = data.stories;
    this.names = ["", ...data.names.map(spellControls)];
    this.slices = slices;
    this.rows = data.rows.map((row) => {
      end += row.count;
      return { ...row, label: spellControls(row.label), first: end - row.count, end };
    });
  }

  /**
   * The row's first slice that ends after a time, or else the row's `end`.
   * @param {number} row
   * @param {number} timeNs
   */
  sliceAfter(row, timeNs) {
    let { first, end } = this.rows[row];

    while (first < end) {
      const middle = (first + end) >>> 1;
      if (this.slices.end[middle] > timeNs) end = middle;
      else first = middle + 1;
    }
    return first;
  }

  /**
   * @param {number} slice
   * @param {number} state
   */
  timeIn(slice, state) {
    const { slices } = this;
    if (slices.state[slice] === MIXED) return slices.mix[slices.firstMix[slice] + state];
    return slices.state[slice] === state ? slices.end[slice] - slices.start[slice] : 0;
  }

  /**
   * A row's time in each state, within a range. Mixed slices at its ends count in proportion.
   * @param {number} row
   * @param {import("./slice.js").TimeRange | null} range
   */
  timesIn(row, range) {
    if (!range) return this.rows[row].times;

    const { start, end } = this.slices;
    const { fromNs, untilNs } = range;
    const times = STATES.map(() => 0);
    for (let i = this.sliceAfter(row, fromNs); i < this.rows[row].end && start[i] < untilNs; i++) {
      const part = (Math.min(end[i], untilNs) - Math.max(start[i], fromNs)) / (end[i] - start[i]);
      for (let state = 0; state < MIXED; state++)
        times[state] += (part || 0) * this.timeIn(i, state);
    }
    return times;
  }

  /**
   * Of a slice that has a waker: when it was woken, and when it then ran.
   * @param {number} slice
   */
  wakeUp(slice) {
    const { state, start, end, row } = this.slices;
    if (state[slice] === RUNNABLE) return [start[slice], end[slice]];

    const isDelayed = state[slice + 1] === RUNNABLE && row[slice + 1] === row[slice];
    return [end[slice], end[slice + Number(isDelayed)]];
  }

  /** @param {number} slice */
  title(slice) {
    const { state, name, story } = this.slices;
    const { kind, object, site } = this.stories[story[slice]];

    if (state[slice] !== WAITING || !kind)
      return this.names[name[slice]] || STATES[state[slice]] || "mixed";
    if (object && !object.startsWith("0x")) return spellControls(object);
    return site ? `${kind} at ${spellControls(site)}` : kind;
  }

  /**
   * @param {number} slice
   * @returns {[string, string][]}
   */
  facts(slice) {
    const { state, start, story, waker, row } = this.slices;
    const { kind, object, site, stack, outsider, wakerSite } = this.stories[story[slice]];
    const { label, tid } = this.rows[row[slice]];
    const isWait = state[slice] === WAITING;
    const wokenBy = waker[slice] ? this.rows[waker[slice]].label : isWait && outsider;

    /** @type {[string, string | false | null][]} */
    const facts = [
      ["thread", row[slice] > 0 && `${label} (${tid})`],
      ["from", `${formatFixed(start[slice] / 1e9, 6)} s`],
    ];
    STATES.forEach((name, each) => {
      const ns = this.timeIn(slice, each);
      facts.push([name, ns > 0 && formatDuration(ns)]);
    });
    facts.push(
      [isWait ? "on" : "cause", kind && (object ? `${kind} ${object}` : kind)],
      ["at", isWait && site],
      ["woken by", wokenBy && `${wokenBy}${wakerSite ? ` at ${wakerSite}` : ""}`],
      ["stack", isWait && stack && stack.split("\n").join(" ‹ ")]
    );
    return facts.flatMap(([term, text]) => (text ? [[term, spellControls(text)]] : []));
  }
}
