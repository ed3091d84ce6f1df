// Annotated source: the functions on one side, and the lines of one of them on the other.

import { costColumns, functionColumn, shareColumn, sourceColumn } from "./columns.js";
import { lineCountColumns, sampledOrCountedFunctions } from "./counts.js";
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
    this.listedFunction = -1;
    this.hottestWeight = 0;

    /** @type {import("./columns.js").Column<import("./tally.js").CodeRow>[]} */
    const columns = [functionColumn(app), shareColumn(app, "self")];
    this.functions = new Grid({
      id: "source-functions",
      label: "Functions",
      columns,
      onMove: (row) => app.showSource(row),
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

  /** @param {number} id */
  fileHeading(id) {
    const { path, isNewer, lines } = this.app.profile.files[id];
    if (!id)
      return [make("span.label", {}, "No line information: build with -g to see the source")];
    return [
      make("span.label", { title: path }, path),
      isNewer && make("span.tag.warning", {}, "newer than its binary: the lines may have moved"),
      lines.size === 0 && make("span.tag", {}, "its text is not in the session"),
    ];
  }

  /**
   * @param {HTMLElement} element
   * @param {ListedLine} row
   */
  decorate(element, { kind, file, self }) {
    element.classList.add(kind);
    if (kind === "line") {
      element.style.setProperty("--heat", String(self.weight / (this.hottestWeight || 1)));
    } else {
      const contents = kind === "file" ? this.fileHeading(file) : ["⋯"];
      fill(element, [make("div.cell.name", { role: "gridcell" }, ...contents)]);
    }
  }

  /** @param {ListedLine[]} lines */
  longestText(lines) {
    const { files } = this.app.profile;
    const texts = lines.map(({ file, line }) => files[file].lines.get(line) || "");
    return texts.reduce((most, text) => Math.max(most, text.replace(/\t/g, "    ").length), 0);
  }

  draw() {
    const { slice, found, state, emptyReason } = this.app;
    const { spot } = state;
    const isNewSpot = spot !== this.spot;
    const isAtSpot = (/** @type {{function: number}} */ row) =>
      spot && row.function === spot.function;
    const rows = sampledOrCountedFunctions(slice).filter(
      (row) => !found || found[row.function] || (isNewSpot && isAtSpot(row))
    );

    this.spot = spot;
    this.functions.show(rows, emptyReason);
    this.functions.reveal(Math.max(0, rows.findIndex(isAtSpot)), 0);

    const chosen = this.functions.current;
    const lines = chosen ? listFunction(slice, chosen.function) : [];
    this.hottestWeight = lines.reduce((most, line) => Math.max(most, line.self.weight), 0);
    this.lines.element.style.setProperty("--longest", String(this.longestText(lines)));
    this.lines.show(lines, "");

    if (chosen && (isNewSpot || chosen.function !== this.listedFunction)) {
      const { file, line } = spot && spot.line && isAtSpot(chosen) ? spot : chosen;
      const index = lines.findIndex((r) => r.kind === "line" && r.file === file && r.line === line);
      this.lines.reveal(index, 0.5);
      this.listedFunction = chosen.function;
    }
  }
}

/** @type {import("./app.js").Tab} */
export const sourceTab = { id: "source", title: "Source", create: (app) => new SourceView(app) };
