// Exact counts, as in query/profile/counted.c. They are of the whole recording, and under a
// selection their headings say so.

import { Cost } from "./cost.js";
import { make } from "./dom.js";
import { formatFixed, formatInteger, formatPercent, formatSeconds } from "./format.js";
import { tallyFunctions, tallyLines } from "./tally.js";

/**
 * @typedef {import("./app.js").App} App
 * @typedef {import("./slice.js").Slice} Slice
 * @typedef {import("./tally.js").CodeRow} CodeRow
 * @typedef {{function: number, file: number, line: number}} Place
 */

/**
 * @template Row
 * @typedef {import("./columns.js").Column<Row>} Column
 */

/** @param {Place} place */
const keyOfLine = (place) => `${place.function} ${place.file} ${place.line}`;

/** @type {(place: Place) => CodeRow} */
export function rowWithoutSamples(place) {
  const { file, line } = place;
  const nothing = new Cost();
  return { self: nothing, total: nothing, isInlined: false, function: place.function, file, line };
}

/** @type {(slice: Slice, id: number) => import("./profile.js").FunctionCount | undefined} */
const countOf = (slice, id) => slice.profile.counts.functions.get(id);

/** @type {(slice: Slice, place: Place) => import("./profile.js").LineCount | undefined} */
const lineCountOf = (slice, place) => slice.profile.counts.lines.get(keyOfLine(place));

/**
 * The functions that have samples, and then the others that were counted.
 * @param {Slice} slice
 */
export function sampledOrCountedFunctions(slice) {
  const rows = tallyFunctions(slice);
  const { counts, functions } = slice.profile;
  const sampled = new Set(rows.map((row) => row.function));

  return rows.concat(
    [...counts.functions.values()]
      .filter((count) => !slice.isNarrowed && count.isListed && !sampled.has(count.function))
      .sort((a, b) => Number(b.calls) - Number(a.calls))
      .map((count) => rowWithoutSamples({ ...functions[count.function], function: count.function }))
  );
}

/**
 * The same for the lines of one function.
 * @param {Slice} slice
 * @param {number} id
 */
export function sampledOrCountedLines(slice, id) {
  const rows = tallyLines(slice).filter((row) => row.function === id);
  const sampled = new Set(rows.map(keyOfLine));

  return rows.concat(
    [...slice.profile.counts.lines.values()]
      .filter((line) => line.function === id && !sampled.has(keyOfLine(line)))
      .map(rowWithoutSamples)
  );
}

/**
 * Unlike in other columns, 0 is a figure here.
 * @template Row
 * @param {string} key
 * @param {Column<Row>["title"]} title
 * @param {(row: Row) => number | null} value
 * @param {(value: number, row: Row) => string} format
 * @returns {Column<Row>}
 */
function exactColumn(key, title, value, format) {
  /** @param {Row} row */
  const render = (row) => {
    const number = value(row);
    return [number === null ? make("span.zero", {}, "–") : format(number, row)];
  };
  return { key, title, kind: "number", value, render, isMinor: true };
}

/** @type {(app: App, title: string) => () => string} */
const countTitle = (app, title) => () =>
  app.slice.isNarrowed ? `${title} (whole run)` : title;

/** @param {number} seconds */
function formatBriefTime(seconds) {
  if (seconds >= 1e-3) return formatSeconds(seconds);
  const amount = seconds * (seconds >= 1e-6 ? 1e6 : 1e9);
  return `${formatFixed(amount, amount < 9.95 ? 1 : 0)} ${seconds >= 1e-6 ? "µs" : "ns"}`;
}

/** @type {(app: App, number: number, place: Place) => string} */
const formatExact = (app, number, place) =>
  (countOf(app.slice, place.function)?.isLowerBound ? "≥" : "") + formatInteger(number);

/**
 * Calls, and self and total time a call.
 * @param {App} app
 * @returns {Column<CodeRow>[]}
 */
export function callColumns(app) {
  /** @type {(row: CodeRow) => number | null} */
  const calls = (row) => countOf(app.slice, row.function)?.calls ?? null;
  /** @type {(part: "self" | "total") => (row: CodeRow) => number | null} */
  const timeOf = (part) => (row) => {
    const count = countOf(app.slice, row.function);
    const seconds = app.slice.isNarrowed ? null : app.slice.seconds(row[part]);
    return count?.calls && count.isListed && count.fitsSamples && seconds
      ? seconds / count.calls
      : null;
  };

  if (![...app.profile.counts.functions.values()].some((count) => count.calls !== null)) return [];
  return [
    exactColumn("calls", countTitle(app, "Calls"), calls, (number, row) =>
      formatExact(app, number, row)
    ),
    exactColumn("self_per_call_s", "Self/call", timeOf("self"), formatBriefTime),
    exactColumn("total_per_call_s", "Total/call", timeOf("total"), formatBriefTime),
  ];
}

/**
 * Executions, and how often each branch was taken.
 * @param {App} app
 * @returns {Column<Place>[]}
 */
export function lineCountColumns(app) {
  /** @type {(place: Place) => number | null} */
  const executions = (place) => lineCountOf(app.slice, place)?.executions ?? null;
  /** @type {(place: Place) => number[][]} */
  const branches = (place) => lineCountOf(app.slice, place)?.branches || [];
  /** @type {(branch: number[]) => number | null} */
  const share = ([taken, all]) => (all ? (100 * taken) / all : null);
  /** @param {Place} place */
  const renderBranches = (place) => {
    const title = branches(place).map((counts) => counts.map(formatInteger).join(" of "));
    const text = branches(place).map((branch) => formatPercent(share(branch)));
    return [make("span.label", { title: title.join("\n") }, text.join(" "))];
  };

  if (app.profile.counts.lines.size === 0) return [];
  return [
    exactColumn("executions", countTitle(app, "Runs"), executions, (number, place) =>
      formatExact(app, number, place).replace(/^0$/, "never")
    ),
    {
      key: "branches",
      title: countTitle(app, "Jumps"),
      kind: "number",
      value: (place) => (branches(place).length ? share(branches(place)[0]) : null),
      render: renderBranches,
      isMinor: true,
    },
  ];
}
