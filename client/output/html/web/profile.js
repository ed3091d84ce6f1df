// What page_data.c embeds. In every list an id is an index, and row 0 stands for none.

import { hashText } from "./hash.js";
import { foldIntoOwnCode } from "./own.js";
import { Schedule } from "./schedule_data.js";
import { unpack, unpackIds, unpackSigned, unpackSteps } from "./unpack.js";

/**
 * @typedef {object} Session The key `session` of the client's JSON.
 * @property {number | null} id Null in a merge.
 * @property {string | null} name
 * @property {string} state
 * @property {string} target
 * @property {number} duration_s
 * @property {number} samples
 * @property {number} selected_samples
 * @property {number | null} peak_rss_bytes
 * @property {number | null} slowdown By probes.
 * @property {string[]} events
 * @property {string[]} notes
 *
 * @typedef {object} Recording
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
 * @property {boolean} isMerged
 * @property {string} shownStacks What to call those that the export's patterns keep.
 *
 * @typedef {object} Measure What every share is a share of.
 * @property {string} name
 * @property {string} title
 * @property {number} event The id that its samples have.
 * @property {string} eventName
 * @property {string} totalTitle
 * @property {import("./format.js").Unit} unit Of an amount.
 * @property {number} amountPerWeight
 * @property {boolean} isLevel It does not add up over time. Its samples are its changes, by time.
 * @property {boolean} isPeak It is a level that is taken at its highest, and not at its end.
 * @property {boolean} isMemory
 * @property {boolean} isDoubtful By its trust line.
 * @property {boolean} isToldInSamples
 * @property {boolean} listsAllProcesses Also those without samples.
 * @property {{unit: string, title: string, chart: string, limit: number} | null} rate Words for it,
 *   a second, and the most that this can be, or 0.
 * @property {Ratio} ratio
 * @property {Session} session
 * @property {string} trust The trust line.
 * @property {number} bucketNs The step of its samples' times.
 * @property {{fromNs: number, untilNs: number}[]} spans The times that the page has costs of.
 * @property {number} stacks An index. Several measures may have the same.
 *
 * @typedef {object} Ratio One event for each unit of another.
 * @property {string} name
 * @property {string} title
 * @property {{name: string, event: number}[]} terms The id is 0 for one that was not sampled.
 * @property {number} largestError
 *
 * @typedef {{name: string, module: number, file: number, line: number, key: string,
 *   aliases: ?string, shortName?: string, lastPart?: string}} FunctionRow Its other names are a
 *   line each. The last two are missing where they would repeat the one before.
 * @typedef {{isChosen: boolean, note: ?string, shownStacks: string, elsewherePct: number,
 *   calledPct: number}} OwnCode Whether the page opens at --mine, and the words and limits for that.
 * @typedef {{name: string, path: ?string, isKernel: boolean, isFile: boolean, script: ?string}}
 *   ModuleRow
 * @typedef {{path: string, isNewer: boolean, guessedPath: string, lines: Map<number, string>,
 *   key: string}} FileRow
 * @typedef {{name: string, label: string, tid: number, process: number}} ThreadRow The label is
 *   what `hotline threads` calls it, or else its name.
 *
 * @typedef {object} ProcessRow A process has one for each name and title that it had.
 * @property {string} name
 * @property {number} pid
 * @property {string} key
 * @property {number} identity The same in all of them.
 * @property {boolean} isRenamed It is not the first.
 * @property {string | null} arguments
 * @property {string | null} file The argument that it works on.
 *
 * @typedef {{function: number, calls: number | null, isLowerBound: boolean, fitsSamples: boolean,
 *   isListed: boolean, isOwn: boolean}} FunctionCount
 * @typedef {{function: number, file: number, line: number, executions: number,
 *   branches: number[][]}} LineCount A branch is how often it was taken, and how often it ran.
 * @typedef {{count: number} & Record<string, string>} PackedTable
 *
 * @typedef {Awaited<ReturnType<typeof loadContents>>} Contents
 * @typedef {Awaited<ReturnType<typeof loadMeasure>>} Profile
 * @typedef {Awaited<ReturnType<typeof loadSamples>>} Samples
 */

/** The call above all others. */
export const ROOT_CALL = 0;

/** The function, of location 0, that stands above each stack which does not reach its root. */
export const TRUNCATED = 0;

/**
 * What else a search finds a function by.
 * @param {FunctionRow} row
 */
export const otherNamesOf = ({ aliases, shortName }) => [
  ...(aliases?.split("\n") ?? []),
  ...(shortName ? [shortName] : []),
];

/**
 * A level and its peak may have one title.
 * @param {Measure} measure
 * @param {string} title
 */
export const withPeak = (measure, title) => (measure.isPeak ? `${title} at the peak` : title);

/** @param {FunctionRow} row */
export const shortNameOf = (row) => row.shortName ?? row.name;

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
  const [functions, file, line, inlined, own] = await Promise.all(
    ["function", "file", "line", "inlined", "own"].map((key) => unpackIds(table[key], table.count))
  );
  return { count: table.count, function: functions, file, line, inlined, own };
}

