// Self and total cost by place, as in query/profile/tally.c and query/views/report.c.

import { Cost } from "./cost.js";
import { ROOT_CALL } from "./profile.js";

/**
 * @typedef {import("./slice.js").Slice} Slice
 *
 * @typedef {object} CodeRow
 * @property {Cost} self
 * @property {Cost} total A stack counts once, however often it passes through the place.
 * @property {boolean} isInlined Wherever it has self cost, or failing that wherever it is.
 * @property {number} function
 * @property {number} file With `line`, the line with most self cost, or else any of the place's.
 * @property {number} line
 *
 * @typedef {{self: Cost, total: Cost, process: number, thread: number}} TaskRow
 * @typedef {{self: Cost, total: Cost, program: string, processes: Set<number>}} ProgramRow With the
 *   identities of its processes that have samples.
 */

const SEEN_OUT_OF_LINE = 1;
const SAMPLED_OUT_OF_LINE = 2;

/** @type {(a: {self: Cost, total: Cost}, b: {self: Cost, total: Cost}) => number} */
const hottestFirst = (a, b) => b.self.weight - a.self.weight || b.total.weight - a.total.weight;

/**
 * @template T
 * @param {(slice: Slice) => T} compute
 * @returns {(slice: Slice) => T}
 */
function oncePerSlice(compute) {
  const known = new WeakMap();
  return (slice) => known.get(slice) || known.set(slice, compute(slice)).get(slice);
}

/**
 * @param {Slice} slice
 * @param {(location: number) => string | number | null} placeOf Null leaves a location out.
 * @returns {CodeRow[]}
 */
function tally(slice, placeOf) {
  const { calls, locations } = slice.profile;
  const numbers = new Map();
  const places = new Uint32Array(locations.count);

  for (let location = 1; location < locations.count; location++) {
    const place = placeOf(location);
    if (place === null) continue;
    if (!numbers.has(place)) numbers.set(place, numbers.size + 1);
    places[location] = numbers.get(place);
  }

  // This loop is most of the time that a large page takes to open, so it touches only flat arrays.
  const { sums, stride } = slice;
  const count = numbers.size + 1;
  const selfSums = new Float64Array(count * stride);
  const totalSums = new Float64Array(count * stride);
  const countedUntil = new Uint32Array(count);
  const firstLocation = new Uint32Array(count);
  const seen = new Uint8Array(count);

  for (let call = ROOT_CALL + 1; call < calls.count; call++) {
    const location = calls.location[call];
    const place = places[location];
    const end = calls.end[call];
    if (!place || !slice.hasSamples(call, end)) continue;

    const at = place * stride;
    const low = call * stride;
    const isOutOfLine = !locations.inlined[location];
    if (isOutOfLine) seen[place] |= SEEN_OUT_OF_LINE;
    if (!firstLocation[place]) firstLocation[place] = location;

    if (slice.hasSamples(call, call + 1)) {
      if (isOutOfLine) seen[place] |= SAMPLED_OUT_OF_LINE;
      for (let i = 0; i < stride; i++) selfSums[at + i] += sums[low + stride + i] - sums[low + i];
    }
    if (call >= countedUntil[place]) {
      for (let i = 0; i < stride; i++) totalSums[at + i] += sums[end * stride + i] - sums[low + i];
      countedUntil[place] = end;
    }
  }

  /** @type {CodeRow[]} */
  const rows = [];
  firstLocation.forEach((location, place) => {
    if (!location) return;
    const self = Cost.fromFields(selfSums, place * stride, stride);
    rows.push({
      self,
      total: Cost.fromFields(totalSums, place * stride, stride),
      isInlined: !(seen[place] & (self.isZero ? SEEN_OUT_OF_LINE : SAMPLED_OUT_OF_LINE)),
      function: locations.function[location],
      file: locations.file[location],
      line: locations.line[location],
    });
  });
  return rows.sort(hottestFirst);
}

export const tallyLines = oncePerSlice((slice) => {
  const { locations, files } = slice.profile;
  const paths = new Map(files.map((file, id) => [file.path, id]));

  return tally(slice, (id) => {
    const path = paths.get(files[locations.file[id]].path);
    return `${locations.function[id]} ${path} ${locations.line[id]}`;
  });
});

export const tallyFunctions = oncePerSlice((slice) => {
  const { locations } = slice.profile;
  const rows = tally(slice, (id) => locations.function[id]);
  const hottest = new Map();

  for (const line of tallyLines(slice))
    if (!hottest.has(line.function)) hottest.set(line.function, line);
  for (const row of rows) ({ file: row.file, line: row.line } = hottest.get(row.function));
  return rows;
});

export const tallyModules = oncePerSlice((slice) => {
  const { locations, functions } = slice.profile;
  return tally(slice, (id) => functions[locations.function[id]].module);
});

/**
 * The cost of the stacks that pass through any of some functions.
 * @param {Slice} slice
 * @param {Uint8Array} isWanted By function.
 */
export function costThrough(slice, isWanted) {
  const { locations } = slice.profile;
  const [row] = tally(slice, (id) => (isWanted[locations.function[id]] ? 1 : null));
  return row ? row.total : new Cost();
}

/**
 * @param {Slice} slice
 * @param {(thread: import("./profile.js").ThreadRow) => string | number} keyOf
 */
function tallyTasks(slice, keyOf) {
  /** @type {Map<string | number, TaskRow>} */
  const rows = new Map();

  for (const [id, cost] of slice.threads) {
    const thread = slice.profile.threads[id];
    const self = new Cost();
    const row = rows.get(keyOf(thread)) || {
      self,
      total: self,
      process: thread.process,
      thread: id,
    };
    row.self.add(cost);
    rows.set(keyOf(thread), row);
  }
  return rows;
}

export const tallyThreads = oncePerSlice((slice) => {
  const rows = tallyTasks(slice, ({ process, tid, name }) => `${process} ${tid} ${name}`);
  return [...rows.values()].sort(hottestFirst);
});

export const tallyProcesses = oncePerSlice((slice) => {
  const rows = tallyTasks(slice, (thread) => thread.process);
  const { processes, measure } = slice.profile;
  const listsAll = measure.listsAllProcesses && !slice.isNarrowed;
  const sampled = new Set([...rows.values()].map((row) => processes[row.process].identity));
  const nothing = new Cost();

  for (let process = 1; listsAll && process < processes.length; process++)
    if (!processes[process].isRenamed && !sampled.has(processes[process].identity))
      rows.set(process, { self: nothing, total: nothing, process, thread: 0 });
  return [...rows.values()].sort(hottestFirst);
});

export const tallyPrograms = oncePerSlice((slice) => {
  const { processes, threads } = slice.profile;
  /** @type {Map<string, ProgramRow>} */
  const rows = new Map();

  for (const [thread, cost] of slice.threads) {
    const { name: program, identity } = processes[threads[thread].process];
    const self = new Cost();
    const row = rows.get(program) || { self, total: self, program, processes: new Set() };
    row.self.add(cost);
    row.processes.add(identity);
    rows.set(program, row);
  }
  return [...rows.values()].sort(hottestFirst);
});
