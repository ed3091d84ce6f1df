// The flat profiles: the tabs that `hotline report --by` prints.

import {
  costColumns,
  functionColumn,
  idColumn,
  lineName,
  makeTail,
  measureColumns,
  moduleColumn,
  numberColumn,
  shareColumn,
  sourceColumn,
} from "./columns.js";
import { callColumns, lineCountColumns, sampledOrCountedFunctions } from "./counts.js";
import { make } from "./dom.js";
import { formatInteger } from "./format.js";
import { Grid, isText } from "./grid.js";
import { tallyLines, tallyModules, tallyProcesses, tallyPrograms, tallyThreads } from "./tally.js";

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
    const searched = columns.filter((column) => isText(column) || column.isId);
    const sorting = app.sortingOf(id);
    const grid = new Grid({ id, label: title, columns, sorting, onOpen: (row) => open(app, row) });

    /** @param {Row} row */
    const isFound = (row) =>
      !app.state.search ||
      searched.some(({ value, aliases }) =>
        [String(value(row) || ""), ...(aliases?.(row) ?? [])].some(app.matches)
      );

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
      value: (row) => moduleOf(app, row).path,
      render: (row) => [makeTail(moduleOf(app, row).path ?? "")],
      isMinor: true,
    },
  ],
  open: (app, row) => {
    const literal = moduleOf(app, row).name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
    app.update({ tab: functionTable.id, search: `^${literal}$`, spot: null });
  },
};

/** @type {(app: App, row: TaskRow) => import("./profile.js").ProcessRow} */
const processOf = (app, row) => app.profile.processes[row.process];

/** @type {(app: App, row: TaskRow) => import("./profile.js").ThreadRow} */
const threadOf = (app, row) => app.profile.threads[row.thread];

/**
 * What does not fit is cut from before the file, and then from after it. So the file and the end
 * stay, which are what tells the processes of one program apart.
 * @param {import("./profile.js").ProcessRow} process
 */
function makeArguments({ arguments: text, file }) {
  const at = text && file ? `${text} `.indexOf(` ${file} `) : -1;
  if (!text || !file || at < 0) return [makeTail(text ?? "")];

  return [
    makeTail(text.slice(0, at), ".before"),
    makeTail(file, ".argument"),
    makeTail(text.slice(at + file.length + 2)),
  ];
}

/** @type {Table<TaskRow>} */
export const processTable = {
  id: "processes",
  title: "Processes",
  rows: tallyProcesses,
  columns: (app) => [
    { key: "process", title: "Process", kind: "name", value: (row) => processOf(app, row).name },
    shareColumn(app, "self", "Share"),
    ...measureColumns(app, "self"),
    idColumn("pid", "PID", (row) => processOf(app, row).pid),
    {
      key: "arguments",
      title: "Arguments",
      kind: "path",
      value: (row) => processOf(app, row).arguments,
      render: (row) => makeArguments(processOf(app, row)),
      isMinor: true,
    },
  ],
  open: (app, { process }) => app.showScope({ process, tid: null }),
};

/** @type {Table<import("./tally.js").ProgramRow>} */
export const programTable = {
  id: "programs",
  title: "Programs",
  rows: tallyPrograms,
  columns: (app) => [
    { key: "program", title: "Program", kind: "name", value: (row) => row.program },
    shareColumn(app, "self", "Share"),
    ...measureColumns(app, "self"),
    numberColumn("processes", "Processes", (row) => row.processes.size, formatInteger),
  ],
  open: (app, { program }) => app.showScope({ program }),
};

/**
 * A thread goes by the same label in every tab. Where that is not its own name, both are shown.
 * @param {App} app
 * @returns {import("./columns.js").Column<TaskRow>[]}
 */
function ownNameColumns(app) {
  if (app.profile.threads.every(({ name, label }) => name === label)) return [];

  /** @param {TaskRow} row */
  const value = (row) => threadOf(app, row).name;
  return [{ key: "name", title: "Its own name", kind: "text", value, isMinor: true }];
}

/** @type {Table<TaskRow>} */
export const threadTable = {
  id: "threads",
  title: "Threads",
  rows: tallyThreads,
  columns: (app) => [
    { key: "thread", title: "Thread", kind: "name", value: (row) => threadOf(app, row).label },
    shareColumn(app, "self", "Share"),
    ...measureColumns(app, "self"),
    idColumn("tid", "TID", (row) => threadOf(app, row).tid),
    idColumn("pid", "PID", (row) => processOf(app, row).pid),
    { key: "process", title: "Process", kind: "text", value: (row) => processOf(app, row).name },
    ...ownNameColumns(app),
  ],
  open: (app, row) => {
    const { process, tid } = threadOf(app, row);
    app.showScope({ process, tid });
  },
};
