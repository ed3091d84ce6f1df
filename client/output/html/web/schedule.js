// The thread timeline: its controls, and the findings beside it.

import { clamp, fill, make, makeButton, onKeys } from "./dom.js";
import { makeCaveat, makeFindings } from "./findings.js";
import { formatCount, formatPercent, formatRange, spellControls } from "./format.js";
import { ScheduleChart } from "./schedule_chart.js";
import { RUNNABLE, STATES, WAITING, formatDuration } from "./schedule_data.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

/**
 * @typedef {import("./schedule_data.js").Schedule} Schedule
 * @typedef {import("./app.js").Gesture} Gesture
 */

/**
 * @param {string} id
 * @param {string} title
 * @param {string} total
 * @param {{figure: string, ns: number, state: number, label: string, aside: string}[]} entries
 */
function makeShareList(id, title, total, entries) {
  const most = Math.max(...entries.map(({ ns }) => ns));
  const items = entries.map(({ figure, ns, state, label, aside }) =>
    make(
      `li.state-${STATES[state]}`,
      { style: `--share:${(100 * ns) / most}%`, title: `${label}, ${aside}` },
      make("span.figure", {}, figure),
      make("span.entry", {}, make("span.label", {}, label), make("span.aside", {}, aside))
    )
  );
  const heading = make("header", {}, make("h2", {}, title), make("span.aside", {}, total));
  return items.length > 0 && make("section", { id }, heading, make("ol", {}, ...items));
}

/** @param {Schedule} schedule */
function makeVerdicts(schedule) {
  const { summary, rows, names, grainNs } = schedule;
  const { times } = rows[0];
  const pathNs = times.reduce((a, b) => a + b);
  const shares = summary.shares
    .map(({ row, isShared, name, state, ns }) => ({
      ns,
      state,
      label:
        (names[name] || (row ? "[not sampled]" : "[left out]")) +
        (state ? ` (${STATES[state]})` : ""),
      aside: isShared ? "several threads" : row ? rows[row].label : "another thread",
    }))
    .concat({ ns: times[RUNNABLE], state: RUNNABLE, label: "waiting for a CPU", aside: "" })
    .filter(({ ns }) => ns > pathNs / 1000)
    .sort((a, b) => b.ns - a.ns)
    .map((share) => ({ ...share, figure: formatPercent((100 * share.ns) / pathNs) }));
  const causes = summary.causes.map(({ name, kind, waits, ns }) => ({
    ns,
    state: WAITING,
    figure: formatDuration(ns),
    label: spellControls(name),
    aside: `${name.startsWith(kind) ? "" : `${kind}, `}${formatCount(waits, "wait")}`,
  }));

  const mixing =
    `neighbouring states of under ${formatDuration(grainNs)} are mixed; ` +
    "export a shorter range with --time to see each";
  return [
    makeFindings(schedule, grainNs ? [mixing] : []),
    makeShareList("path-shares", "Critical path", formatDuration(pathNs), shares),
    makeShareList("wait-causes", "Waited for", "", causes),
  ];
}

class ScheduleView {
  /**
   * @param {import("./app.js").App} app
   * @param {Schedule} schedule
   */
  constructor(app, schedule) {
    const canvas = document.createElement("canvas");
    const label = "Thread timeline. The arrow keys move between slices, and + and - zoom.";

    this.app = app;
    this.schedule = schedule;
    this.chart = new ScheduleChart(schedule, canvas);
    /** @type {import("./app.js").State["slice"]} The last that was scrolled to. */
    this.revealed = null;
    this.isPaintDue = false;

    this.spacer = make("div");
    this.lanes = make(
      "div.lanes",
      { id: "lanes", tabindex: 0, role: "application", "aria-label": label },
      canvas,
      this.spacer
    );
    this.status = make("span.status", { id: "lanes-status" });
    this.chosen = make("p.chosen", { id: "lanes-chosen", role: "status" });
    this.arrows = makeButton(
      "button.control",
      { id: "lanes-arrows" },
      () => app.update({ showsWakeUps: !app.state.showsWakeUps }),
      "Wake-ups"
    );
    this.caveat = make("div");
    this.element = make(
      "div.schedule",
      {},
      make("div.chart", {}, this.makeToolbar(), this.lanes, this.chosen),
      make("aside.verdicts", {}, this.caveat, ...makeVerdicts(schedule))
    );

    this.listenToPointer(canvas);
    this.listenToKeys();
    this.lanes.addEventListener("scroll", () => this.repaint());
    new ResizeObserver(() => this.resize()).observe(this.lanes);
  }

  makeToolbar() {
    const { schedule } = this;
    const legend = [
      ...STATES.filter((_, state) => schedule.rows.some(({ times }) => times[state] > 0)),
      "critical path",
    ].map((name) => make("li", {}, make(`span.dot.state-${name.split(" ")[0]}`), name));

    return make(
      "div.toolbar",
      {},
      make("ul.key", {}, ...legend),
      this.status,
      this.arrows,
      makeButton("button.control", { "aria-label": "Zoom out" }, () => this.zoom(2), "−"),
      makeButton("button.control", { "aria-label": "Zoom in" }, () => this.zoom(0.5), "+"),
      makeButton("button.control", {}, () => this.resetZoom(), "Fit")
    );
  }

