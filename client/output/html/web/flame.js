// The flame graph, with its root at the top and the hottest child first.

import { Branch, makeHolderTest } from "./branch.js";
import { clamp, fill, make, makeButton, onKeys, targetOf } from "./dom.js";
import { layOutFlames } from "./flame_layout.js";
import { formatCount, formatFixed, formatPercent } from "./format.js";
import { hashText } from "./hash.js";
import { shortNameOf } from "./profile.js";
import { costThrough } from "./tally.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

const NARROWEST_FRAME_PX = 3;
const NARROWEST_LABEL_PX = 28;
const NARROWEST_SHARE_PX = 160;
const SHARE_PX = 50;
const CHARACTER_PX = 6.5;

/**
 * From -1 to 1, so that a function has the same shade of its module's colour everywhere.
 * @param {string} name
 */
function shadeOf(name) {
  return (((hashText(name) >>> 8) % 21) - 10) / 10;
}

/** @param {{left: number, width: number}} box */
const placeStyle = ({ left, width }) => `left:${100 * left}%;width:${100 * width}%`;

class FlameView {
  /** @param {import("./app.js").App} app */
  constructor(app) {
    this.app = app;
    this.root = Branch.root(app.slice, app.state.isInverted);
    this.zoomed = this.root;
    this.cursor = this.root;
    this.width = 0;
    /** @type {((branch: Branch) => boolean) | null} Whether it has a match at or below it. */
    this.holdsMatch = null;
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
      () => this.resetZoom(),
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
      i: () => this.invert(),
      s: () => this.cursor !== this.root && this.app.showSource(this.cursor),
    });
  }

  invert() {
    this.app.update({ isInverted: !this.root.isInverted, zoom: [] });
  }

  /** @param {Branch} branch */
  zoom(branch) {
    this.app.update({ zoom: branch.path });
  }

  resetZoom() {
    if (this.zoomed === this.root) return false;
    this.zoom(this.root);
    return true;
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

  /**
   * @param {Branch} branch
   * @param {number} pixels
   */
  labelOf(branch, pixels) {
    if (!branch.parent) return this.nameOf(branch);

    const row = this.app.profile.functions[branch.function];
    const room = (pixels - (pixels >= NARROWEST_SHARE_PX ? SHARE_PX : 0)) / CHARACTER_PX;
    return row.lastPart && shortNameOf(row).length > room ? `…${row.lastPart}` : shortNameOf(row);
  }

  /** @param {import("./cost.js").Cost} cost */
  costText(cost) {
    const { slice } = this.app;
    const parts = [formatPercent(slice.percent(cost)), slice.amountText(cost)];

    if (slice.profile.measure.isToldInSamples) parts.push(formatCount(cost.samples, "sample"));
    return parts.join(" · ");
  }

  /**
   * @param {Branch} branch
   * @param {number} x
   * @param {number} y
   */
  describe(branch, x, y) {
    const { functions, modules, ratio } = this.app.profile;
    const { module } = functions[branch.function];
    const quotient = branch.total.ratio(ratio);

    /** @type {[string, string][]} */
    const facts = [[branch.isInverted ? "Cost" : "Total", this.costText(branch.total)]];
    if (!branch.isInverted && branch.parent) facts.push(["Self", this.costText(branch.self)]);
    if (quotient !== null) facts.push([ratio.title, formatFixed(quotient, 2)]);
    if (module) facts.push(["Module", modules[module].name]);
    showTooltip(x, y, this.nameOf(branch) + (branch.isInlined ? " (inlined)" : ""), facts);
  }

  /** @param {{slivers: Branch[]}} box */
  hidesMatch({ slivers }) {
    return this.holdsMatch !== null && slivers.some(this.holdsMatch);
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
      pixels >= NARROWEST_LABEL_PX && make("span.label", {}, this.labelOf(branch, pixels)),
      pixels >= NARROWEST_SHARE_PX &&
        make("span.figure", {}, formatPercent(app.slice.percent(branch.total)))
    );

    if (branch.isInlined) element.classList.add("inlined");
    if (branch.depth < this.zoomed.depth) element.classList.add("above");
    if (app.found && branch.parent && app.found[branch.function]) element.classList.add("found");
    else if (app.found) element.classList.add(this.hidesMatch(frame) ? "holds" : "faded");
    this.elements.set(branch, element);
    this.branches.set(element, branch);
    return element;
  }

  /** A subject, which may be cut, and its figures, which are not. */
  statusParts() {
    const { slice, found, state } = this.app;
    if (!slice.shown.weight) return [];

    if (found) {
      const cost = costThrough(slice, found);
      if (cost.isZero) return [this.app.emptyReason];

      const remark = this.graph.querySelector(".holds")
        ? "; striped frames hold matches that are too narrow to draw"
        : this.graph.querySelector(".found")
          ? ""
          : "; none of them is in view";
      return [`Stacks with “${state.search}”: `, this.costText(cost) + remark];
    }
    if (this.zoomed.parent)
      return [`${this.nameOf(this.zoomed)}: `, this.costText(this.zoomed.total)];
    return [
      "",
      state.isInverted
        ? "Where samples were taken, with the callers below. Click a frame to zoom."
        : "Each function, with what it calls below. Click a frame to zoom.",
    ];
  }

  /** Scrolls no further than it takes to see the zoomed frame, and what is right below it. */
  revealZoomed() {
    const { graph } = this;
    const level = graph.children[this.zoomed.depth];
    if (!level) return;

    const { height } = level.getBoundingClientRect();
    const top = this.zoomed.depth * height;
    graph.scrollTop = clamp(graph.scrollTop, top + 4 * height - graph.clientHeight, top);
  }

  drawControls() {
    const [subject = "", figures = ""] = this.statusParts();
    const isUnzoomed = this.zoomed === this.root;

    fill(this.status, [make("span.label", {}, subject), make("span", {}, figures)]);
    this.invertButton.setAttribute("aria-pressed", String(this.root.isInverted));
    if (isUnzoomed && document.activeElement === this.resetButton) this.graph.focus();
    this.resetButton.hidden = this.sourceButton.hidden = isUnzoomed;
  }

  draw() {
    const { graph, app } = this;
    const { slice, found, state } = app;
    const before = this.zoomed;
    if (!graph.isConnected) return;

    if (this.root.slice !== slice || this.root.isInverted !== state.isInverted)
      this.root = Branch.root(slice, state.isInverted);
    this.zoomed = this.root.follow(state.zoom);
    this.holdsMatch = found && makeHolderTest(slice, state.isInverted, found);
    this.width = graph.clientWidth;
    this.levels = layOutFlames(this.zoomed, NARROWEST_FRAME_PX / Math.max(1, this.width));
    this.elements.clear();
    this.branches.clear();

    const rows = (slice.shown.weight ? this.levels : []).map(({ frames, crowds }) => {
      const row = make("div.level", { role: "none" }, ...frames.map((f) => this.makeFrame(f)));
      for (const crowd of crowds) {
        const spec = this.hidesMatch(crowd) ? "div.crowd.holds" : "div.crowd";
        row.append(make(spec, { style: placeStyle(crowd) }));
      }
      return row;
    });
    fill(graph, rows);
    graph.dataset.empty = app.emptyReason;
    this.drawControls();

    const hasMoved = this.zoomed.hash !== before.hash;
    this.markCursor(!hasMoved && this.elements.has(this.cursor) ? this.cursor : this.zoomed);
    if (!hasMoved) return;
    hideTooltip();
    this.revealZoomed();
  }
}

/** @type {import("./app.js").Tab} */
export const flameTab = { id: "flame", title: "Flame graph", create: (app) => new FlameView(app) };
