// A table of any length, with a cursor. Only the rows in sight are in the page.

import { clamp, fill, make, makeButton, onKeys, targetOf } from "./dom.js";

/**
 * @template Row
 * @typedef {import("./columns.js").Column<Row>} Column
 */

/**
 * Where a grid's order is kept: a column's key, after "-" if it descends, or "" for the default.
 * @typedef {{get: () => string, set: (order: string) => void}} Sorting
 */

/**
 * @template Row
 * @typedef {object} GridOptions
 * @property {string} id
 * @property {string} label
 * @property {Column<Row>[]} columns
 * @property {string} [role]
 * @property {number} [rowHeight]
 * @property {Sorting} [sorting] Makes the headings buttons. Then show() the sorted() rows.
 * @property {(row: Row) => void} [onOpen] Enter, or a double click.
 * @property {(row: Row, isByKey: boolean) => void} [onMove]
 * @property {(rows: Row[]) => void} [beforeDraw] Given the rows in sight.
 * @property {(element: HTMLElement, row: Row) => void} [decorate]
 */

const collator = new Intl.Collator("en", { numeric: true });

/** @param {Column<any>} column */
export const isText = (column) => column.kind !== "share" && column.kind !== "number";

/** @param {Column<any>} column */
const cellSpec = (column) => `div.cell.${column.kind}${column.isMinor ? ".minor" : ""}`;

/** @template Row */
export class Grid {
  /** @param {GridOptions<Row>} options */
  constructor(options) {
    this.options = options;
    this.rowHeight = options.rowHeight || 28;
    /** @type {Row[]} */
    this.rows = [];
    this.cursor = 0;
    /** The range of rows that is in the page. */
    this.drawn = "";

    this.headings = options.columns.map((column) => this.makeHeading(column));
    this.head = make("div.row.head", { role: "row", "aria-rowindex": 1 }, ...this.headings);
    this.body = make("div.body", { role: "rowgroup", style: `--row:${this.rowHeight}px` });
    this.element = make(
      "div.grid",
      { id: options.id, role: options.role || "grid", "aria-label": options.label, tabindex: 0 },
      this.head,
      this.body
    );
    this.listen();
  }

  /**
   * @private
   * @param {Column<Row>} column
   */
  makeHeading(column) {
    const { sorting } = this.options;
    const attributes = { role: "columnheader", "data-key": column.key };
    if (!sorting) return make(cellSpec(column), attributes, make("span"));

    const sort = () => {
      const { column: before, isDescending } = this.order;
      const ascends = column === before ? isDescending : isText(column);

      this.element.scrollTop = this.cursor = 0;
      sorting.set(ascends ? column.key : `-${column.key}`);
    };
    return make(cellSpec(column), attributes, makeButton("button", {}, sort));
  }

  /** By default the first column of numbers descends. */
  get order() {
    const { columns, sorting } = this.options;
    const order = sorting?.get() ?? "";
    const column = columns.find(({ key }) => key === order.replace(/^-/, ""));

    if (column) return { column, isDescending: order.startsWith("-") };
    return { column: columns.find((each) => !isText(each)), isDescending: true };
  }

  /** @private */
  listen() {
    const { element, body } = this;
    const page = () => Math.max(1, Math.floor(element.clientHeight / this.rowHeight) - 2);
    const open = () => this.options.onOpen && this.current && this.options.onOpen(this.current);

    element.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(element);

    body.addEventListener("click", (event) => {
      const row = targetOf(event, ".row");
      if (!row) return;
      this.moveTo(Number(row.dataset.index), false);
      if (event.detail === 2 && !targetOf(event, ".twisty")) open();
    });
    onKeys(element, {
      ArrowDown: () => this.moveTo(this.cursor + 1),
      ArrowUp: () => this.moveTo(this.cursor - 1),
      PageDown: () => this.moveTo(this.cursor + page()),
      PageUp: () => this.moveTo(this.cursor - page()),
      Home: () => this.moveTo(0),
      End: () => this.moveTo(this.rows.length),
      Enter: (event) => event.target === element && open(),
    });
  }

  /** @returns {Row | undefined} */
  get current() {
    return this.rows[this.cursor];
  }

