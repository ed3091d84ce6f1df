// The flame graph, with its root at the top and the hottest child first.

import { Branch } from "./branch.js";
import { fill, make, makeButton, onKeys, targetOf } from "./dom.js";
import { layOutFlames } from "./flame_layout.js";
import { formatCount, formatFixed, formatPercent } from "./format.js";
import { costThrough } from "./tally.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

const NARROWEST_FRAME_PX = 3;
const NARROWEST_LABEL_PX = 28;
const NARROWEST_SHARE_PX = 160;

/**
 * From -1 to 1, so that a function has the same shade of its module's colour everywhere.
 * @param {string} name
 */
function shadeOf(name) {
  let hash = 0x811c9dc5;
  for (let i = 0; i < name.length; i++) hash = Math.imul(hash ^ name.charCodeAt(i), 0x01000193);
  return (((hash >>> 8) % 21) - 10) / 10;
}

/** @param {{left: number, width: number}} box */
const placeStyle = ({ left, width }) => `left:${100 * left}%;width:${100 * width}%`;

class FlameView {
  /** @param {import("./app.js").App} app */
  constructor(app) {
    this.app = app;
    this.isInverted = false;
    this.root = Branch.root(app.slice, false);
    this.zoomed = this.root;
    this.cursor = this.root;
    this.width = 0;
    /** @type {import("./flame_layout.js").Level[]} */
    this.levels = [];
    /** @type {Map<Branch, HTMLElement>} */
    this.elements = new Map();
    /** @type {Map<Element | null, Branch>} */
    this.branches = new Map();

    this.invertButton = makeButton(
      "button.control",
      { id: "invert" },
      () => this.invert(),
      "Invert"
    );
    this.resetButton = makeButton(
      "button.control",
      { id: "unzoom" },
      () => this.zoom(this.root),
      "Reset zoom"
    );
    this.sourceButton = makeButton(
      "button.control",
      {},
      () => app.showSource(this.zoomed),
      "Source"
    );
    this.status = make("span.status", { id: "flame-status", role: "status" });
    this.graph = make("div.flames", {
      id: "flames",
      role: "tree",
      "aria-label": "Flame graph",
      "aria-describedby": "tooltip",
      tabindex: 0,
    });
    const controls = [this.status, this.sourceButton, this.resetButton, this.invertButton];
    this.element = make("div.flame", {}, make("div.toolbar", {}, ...controls), this.graph);
    this.listen();
  }

  listen() {
    const { graph } = this;
    /** @param {Event} event */
    const branchAt = (event) => this.branches.get(targetOf(event, ".frame"));

    new ResizeObserver(() => graph.clientWidth !== this.width && this.draw()).observe(graph);
    graph.addEventListener("click", (event) => {
      const branch = branchAt(event);
      if (branch) this.zoom(branch);
    });
    graph.addEventListener("pointermove", (event) => {
      const branch = branchAt(event);
      if (branch) this.describe(branch, event.clientX, event.clientY);
      else hideTooltip();
    });
    graph.addEventListener("pointerleave", hideTooltip);
    graph.addEventListener("blur", hideTooltip);

    onKeys(graph, {
      ArrowUp: () => this.moveTo(this.cursor.parent),
      ArrowDown: () => this.moveTo(this.cursor.children.find((child) => this.elements.has(child))),
      ArrowLeft: () => this.moveAlong(-1),
      ArrowRight: () => this.moveAlong(1),
      Enter: () => this.zoom(this.cursor),
      Backspace: () => this.zoom(this.zoomed.parent || this.root),
      Escape: () => this.zoomed !== this.root && this.zoom(this.root),
      i: () => this.invert(),
      s: () => this.cursor !== this.root && this.app.showSource(this.cursor),
    });
  }

  invert() {
    this.isInverted = !this.isInverted;
    this.root = Branch.root(this.app.slice, this.isInverted);
    this.graph.scrollTop = 0;
    this.zoom(this.root);
  }

  /** @param {Branch} branch */
  zoom(branch) {
    this.zoomed = this.cursor = branch;
    hideTooltip();
    this.draw();
  }

  /** @param {number} step */
  moveAlong(step) {
    const branches = this.levels[this.cursor.depth].frames.map((frame) => frame.branch);
    this.moveTo(branches[branches.indexOf(this.cursor) + step]);
  }

  /** @param {Branch | null | undefined} branch */
  moveTo(branch) {
    const element = branch && this.elements.get(branch);
    if (!branch || !element) return;

    this.markCursor(branch);
    element.scrollIntoView({ block: "nearest" });
    const { left, bottom } = element.getBoundingClientRect();
    this.describe(branch, left, bottom);
  }

