// The columns that tables, trees and the source share. One that was not measured is left out.

import { make } from "./dom.js";
import {
  formatFixed,
  formatInteger,
  formatPercent,
  formatScaled,
  formatSeconds,
  spellControls,
} from "./format.js";
import { highlight } from "./highlight.js";

/**
 * @typedef {import("./app.js").App} App
 * @typedef {import("./cost.js").Cost} Cost
 * @typedef {{self: Cost, total: Cost}} Costed
 */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} key As in the client's JSON.
 * @property {string} title
 * @property {"name" | "text" | "path" | "share" | "number"} kind Its class in grid.css. The first
 *   three can be searched.
 * @property {(row: Row) => number | string | null} value
 * @property {(row: Row) => import("./dom.js").Content[]} [render] By default, the value.
 * @property {boolean} [isMinor] Left out of a narrow window.
 */

/**
 * @template Row
 * @param {string} key
 * @param {string} title
 * @param {(row: Row) => number | null} value
 * @param {(value: number) => string} format
 * @returns {Column<Row>}
 */
export function numberColumn(key, title, value, format) {
  /** @param {number | null} number */
  const render = (number) => [number ? format(number) : make("span.zero", {}, "–")];
  return { key, title, kind: "number", value, render: (row) => render(value(row)), isMinor: true };
}

/**
 * @param {App} app
 * @param {"self" | "total"} part
 * @returns {Column<Costed>}
 */
export function shareColumn(app, part, title = part === "self" ? "Self" : "Total") {
  return {
    key: `${part}_pct`,
    title,
    kind: "share",
    value: (row) => app.slice.percent(row[part]),
    render: (row) => {
      const share = app.slice.percent(row[part]);
      if (!share) return [make("span.figure.zero", {}, "–")];
      const style = `width:calc(${100 * share}% / var(--largest-${part}_pct))`;
      const bar = make("span.bar", {}, make("span", { style }));
      return [make("span.figure", {}, formatPercent(share)), bar];
    },
  };
}

/**
 * What follows the shares: time, samples and the counters.
 * @param {App} app
 * @param {"self" | "total"} part
 * @returns {Column<Costed>[]}
 */
export function measureColumns(app, part) {
  const { secondsPerWeight, cycles, instructions } = app.profile.events;
  /** @type {[unknown, string, string, (cost: Cost) => number | null, (n: number) => string][]} */
  const measures = [
    [secondsPerWeight, `${part}_s`, "Time", (cost) => app.slice.seconds(cost), formatSeconds],
    [true, `${part}_samples`, "Samples", (cost) => cost.samples, formatInteger],
    [cycles, "cycles", "Cycles", (cost) => cost.cycles, formatScaled],
    [instructions, "instructions", "Instr.", (cost) => cost.instructions, formatScaled],
    [cycles && instructions, "cpi", "CPI", (cost) => cost.cpi, (cpi) => formatFixed(cpi, 2)],
  ];

  return measures
    .filter(([isMeasured]) => isMeasured)
    .map(([, key, title, read, format]) =>
      numberColumn(key, title, (row) => read(row[part]), format)
    );
}

/**
 * Self, total where there are stacks, and the measures of self.
 * @param {App} app
 */
export function costColumns(app) {
  const totals = app.profile.recording.unwind === "none" ? [] : [shareColumn(app, "total")];
  return [shareColumn(app, "self"), ...totals, ...measureColumns(app, "self")];
}

/**
 * @param {App} app
 * @returns {Column<{function: number, isInlined: boolean}>}
 */
export function functionColumn(app) {
  const { functions } = app.profile;
  return {
    key: "function",
    title: "Function",
    kind: "name",
    value: (row) => functions[row.function].name,
    render: (row) => [
      make(`span.dot.${app.colourOf(row.function)}`),
      make("span.label", {}, functions[row.function].name),
      row.isInlined && make("span.tag", {}, "inlined"),
    ],
  };
}

/**
 * @param {App} app
 * @returns {Column<{function: number}>}
 */
export function moduleColumn(app) {
  const { functions, modules } = app.profile;
  /** @param {{function: number}} row */
  const value = (row) => modules[functions[row.function].module].name;
  return { key: "module", title: "Module", kind: "text", value, isMinor: true };
}

/**
 * "vec.h:11", or null for code without lines.
 * @param {App} app
 * @param {{file: number, line: number}} place
 */
export function lineName(app, { file, line }) {
  const { path } = app.profile.files[file];
  return file ? `${path.slice(path.lastIndexOf("/") + 1)}:${line}` : null;
}

/**
 * @param {App} app
 * @param {boolean} keepsIndent
 * @returns {Column<{file: number, line: number}>}
 */
export function sourceColumn(app, keepsIndent) {
  const { files } = app.profile;
  /** @param {{file: number, line: number}} row */
  const value = ({ file, line }) => {
    const text = files[file].lines.get(line);
    return text === undefined ? null : spellControls(keepsIndent ? text : text.trimStart());
  };

  return {
    key: "source",
    title: "Source",
    kind: "path",
    value,
    render: (row) => [make("code.label", {}, ...highlight(value(row) || "", files[row.file].path))],
  };
}