  /**
   * A copy in the order that the reader asked for. Rows without a value come last.
   * @param {Row[]} rows
   */
  sorted(rows) {
    const { column, isDescending } = this.order;
    const sign = isDescending ? -1 : 1;

    return rows
      .map((row) => ({ row, value: column ? column.value(row) : null }))
      .sort(({ value: a }, { value: b }) => {
        if (a === null || b === null) return Number(a === null) - Number(b === null);
        return sign * (typeof a === "number" ? a - Number(b) : collator.compare(a, String(b)));
      })
      .map(({ row }) => row);
  }

  /**
   * @param {Row[]} rows
   * @param {string} emptyReason
   */
  show(rows, emptyReason) {
    const { order } = this;

    this.rows = rows;
    this.cursor = clamp(this.cursor, 0, rows.length - 1);
    this.element.setAttribute("aria-rowcount", String(rows.length + 1));
    this.body.dataset.empty = emptyReason;
    this.body.style.height = `${rows.length * this.rowHeight}px`;

    this.options.columns.forEach((column, i) => {
      this.headings[i].children[0].textContent =
        typeof column.title === "string" ? column.title : column.title();
      if (column.kind === "share") {
        const largest = rows.reduce((most, row) => Math.max(most, Number(column.value(row))), 0);
        this.element.style.setProperty(`--largest-${column.key}`, String(largest));
      }
      if (this.options.sorting && column === order.column)
        this.headings[i].setAttribute("aria-sort", order.isDescending ? "descending" : "ascending");
      else this.headings[i].removeAttribute("aria-sort");
    });
    this.draw(true);
  }

  /** @param {number} index */
  moveTo(index, isByKey = true) {
    this.reveal(index, 0);
    if (this.options.onMove && this.current) this.options.onMove(this.current, isByKey);
  }

  /**
   * Puts the cursor on a row, and scrolls to it.
   * @param {number} index
   * @param {number} margin The part of the height, up to a half, to keep on each side of it.
   */
  reveal(index, margin) {
    const { element, rowHeight } = this;
    const height = element.clientHeight - this.head.offsetHeight - rowHeight;

    this.cursor = clamp(index, 0, this.rows.length - 1);
    const top = this.cursor * rowHeight;
    element.scrollTop = clamp(
      element.scrollTop,
      top - height * (1 - margin),
      top - height * margin
    );
    this.draw();
  }

  /**
   * Rows stay in the page for as long as they can, so that their text can be selected.
   * @private
   */
  draw(haveRowsChanged = false) {
    const { element, rowHeight, options } = this;
    const spare = 4;
    const first = Math.max(0, Math.floor(element.scrollTop / rowHeight) - spare);
    const end = first + Math.ceil(element.clientHeight / rowHeight) + 2 * spare;

    if (haveRowsChanged || this.drawn !== `${first} ${end}`) {
      const rows = this.rows.slice(first, end);
      if (options.beforeDraw) options.beforeDraw(rows);
      fill(
        this.body,
        rows.map((row, i) => this.makeRow(row, first + i))
      );
      this.drawn = `${first} ${end}`;
    }

    element.removeAttribute("aria-activedescendant");
    [...this.body.children].forEach((row, i) => {
      row.setAttribute("aria-selected", String(first + i === this.cursor));
      if (first + i === this.cursor) element.setAttribute("aria-activedescendant", row.id);
    });
  }

  /**
   * @private
   * @param {Row} row
   * @param {number} index
   */
  makeRow(row, index) {
    const { id, columns, decorate } = this.options;
    const cells = columns.map((column) => {
      const value = column.value(row);
      const text = value === null ? "" : String(value);
      const title = isText(column) ? value : null;
      return make(
        cellSpec(column),
        { role: "gridcell", "data-key": column.key, "data-value": value, title },
        ...(column.render ? column.render(row) : [make("span.label", {}, text)])
      );
    });
    const element = make(
      "div.row",
      {
        id: `${id}-${index}`,
        role: "row",
        "aria-rowindex": index + 2,
        "data-index": index,
        style: `top:${index * this.rowHeight}px`,
      },
      ...cells
    );

    if (decorate) decorate(element, row);
    return element;
  }
}
