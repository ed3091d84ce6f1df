// The profile that page_data.c embeds. In every list an id is an index, and row 0 stands for none.

import { Schedule } from "./schedule_data.js";
import { unpack, unpackIds, unpackSteps } from "./unpack.js";

/**
 * @typedef {object} Session The key `session` of the client's JSON.
 * @property {number | null} id Null in a merge.
 * @property {string | null} name
 * @property {string} state
 * @property {string} target
 * @property {number} duration_s
 * @property {number} samples
 * @property {number} selected_samples
 * @property {number} lost
 * @property {number | null} complete_pct
 * @property {number | null} slowdown By probes.
 * @property {string[]} events
 * @property {string[]} notes
 *
 * @typedef {object} Recording
 * @property {string} trust The trust line.
 * @property {string} started
 * @property {string} host
 * @property {string} kernel
 * @property {string} architecture
 * @property {string | null} processor
 * @property {string} unwind
 * @property {string} version
 * @property {number} frequency
 * @property {number} bucketNs
 * @property {number} lengthNs
 * @property {{fromNs: number, untilNs: number}[]} spans The times that the page has costs of.
 *
 * @typedef {object} Measure What every share is a share of.
 * @property {string} name
 * @property {number} event The id that its samples have.
 * @property {string} eventName
 * @property {string} totalTitle
 * @property {import("./format.js").Unit} unit Of an amount.
 * @property {number} amountPerWeight
 * @property {boolean} isLevel It does not add up over time.
 * @property {boolean} isToldInSamples
 * @property {{unit: string, title: string, chart: string} | null} rate Words for it, a second.
 *
 * @typedef {object} Ratio One event for each unit of another.
 * @property {string} name
 * @property {string} title
 * @property {{name: string, event: number}[]} terms The id is 0 for one that was not sampled.
 * @property {number} largestError
 *
 * @typedef {{name: string, module: number, file: number, line: number}} FunctionRow
 * @typedef {{name: string, path: ?string, isKernel: boolean, script: ?string}} ModuleRow
 * @typedef {{path: string, isNewer: boolean, lines: Map<number, string>}} FileRow
 * @typedef {{name: string, tid: number, process: number}} ThreadRow
 * @typedef {{name: string, pid: number, arguments: string | null}} ProcessRow
 * @typedef {{function: number, calls: number | null, isLowerBound: boolean, fitsSamples: boolean,
 *   isListed: boolean}} FunctionCount
 * @typedef {{function: number, file: number, line: number, executions: number,
 *   branches: number[][]}} LineCount A branch is how often it was taken, and how often it ran.
 * @typedef {{count: number} & Record<string, string>} PackedTable
 *
 * @typedef {Awaited<ReturnType<typeof loadProfile>>} Profile
 * @typedef {Awaited<ReturnType<typeof loadSamples>>} Samples
 */

/** The call above all others. */
export const ROOT_CALL = 0;

/** The function, of location 0, that stands above each stack which does not reach its root. */
export const TRUNCATED = 0;

/**
 * The steps of all stacks, as a tree in preorder: a call and all under it run up to its `end`.
 * @param {PackedTable} table
 */
async function loadCalls(table) {
  const { count } = table;
  const [caller, location] = await Promise.all([
    unpackIds(table.distance, count),
    unpackIds(table.location, count),
  ]);
  const end = new Uint32Array(count);

  for (let call = count - 1; call >= 0; call--) {
    caller[call] = call - caller[call];
    end[call] = end[call] || call + 1;
    end[caller[call]] = end[caller[call]] || end[call];
  }
  return { count, caller, location, end };
}

/** @param {PackedTable} table */
async function loadLocations(table) {
  const [functions, file, line, inlined] = await Promise.all(
    [table.function, table.file, table.line, table.inlined].map((l) => unpackIds(l, table.count))
  );
  return { count: table.count, function: functions, file, line, inlined };
}

/** @param {PackedTable} table */
async function loadSamples(table) {
  const { count } = table;
  const [timeNs, thread, event, call, samples, weight] = await Promise.all([
    unpackSteps(table.time, count),
    unpackIds(table.thread, count),
    unpackIds(table.event, count),
    unpackIds(table.call, count),
    unpack(table.samples, count),
    unpack(table.weight, count),
  ]);
  return { count, timeNs, thread, event, call, samples, weight };
}

/** @param {string} json */
export async function loadProfile(json) {
  const data = JSON.parse(json);
  const [calls, locations, samples, whole] = await Promise.all([
    loadCalls(data.calls),
    loadLocations(data.locations),
    loadSamples(data.samples),
    data.whole ? loadSamples(data.whole) : null,
  ]);

  /** @type {FileRow[]} */
  const files = [{ path: "", isNewer: false }, ...data.files].map((file) => ({
    ...file,
    lines: new Map(),
  }));
  for (const [file, line, text] of data.source) files[file].lines.set(line, text);

  /** @type {FunctionRow[]} */
  const functions = [{ name: "[truncated]", module: 0, file: 0, line: 0 }, ...data.functions];
  /** @type {ModuleRow[]} */
  const modules = [{ name: "", path: null, isKernel: false, script: null }, ...data.modules];
  /** @type {ThreadRow[]} */
  const threads = [{ name: "", tid: 0, process: 0 }, ...data.threads];
  /** @type {ProcessRow[]} */
  const processes = [{ name: "", pid: 0, arguments: null }, ...data.processes];

  /** @type {{functions: FunctionCount[], lines: LineCount[]}} */
  const counted = data.counts;
  const counts = {
    functions: new Map(counted.functions.map((count) => [count.function, count])),
    lines: new Map(counted.lines.map((at) => [`${at.function} ${at.file} ${at.line}`, at])),
  };

  return {
    session: /** @type {Session} */ (data.session),
    recording: /** @type {Recording} */ (data.recording),
    measure: /** @type {Measure} */ (data.measure),
    ratio: /** @type {Ratio} */ (data.ratio),
    calls,
    locations,
    samples,
    /** The samples that make up 100%, where --focus or its kin left some of them out. */
    whole,
    functions,
    modules,
    files,
    threads,
    processes,
    counts,
    schedule: data.schedule ? await Schedule.load(data.schedule) : null,
  };
}