  resize() {
    const { chart, lanes } = this;
    if (!lanes.clientWidth) return;

    chart.resize(lanes.clientWidth, lanes.clientHeight);
    this.spacer.style.height = `${chart.overflowPx}px`;
    this.revealCursor();
    this.paint();
  }

  paint() {
    const { chart, schedule } = this;
    if (!chart.width) return;

    chart.scrollPx = this.lanes.scrollTop;
    chart.paint();
    this.status.textContent = `${formatDuration(chart.lengthNs)} in view${
      chart.hasTooManyArrows ? "; zoom in to see wake-ups" : ""
    }`;

    const { cursor } = chart;
    const facts = cursor ? schedule.facts(cursor.slice).filter(([term]) => term !== "stack") : [];
    const text = facts.map((fact) => fact.join(" ")).join(" · ");
    if (this.chosen.title === text && this.chosen.firstChild) return;
    this.chosen.title = text;
    fill(this.chosen, [
      cursor && make("strong", {}, schedule.title(cursor.slice)),
      text || "Drag to move. Ctrl and the wheel, or a double click, zoom in.",
    ]);
  }

  repaint() {
    if (this.isPaintDue) return;
    this.isPaintDue = true;
    requestAnimationFrame(() => {
      this.isPaintDue = false;
      this.paint();
    });
  }

  /** What is shown without a zoom: the selected range, or else all. */
  get home() {
    const { fromNs, untilNs } = this.app.state.range ?? this.schedule;
    return this.chart.confine(fromNs, untilNs - fromNs);
  }

  /** The time that Up and Down keep to. */
  get cursorNs() {
    return this.app.state.slice?.timeNs ?? this.schedule.fromNs;
  }

  /**
   * @param {number} fromNs
   * @param {number} lengthNs
   * @param {Gesture} gesture
   */
  show(fromNs, lengthNs, gesture = null, slice = this.app.state.slice) {
    const view = this.chart.confine(fromNs, lengthNs);
    const isHome = formatRange(view) === formatRange(this.home);

    hideTooltip();
    this.app.update({ view: isHome ? null : view, slice }, gesture);
  }

  resetZoom() {
    if (!this.app.state.view) return false;
    this.app.update({ view: null });
    return true;
  }

  /**
   * @param {number} factor
   * @param {number} [pivotNs] It stays where it is. By default it is the cursor, if in view.
   * @param {Gesture} gesture
   */
  zoom(factor, pivotNs, gesture = null) {
    const { fromNs, untilNs, lengthNs, cursor } = this.chart;
    const isInView = cursor && this.cursorNs >= fromNs && this.cursorNs <= untilNs;
    const keptNs = pivotNs ?? (isInView ? this.cursorNs : fromNs + lengthNs / 2);

    if (factor > 1 || lengthNs * factor >= 1000)
      this.show(keptNs - (keptNs - fromNs) * factor, lengthNs * factor, gesture);
  }

  zoomToCursor() {
    const { start, end } = this.schedule.slices;
    if (!this.chart.cursor) return;

    const { slice } = this.chart.cursor;
    const lengthNs = end[slice] - start[slice];
    this.show(start[slice] - lengthNs / 4, 1.5 * lengthNs);
  }

  /**
   * Puts the cursor on the row's slice that is nearest to a time, and brings that into view.
   * @param {number} row
   * @param {number} timeNs
   * @param {Gesture} gesture
   */
  moveCursor(row, timeNs, gesture = "slice by keys") {
    const { chart, schedule } = this;
    const { start, end } = schedule.slices;
    if (!schedule.rows[row] || !schedule.rows[row].count) return;

    const slice = this.sliceNear(row, timeNs);
    const isInView = end[slice] > chart.fromNs && start[slice] < chart.untilNs;
    const cursorNs = Math.floor(clamp(timeNs, start[slice], end[slice] - 1));
    const fromNs = isInView ? chart.fromNs : cursorNs - chart.lengthNs / 2;
    this.show(fromNs, chart.lengthNs, gesture, { row, timeNs: cursorNs });
  }

  /**
   * @param {number} row
   * @param {number} timeNs
   */
  sliceNear(row, timeNs) {
    return Math.min(this.schedule.sliceAfter(row, timeNs), this.schedule.rows[row].end - 1);
  }

  /** Scrolls to the cursor's row once, when the chart has a size. */
  revealCursor() {
    const { slice } = this.app.state;
    if (!this.chart.width || slice === this.revealed) return;

    this.revealed = slice;
    if (slice) this.lanes.scrollTop = this.chart.scrollFor(slice.row);
  }

  /** @param {MouseEvent} event */
  placeOf({ offsetX, offsetY }) {
    const { chart, schedule } = this;
    const [row, timeNs] = [chart.rowAt(offsetY), chart.timeAt(offsetX)];
    if (offsetX < chart.left || row >= schedule.rows.length) return null;

    const slice = schedule.sliceAfter(row, timeNs);
    const isThere = slice < schedule.rows[row].end && schedule.slices.start[slice] <= timeNs;
    return isThere ? { row, slice, timeNs } : null;
  }

