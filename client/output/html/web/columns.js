// The columns that tables, trees and the source share. One that was not measured is left out.

import { make } from "./dom.js";
import {
  capitalise,
  formatAmount,
  formatFixed,
  formatInteger,
  formatPercent,
  formatScaled,
  spellControls,
} from "./format.js";
import { highlight } from "./highlight.js";
import { otherNamesOf, shortNameOf } from "./profile.js";

/**
 * @typedef {import("./app.js").App} App
 * @typedef {import("./cost.js").Cost} Cost
 * @typedef {{self: Cost, total: Cost}} Costed
 */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} key As in the client's JSON.
 * @property {string | (() => string)} title
 * @property {"name" | "text" | "path" | "share" | "number"} kind Its class in grid.css.
 * @property {(row: Row) => number | string | null} value
 * @property {(row: Row) => import("./dom.js").Content[]} [render] By default, the value.
 * @property {boolean} [isMinor] In a narrow window it comes after the others.
 * @property {(row: Row) => string[]} [aliases] What else a search finds the row by.
 * @property {boolean} [isId] A number that a search finds, as it does text.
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
 * @template Row
 * @param {string} key
 * @param {string} title
 * @param {(row: Row) => number} value
 * @returns {Column<Row>}
 */
export function idColumn(key, title, value) {
  return { key, title, kind: "number", value, isMinor: true, isId: true };
}

/**
 * Text that loses its start where it does not fit.
 * @param {string} text
 * @param {string} classes
 */
export function makeTail(text, classes = "") {
  return make(`span.label.tail${classes}`, {}, make("bdi", { dir: "ltr" }, text));
}

/**
 * A function's short name, which keeps its last part where it does not fit.
 * @param {import("./profile.js").FunctionRow} row
 */
export function makeFunctionLabel(row) {
  const label = row.lastPart ? makeTail(shortNameOf(row)) : make("span.label", {}, shortNameOf(row));

  if (row.shortName) label.title = row.name;
  return label;
}

/**
 * @param {App} app
 * @param {"self" | "total"} part
 * @param {Column<Costed>["title"]} title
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
 * What follows the shares: the amount, the samples, and the ratio with its terms.
 * @param {App} app
 * @param {"self" | "total"} part
 * @returns {Column<Costed>[]}
 */
export function measureColumns(app, part) {
  const { measure, ratio } = app.profile;
  const isTime = measure.unit === "seconds";
  const isTerm = !isTime && ratio.terms.some((term) => term.event === measure.event);
  /** @type {(key: string, title: string, read: (cost: Cost) => number | null,
   *   format: (value: number) => string) => Column<Costed>} */
  const column = (key, title, read, format) =>
    numberColumn(key, title, (row) => read(row[part]), format);

  const amount = column(
    isTime ? `${part}_s` : `${part}_value`,
    isTime ? "Time" : capitalise(measure.name),
    (cost) => app.slice.amount(cost),
    (value) => formatAmount(value, measure.unit)
  );
  const terms = ratio.terms.flatMap(({ name, event }, i) =>
    event ? [column(name, capitalise(name), (cost) => cost.terms[i], formatScaled)] : []
  );
  const quotient = column(
    ratio.name,
    ratio.title,
    (cost) => cost.ratio(ratio),
    (value) => formatFixed(value, 2)
  );

  return [
    ...(isTerm ? [] : [amount]),
    column(`${part}_samples`, "Samples", (cost) => cost.samples, formatInteger),
    ...terms,
    ...(terms.length === ratio.terms.length ? [quotient] : []),
  ];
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
    aliases: (row) => otherNamesOf(functions[row.function]),
    render: (row) => [
      make(`span.dot.${app.colourOf(row.function)}`),
      makeFunctionLabel(functions[row.function]),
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
