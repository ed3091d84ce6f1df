// The flat profiles: the tabs that `hotline report --by` prints.

import {
  costColumns,
  functionColumn,
  lineName,
  measureColumns,
  moduleColumn,
  numberColumn,
  shareColumn,
  sourceColumn,
} from "./columns.js";
import { callColumns, lineCountColumns, sampledOrCountedFunctions } from "./counts.js";
import { make } from "./dom.js";
import { Grid, isText } from "./grid.js";
import { tallyLines, tallyModules, tallyProcesses, tallyThreads } from "./tally.js";

/**
 * @typedef {import("./app.js").App} App
 * @typedef {import("./tally.js").CodeRow} CodeRow
 * @typedef {import("./tally.js").TaskRow} TaskRow
 */

/**
 * @template Row
 * @typedef {object} Table
 * @property {string} id
 * @property {string} title
 * @property {(slice: import("./slice.js").Slice) => Row[]} rows Hottest first.
 * @property {(app: App) => import("./columns.js").Column<Row>[]} columns
 * @property {(app: App, row: Row) => void} open
 */

/**
 * @template Row
 * @param {Table<Row>} table
 * @returns {import("./app.js").Tab}
 */
export function tableTab({ id, title, rows, columns: columnsOf, open }) {
  /** @param {App} app */
  function create(app) {
    const columns = columnsOf(app);
    const searched = columns.filter(isText);
    const grid = new Grid({ id, label: title, columns, onSort: draw, onOpen: (r) => open(app, r) });

    /** @param {Row} row */
    const isFound = (row) =>
      !app.state.search || searched.some((column) => app.matches(String(column.value(row) || "")));

    function draw() {
      grid.show(grid.sorted(rows(app.slice).filter(isFound)), app.emptyReason);
    }
    return { element: grid.element, draw };
  }
  return { id, title, create };
}

/** @type {Table<CodeRow>} */
export const functionTable = {
  id: "functions",
  title: "Functions",
  rows: sampledOrCountedFunctions,
  columns: (app) => [
    functionColumn(app),
    ...costColumns(app),
    ...callColumns(app),
    moduleColumn(app),
    {
      key: "line",
      title: "Hottest line",
      kind: "text",
      value: (row) => (row.self.isZero ? null : lineName(app, row)),
      isMinor: true,
    },
  ],
  open: (app, row) => app.showSource(row),
};

/** @type {Table<CodeRow>} */
export const lineTable = {
  id: "lines",
  title: "Lines",
  rows: tallyLines,
  columns: (app) => [
    { key: "line", title: "Line", kind: "text", value: (row) => lineName(app, row) },
    functionColumn(app),
    ...costColumns(app),
    ...lineCountColumns(app).slice(0, 1),
    { ...sourceColumn(app, false), isMinor: true },
  ],
  open: (app, row) => app.showSource(row),
};

/** @type {(app: App, row: CodeRow) => import("./profile.js").ModuleRow} */
const moduleOf = ({ profile }, row) => profile.modules[profile.functions[row.function].module];

/** @type {Table<CodeRow>} */
export const moduleTable = {
  id: "modules",
  title: "Modules",
  rows: tallyModules,
  columns: (app) => [
    {
      ...moduleColumn(app),
      kind: "name",
      isMinor: false,
      render: (row) => [
        make(`span.dot.${app.colourOf(row.function)}`),
        make("span.label", {}, moduleOf(app, row).name),
      ],
    },
    ...costColumns(app),
    {
      key: "path",
      title: "Path",
      kind: "path",
      value: (r) => moduleOf(app, r).path,
      isMinor: true,
    },
  ],
  open: (app, row) => {
    const literal = moduleOf(app, row).name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
    app.update({ tab: functionTable.id, search: `^${literal}$` });
  },
};

/** @type {(app: App, row: TaskRow) => import("./profile.js").ProcessRow} */
const processOf = (app, row) => app.profile.processes[row.process];

/** @type {(app: App, row: TaskRow) => import("./profile.js").ThreadRow} */
const threadOf = (app, row) => app.profile.threads[row.thread];

/** @type {Table<TaskRow>} */
export const processTable = {
  id: "processes",
  title: "Processes",
  rows: tallyProcesses,
  columns: (app) => [
    { key: "process", title: "Process", kind: "name", value: (row) => processOf(app, row).name },
    shareColumn(app, "self", "Share"),
    ...measureColumns(app, "self"),
    numberColumn("pid", "PID", (row) => processOf(app, row).pid, String),
    {
      key: "arguments",
      title: "Arguments",
      kind: "path",
      value: (row) => processOf(app, row).arguments,
      isMinor: true,
    },
  ],
  open: (app, { process }) =>
    app.update({ tab: "flame", search: "", scope: { process, tid: null } }),
};

/** @type {Table<TaskRow>} */
export const threadTable = {
  id: "threads",
  title: "Threads",
  rows: tallyThreads,
  columns: (app) => [
    { key: "thread", title: "Thread", kind: "name", value: (row) => threadOf(app, row).name },
    shareColumn(app, "self", "Share"),
    ...measureColumns(app, "self"),
    numberColumn("tid", "TID", (row) => threadOf(app, row).tid, String),
    numberColumn("pid", "PID", (row) => processOf(app, row).pid, String),
    { key: "process", title: "Process", kind: "text", value: (row) => processOf(app, row).name },
  ],
  open: (app, row) => {
    const { process, tid } = threadOf(app, row);
    app.update({ tab: "flame", search: "", scope: { process, tid } });
  },
};