/** @param {PackedTable} table */
async function loadSamples(table) {
  const { count } = table;
  const unpackAmounts = table.isSigned ? unpackSigned : unpack;
  const [timeNs, thread, event, call, samples, weight] = await Promise.all([
    unpackSteps(table.time, count),
    unpackIds(table.thread, count),
    unpackIds(table.event, count),
    unpackIds(table.call, count),
    unpackAmounts(table.samples, count),
    unpackAmounts(table.weight, count),
  ]);
  return { count, timeNs, thread, event, call, samples, weight };
}

/**
 * Stacks are most of a page, so those of a measure are unpacked only when it is first shown.
 * @param {{calls: PackedTable, samples: PackedTable, whole: PackedTable | null}} packed
 */
function deferStacks({ calls, samples, whole }) {
  const load = () =>
    Promise.all([loadCalls(calls), loadSamples(samples), whole ? loadSamples(whole) : null]);
  /** @type {ReturnType<typeof load> | undefined} */
  let loading;

  return () => loading ?? (loading = load());
}

/**
 * Gives each row a key of its own, by which the address knows it.
 * @template {object} Row
 * @param {Row[]} rows
 * @param {(row: Row) => string} keyOf
 */
function withKeys(rows, keyOf) {
  const uses = new Map();

  return rows.map((row) => {
    const key = keyOf(row);
    const count = uses.set(key, (uses.get(key) ?? 0) + 1).get(key);
    return { ...row, key: count > 1 ? `${key}-${count}` : key };
  });
}

/**
 * All that the measures share.
 * @param {string} json
 */
export async function loadContents(json) {
  const data = JSON.parse(json);
  const [locations, schedule] = await Promise.all([
    loadLocations(data.locations),
    data.schedule ? Schedule.load(data.schedule) : null,
  ]);

  const noFile = { path: "", isNewer: false, guessedPath: "" };
  /** @type {FileRow[]} */
  const files = withKeys(
    [noFile, ...data.files].map((file) => ({ ...file, lines: new Map() })),
    ({ path }) => hashText(path).toString(36)
  );
  for (const [file, line, text] of data.source) files[file].lines.set(line, text);

  /** @type {ModuleRow[]} */
  const modules = [
    { name: "", path: null, isKernel: false, isFile: false, script: null },
    ...data.modules,
  ];
  /** @type {FunctionRow[]} */
  const functions = withKeys(
    [{ name: "[truncated]", aliases: null, module: 0, file: 0, line: 0 }, ...data.functions],
    (row) => hashText(`${row.name} ${modules[row.module].name} ${files[row.file].key}`).toString(36)
  );
  /** @type {ProcessRow[]} */
  const processes = withKeys(
    [
      { name: "", pid: -1, identity: 0, isRenamed: false, arguments: null, file: null },
      ...data.processes,
    ],
    ({ pid }) => String(pid)
  );

  const labels = new Map(schedule?.rows.slice(1).map(({ tid, label }) => [tid, label]));
  /** @type {ThreadRow[]} */
  const threads = [{ name: "", tid: 0, process: 0 }, ...data.threads].map((thread) => ({
    ...thread,
    label: labels.get(thread.tid) ?? thread.name,
  }));

  /** @type {{functions: FunctionCount[], lines: LineCount[], areLeftOut: boolean}} */
  const counted = data.counts;
  const counts = {
    functions: new Map(counted.functions.map((count) => [count.function, count])),
    lines: new Map(counted.lines.map((at) => [`${at.function} ${at.file} ${at.line}`, at])),
    /** By a filter of the export. */
    areLeftOut: counted.areLeftOut,
  };

  return {
    recording: /** @type {Recording} */ (data.recording),
    measures: /** @type {Measure[]} */ (data.measures),
    own: /** @type {OwnCode} */ (data.own),
    explanation: /** @type {?import("./findings.js").Explanation} */ (data.explanation),
    firstMeasure: /** @type {string} */ (data.firstMeasure),
    stacks: /** @type {ReturnType<typeof deferStacks>[]} */ (data.stacks.map(deferStacks)),
    locations,
    functions,
    functionOfKey: new Map(functions.map(({ key }, id) => [key, id])),
    modules,
    files,
    threads,
    processes,
    counts,
    schedule,
  };
}

/**
 * The contents, with the stacks and samples of one measure.
 * @param {Contents} contents
 * @param {string} name
 */
async function loadMeasure(contents, name) {
  const [measure] = contents.measures.filter((each) => each.name === name);
  const [calls, samples, whole] = await contents.stacks[measure.stacks]();

  return {
    ...contents,
    contents,
    isMine: false,
    measure,
    session: measure.session,
    ratio: measure.ratio,
    calls,
    samples,
    /** The samples that make up 100%, where --focus or its kin left some of them out. */
    whole,
  };
}

/**
 * @param {Contents} contents
 * @param {{measure: string, isMine: boolean}} choice
 */
export async function loadProfile(contents, { measure, isMine }) {
  const profile = await loadMeasure(contents, measure);
  return isMine ? foldIntoOwnCode(profile) : profile;
}