  /** @param {HTMLCanvasElement} canvas */
  listenToPointer(canvas) {
    const { chart, schedule } = this;
    /** @type {{x: number, fromNs: number, hasMoved: boolean} | null} */
    let grip = null;

    canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      grip = { x: event.clientX, fromNs: chart.fromNs, hasMoved: false };
    });
    canvas.addEventListener("pointermove", (event) => {
      const place = this.placeOf(event);

      if (grip) {
        const movedPx = event.clientX - grip.x;
        grip.hasMoved = grip.hasMoved || Math.abs(movedPx) > 3;
        if (grip.hasMoved)
          this.show(grip.fromNs - (movedPx * chart.lengthNs) / chart.plotPx, chart.lengthNs, grip);
      } else if (place) {
        const { slice } = place;
        showTooltip(event.clientX, event.clientY, schedule.title(slice), schedule.facts(slice));
      } else hideTooltip();
    });
    canvas.addEventListener("pointerup", (event) => {
      const place = this.placeOf(event);
      if (!grip || grip.hasMoved) return;

      if (place) this.moveCursor(place.row, place.timeNs, "slice by clicks");
      else this.app.update({ slice: null }, "slice by clicks");
    });
    canvas.addEventListener("lostpointercapture", () => (grip = null));
    canvas.addEventListener("pointerleave", hideTooltip);
    canvas.addEventListener("dblclick", ({ offsetX }) =>
      this.zoom(0.5, chart.timeAt(Math.max(offsetX, chart.left)), "slice by clicks")
    );
    canvas.addEventListener("wheel", (event) => this.turnWheel(event), { passive: false });
  }

  /**
   * The wheel alone zooms too, unless there are rows for it to scroll.
   * @param {WheelEvent} event
   */
  turnWheel(event) {
    const { chart } = this;
    const { deltaX, deltaY } = event;

    if (event.shiftKey || Math.abs(deltaX) > Math.abs(deltaY))
      this.show(chart.timeAt(chart.left + (deltaX || deltaY)), chart.lengthNs, "wheel");
    else if (event.ctrlKey || event.metaKey || !chart.overflowPx)
      this.zoom(2 ** clamp(deltaY / 200, -1, 1), chart.timeAt(event.offsetX), "wheel");
    else return;
    event.preventDefault();
  }

  listenToKeys() {
    const { chart, schedule } = this;
    const { start, end, waker, row: threadOf } = schedule.slices;
    /** @param {(cursor: {row: number, slice: number}) => void} act */
    const atCursor = (act) => () =>
      chart.cursor ? act(chart.cursor) : this.moveCursor(0, chart.fromNs);
    /** @param {number} step */
    const along = (step) => (/** @type {KeyboardEvent} */ event) =>
      event.shiftKey
        ? this.show(chart.fromNs + (step * chart.lengthNs) / 4, chart.lengthNs, "view by keys")
        : atCursor(({ row, slice }) =>
            this.moveCursor(row, step > 0 ? end[slice] : start[slice] - 1)
          )();

    onKeys(this.lanes, {
      ArrowLeft: along(-1),
      ArrowRight: along(1),
      ArrowUp: atCursor(({ row }) => this.moveCursor(row - 1, this.cursorNs)),
      ArrowDown: atCursor(({ row }) => this.moveCursor(row + 1, this.cursorNs)),
      Home: atCursor(({ row }) => this.moveCursor(row, 0)),
      End: atCursor(({ row }) => this.moveCursor(row, schedule.untilNs)),
      f: atCursor(({ row, slice }) => {
        if (waker[slice]) this.moveCursor(waker[slice], schedule.wakeUp(slice)[0] - 1, null);
        else if (!row) this.moveCursor(threadOf[slice], this.cursorNs, null);
      }),
      "+": () => this.zoom(0.5),
      "=": () => this.zoom(0.5),
      "-": () => this.zoom(2),
      Enter: () => this.zoomToCursor(),
      Backspace: () => this.zoom(2),
    });
  }

  draw() {
    const { app, chart } = this;
    const { range, search, view, slice, showsWakeUps } = app.state;

    Object.assign(chart, view ? chart.confine(view.fromNs, view.untilNs - view.fromNs) : this.home);
    chart.range = range;
    chart.cursor = slice && { row: slice.row, slice: this.sliceNear(slice.row, slice.timeNs) };
    chart.matches = search ? app.matches : null;
    chart.showsArrows = showsWakeUps;
    this.arrows.setAttribute("aria-pressed", String(showsWakeUps));
    fill(this.caveat, [makeCaveat(app, "The findings and the two lists below")]);
    this.revealCursor();
    this.repaint();
  }
}

/**
 * @param {Schedule} schedule
 * @returns {import("./app.js").Tab}
 */
export function scheduleTab(schedule) {
  return {
    id: "schedule",
    title: "Thread timeline",
    create: (app) => new ScheduleView(app, schedule),
  };
}
