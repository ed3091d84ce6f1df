// Annotated source: the functions on one side, and the lines of one of them on the other.

import { costColumns, functionColumn, shareColumn, sourceColumn } from "./columns.js";
import { lineCountColumns, rowWithoutSamples, sampledOrCountedFunctions } from "./counts.js";
import { fill, make } from "./dom.js";
import { Grid } from "./grid.js";
import { listFunction } from "./listing.js";

/**
 * @typedef {import("./listing.js").ListedLine} ListedLine
 * @typedef {import("./app.js").State["spot"]} Spot
 */

class SourceView {
  /** @param {import("./app.js").App} app */
  constructor(app) {
    this.app = app;
    /** @type {Spot} The last that was scrolled to. */
    this.spot = null;
    this.hottestWeight = 0;

    /** @type {import("./columns.js").Column<import("./tally.js").CodeRow>[]} */
    const columns = [functionColumn(app), shareColumn(app, "self")];
    this.functions = new Grid({
      id: "source-functions",
      label: "Functions",
      columns,
      onMove: (row, isByKey) => app.showSource(row, isByKey ? "source by keys" : null),
      onOpen: () => this.lines.element.focus(),
    });

    const number = (/** @type {ListedLine} */ row) => row.line || null;
    /** @type {Grid<ListedLine>} */
    this.lines = new Grid({
      id: "source-lines",
      label: "Lines",
      rowHeight: 22,
      columns: [
        ...costColumns(app).filter(({ key }) => key !== "self_samples"),
        ...lineCountColumns(app),
        { key: "line", title: "Line", kind: "number", value: number },
        sourceColumn(app, true),
      ],
      decorate: (element, row) => this.decorate(element, row),
    });
    this.element = make("div.source", {}, this.functions.element, this.lines.element);
  }

  /** @param {ListedLine} row */
  fileHeading(row) {
    const { files, functions, modules } = this.app.profile;
    const { path, isNewer, guessedPath, lines } = files[row.file];
    const { isFile, script } = modules[functions[row.function].module];
    const advice = isFile ? ": add debug files with hotline symbolize, or build it with -g" : "";
    const moved = `newer than its ${script ? "process" : "binary"}: the lines may have moved`;

    if (!row.file) return [make("span.label", {}, `No line information${advice}`)];
    return [
      make("span.label", { title: path }, path),
      guessedPath !== "" && make("span.tag", {}, `its text was taken from ${guessedPath}`),
      isNewer && make("span.tag.warning", {}, moved),
      lines.size === 0 && make("span.tag", {}, "its text is not in the session"),
    ];
  }

  /**
   * @param {HTMLElement} element
   * @param {ListedLine} row
   */
  decorate(element, row) {
    const { kind, self } = row;

    element.classList.add(kind);
    if (kind === "line") {
      element.style.setProperty("--heat", String(self.weight / (this.hottestWeight || 1)));
    } else {
      const contents = kind === "file" ? this.fileHeading(row) : ["⋯"];
      fill(element, [make("div.cell.name", { role: "gridcell" }, ...contents)]);
    }
  }

  /** @param {ListedLine[]} lines */
  longestText(lines) {
    const { files } = this.app.profile;
    const texts = lines.map(({ file, line }) => files[file].lines.get(line) || "");
    return texts.reduce((most, text) => Math.max(most, text.replace(/\t/g, "    ").length), 0);
  }

  /** The function at the spot is listed whatever the search, and even if it has no samples now. */
  listFunctions() {
    const { slice, found, state, profile } = this.app;
    const id = state.spot?.function;
    const rows = sampledOrCountedFunctions(slice).filter(
      (row) => !found || found[row.function] || row.function === id
    );

    if (id === undefined || rows.some((row) => row.function === id)) return rows;
    return [...rows, rowWithoutSamples({ ...profile.functions[id], function: id })];
  }

  draw() {
    const { app } = this;
    const rows = this.listFunctions();

    // The first function becomes the spot, or the next selection would put another in its place.
    if (!app.state.spot && rows.length > 0) {
      const [{ function: id, file, line }] = rows;
      app.amend({ spot: { function: id, file, line } });
    }

    const { spot } = app.state;
    const index = rows.findIndex((row) => row.function === spot?.function);
    this.functions.show(rows, app.emptyReason);
    this.functions.reveal(index, 0);

    const lines = spot ? listFunction(app, spot.function) : [];
    this.hottestWeight = lines.reduce((most, line) => Math.max(most, line.self.weight), 0);
    this.lines.element.style.setProperty("--longest", String(this.longestText(lines)));
    this.lines.show(lines, spot ? `This function has no ${app.profile.measure.title}.` : "");

    if (spot && spot !== this.spot) {
      const { file, line } = spot.line ? spot : rows[index];
      const at = lines.findIndex((r) => r.kind === "line" && r.file === file && r.line === line);
      this.lines.reveal(at, 0.5);
    }
    this.spot = spot;
  }
}

/** @type {import("./app.js").Tab} */
export const sourceTab = { id: "source", title: "Source", create: (app) => new SourceView(app) };
