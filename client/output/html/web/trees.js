// The top-down and the bottom-up tree. A search makes them begin at the functions that it finds.

import { Branch } from "./branch.js";
import { functionColumn, measureColumns, moduleColumn, shareColumn } from "./columns.js";
import { clamp, make, onKeys, targetOf } from "./dom.js";
import { Grid } from "./grid.js";

/** @typedef {import("./app.js").App} App */

class TreeView {
  /**
   * @param {App} app
   * @param {string} id
   * @param {string} label
   * @param {boolean} isInverted
   */
  constructor(app, id, label, isInverted) {
    this.app = app;
    this.isInverted = isInverted;
    this.root = Branch.root(app.slice, isInverted, app.found);
    this.found = app.found;
    /** The levels that are not indented, so that the names of a deep stack stay in sight. */
    this.skippedLevels = 0;

    // The callers of a function that was searched for share all of its cost, as in `tree -b NAME`.
    const shares = isInverted
      ? [shareColumn(app, "total", () => (app.found ? "Total" : "Self"))]
      : [shareColumn(app, "total"), shareColumn(app, "self")];

    /** @type {import("./columns.js").Column<Branch>[]} */
    const columns = [functionColumn(app), ...shares, ...measureColumns(app, "total")];

    this.grid = new Grid({
      id,
      label,
      role: "treegrid",
      columns: columns.concat(moduleColumn(app)),
      sorting: app.sortingOf(id),
      onOpen: (branch) => app.showSource(branch),
      beforeDraw: (branches) => this.fitIndent(branches),
      decorate: (element, branch) => this.decorate(element, branch),
    });
    this.element = this.grid.element;
    this.listen();
  }

  listen() {
    const { grid } = this;
    /** @param {(branch: Branch) => void} act */
    const atCursor = (act) => () => grid.current && act(grid.current);

    grid.body.addEventListener("click", (event) => {
      if (targetOf(event, ".twisty") && grid.current)
        this.setOpen([grid.current], !this.isOpen(grid.current));
    });
    onKeys(this.element, {
      ArrowRight: atCursor((branch) => {
        if (this.isOpen(branch)) grid.moveTo(grid.cursor + 1);
        else this.setOpen([branch], true);
      }),
      ArrowLeft: atCursor((branch) => {
        if (this.isOpen(branch)) this.setOpen([branch], false);
        else if (branch.parent && branch.depth > 1) grid.moveTo(grid.rows.indexOf(branch.parent));
      }),
      "*": atCursor((branch) => {
        const hottest = [];
        for (let next = branch; next; next = next.children[0]) hottest.push(next);
        this.setOpen(hottest, true);
      }),
    });
  }

  /**
   * Until the reader chooses, the costly paths from the top are open, and callers are closed.
   * @param {Branch} branch
   */
  isOpen(branch) {
    const costlyPct = 10;
    const choice = this.app.state.branches[branch.key];
    const isCostly = Number(this.app.slice.percent(branch.total)) >= costlyPct;

    if (choice === undefined ? this.isInverted || !isCostly : !choice) return false;
    return branch.children.length > 0;
  }

  /**
   * @param {Branch[]} branches
   * @param {boolean} isOpen
   */
  setOpen(branches, isOpen) {
    const choices = Object.fromEntries(branches.map(({ key }) => [key, isOpen]));
    this.app.update({ branches: { ...this.app.state.branches, ...choices } });
  }

  /** @param {Branch[]} branches */
  fitIndent(branches) {
    const pixelsPerLevel = 48;
    const depths = branches.map((branch) => branch.depth - 1);
    const excess = Math.max(...depths) - Math.floor(this.element.clientWidth / pixelsPerLevel);
    this.skippedLevels = clamp(excess, 0, Math.min(...depths));
  }

  /**
   * @param {HTMLElement} element
   * @param {Branch} branch
   */
  decorate(element, branch) {
    const level = branch.depth - 1 - this.skippedLevels;

    element.children[0].prepend(
      make("span.indent", { style: `--level:${level}` }),
      make("span.twisty")
    );
    element.setAttribute("aria-level", String(branch.depth));
    if (branch.children.length) element.setAttribute("aria-expanded", String(this.isOpen(branch)));
  }

  list() {
    const { grid } = this;
    const rows = [];
    const pending = grid.sorted(this.root.children).reverse();

    for (let branch; (branch = pending.pop());) {
      rows.push(branch);
      if (this.isOpen(branch))
        for (const child of grid.sorted(branch.children).reverse()) pending.push(child);
    }
    grid.show(rows, this.app.emptyReason);
  }

  draw() {
    const { slice, found } = this.app;

    if (slice !== this.root.slice || found !== this.found)
      this.root = Branch.root(slice, this.isInverted, found);
    this.found = found;
    this.list();
  }
}

/** @type {(id: string, title: string, isInverted: boolean) => import("./app.js").Tab} */
export const treeTab = (id, title, isInverted) => ({
  id,
  title,
  create: (app) => new TreeView(app, id, title, isInverted),
});