  /** @param {Branch} branch */
  markCursor(branch) {
    const [before, after] = [this.cursor, branch].map((each) => this.elements.get(each));

    if (before) before.removeAttribute("id");
    if (after) after.id = "flame-cursor";
    this.graph.setAttribute("aria-activedescendant", "flame-cursor");
    this.cursor = branch;
  }

  /** @param {Branch} branch */
  nameOf(branch) {
    return branch.parent ? this.app.profile.functions[branch.function].name : "all";
  }

  /** @param {import("./cost.js").Cost} cost */
  costText(cost) {
    const { slice } = this.app;
    const samples = formatCount(cost.samples, "sample");
    return [formatPercent(slice.percent(cost)), slice.amountText(cost), samples].join(" · ");
  }

  /**
   * @param {Branch} branch
   * @param {number} x
   * @param {number} y
   */
  describe(branch, x, y) {
    const { functions, modules } = this.app.profile;
    const { module } = functions[branch.function];
    const { cpi } = branch.total;

    /** @type {[string, string][]} */
    const facts = [[this.isInverted ? "Cost" : "Total", this.costText(branch.total)]];
    if (!this.isInverted && branch.parent) facts.push(["Self", this.costText(branch.self)]);
    if (cpi !== null) facts.push(["CPI", formatFixed(cpi, 2)]);
    if (module) facts.push(["Module", modules[module].name]);
    showTooltip(x, y, this.nameOf(branch) + (branch.isInlined ? " (inlined)" : ""), facts);
  }

  /** @param {import("./flame_layout.js").Frame} frame */
  makeFrame(frame) {
    const { app } = this;
    const { branch } = frame;
    const name = this.nameOf(branch);
    const pixels = frame.width * this.width;
    const element = make(
      `div.frame.${app.colourOf(branch.function)}`,
      {
        role: "treeitem",
        "aria-level": branch.depth + 1,
        "aria-label": name,
        style: `${placeStyle(frame)};--shade:${shadeOf(name)}`,
      },
      pixels >= NARROWEST_LABEL_PX && make("span.label", {}, name),
      pixels >= NARROWEST_SHARE_PX &&
        make("span.figure", {}, formatPercent(app.slice.percent(branch.total)))
    );

    if (branch.isInlined) element.classList.add("inlined");
    if (branch.depth < this.zoomed.depth) element.classList.add("above");
    if (app.found)
      element.classList.add(branch.parent && app.found[branch.function] ? "found" : "faded");
    this.elements.set(branch, element);
    this.branches.set(element, branch);
    return element;
  }

  statusText() {
    const { slice, found, state } = this.app;
    if (!slice.shown.weight) return "";

    if (found) {
      const cost = costThrough(slice, found);
      return cost.isZero
        ? this.app.emptyReason
        : `Stacks with “${state.search}”: ${this.costText(cost)}`;
    }
    if (this.zoomed.parent)
      return `${this.nameOf(this.zoomed)}: ${this.costText(this.zoomed.total)}`;
    return this.isInverted
      ? "Where samples were taken, with the callers below. Click a frame to zoom."
      : "Each function, with what it calls below. Click a frame to zoom.";
  }

  draw() {
    const { graph, app } = this;
    if (!graph.isConnected) return;

    if (this.root.slice !== app.slice) {
      this.root = Branch.root(app.slice, this.isInverted);
      this.zoomed = this.root.follow(this.zoomed.path);
      while (this.zoomed.parent && !this.zoomed.total.weight) this.zoomed = this.zoomed.parent;
    }
    this.width = graph.clientWidth;
    this.levels = layOutFlames(this.zoomed, NARROWEST_FRAME_PX / Math.max(1, this.width));
    this.elements.clear();
    this.branches.clear();

    const rows = (app.slice.shown.weight ? this.levels : []).map(({ frames, crowds }) => {
      const row = make("div.level", { role: "none" }, ...frames.map((f) => this.makeFrame(f)));
      row.append(...crowds.map((crowd) => make("div.crowd", { style: placeStyle(crowd) })));
      return row;
    });
    fill(graph, rows);
    graph.dataset.empty = app.emptyReason;
    this.markCursor(this.elements.has(this.cursor) ? this.cursor : this.zoomed);

    this.status.textContent = this.statusText();
    this.invertButton.setAttribute("aria-pressed", String(this.isInverted));
    const isUnzoomed = this.zoomed === this.root;
    if (isUnzoomed && document.activeElement === this.resetButton) graph.focus();
    this.resetButton.hidden = this.sourceButton.hidden = isUnzoomed;
  }
}

/** @type {import("./app.js").Tab} */
export const flameTab = { id: "flame", title: "Flame graph", create: (app) => new FlameView(app) };
