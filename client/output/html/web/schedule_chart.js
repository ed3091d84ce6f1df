// Paints the threads' slices, the critical path and the wake-ups, and knows where each is.

import { clamp } from "./dom.js";
import { formatFixed, formatPercent } from "./format.js";
import { roundStep } from "./history.js";
import { MIXED, RUNNABLE, STATES, WAITING } from "./schedule_data.js";

const AXIS_PX = 24;
const PATH_PX = 44;
const HEAD_PX = AXIS_PX + PATH_PX;
const MOST_ARROWS = 300;

export class ScheduleChart {
  /**
   * @param {import("./schedule_data.js").Schedule} schedule
   * @param {HTMLCanvasElement} canvas
   */
  constructor(schedule, canvas) {
    this.schedule = schedule;
    this.canvas = canvas;
    this.pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.fromNs = schedule.fromNs;
    this.untilNs = schedule.untilNs;
    this.width = this.height = this.left = this.plotPx = this.rowPx = this.scrollPx = 0;
    this.showsArrows = true;
    /** @type {import("./slice.js").TimeRange | null} What the rows' figures are of. */
    this.range = null;
    /** How many wake-ups are in view. With too many, none is drawn. */
    this.wakeUpCount = 0;
    /** @type {{row: number, slice: number} | null} */
    this.cursor = null;
    /** @type {((title: string) => boolean) | null} */
    this.matches = null;
    /** @type {Record<string, string>} */
    this.colours = {};
  }

  /**
   * @param {number} width
   * @param {number} height
   */
  resize(width, height) {
    const threads = this.schedule.rows.length - 1;

    Object.assign(this, { width, height, left: Math.round(clamp(width / 4, 140, 220)) });
    this.plotPx = Math.max(1, width - this.left - 12);
    this.rowPx = clamp(Math.floor((height - HEAD_PX) / threads), 18, 56);
    this.canvas.width = width * devicePixelRatio;
    this.canvas.height = height * devicePixelRatio;
    this.canvas.style.height = `${height}px`;
  }

  get overflowPx() {
    return Math.max(0, HEAD_PX + (this.schedule.rows.length - 1) * this.rowPx - this.height);
  }

  get hasTooManyArrows() {
    return this.showsArrows && this.wakeUpCount > MOST_ARROWS;
  }

  /**
   * A stretch of time, moved so as to lie within the recording.
   * @param {number} fromNs
   * @param {number} lengthNs
   */
  confine(fromNs, lengthNs) {
    const { schedule } = this;
    const ns = Math.round(Math.min(Math.max(lengthNs, 1000), schedule.untilNs - schedule.fromNs));
    const startNs = Math.round(clamp(fromNs, schedule.fromNs, schedule.untilNs - ns));

    return { fromNs: startNs, untilNs: startNs + ns };
  }

  get lengthNs() {
    return this.untilNs - this.fromNs;
  }

  /** @param {number} timeNs */
  xAt(timeNs) {
    return this.left + ((timeNs - this.fromNs) / this.lengthNs) * this.plotPx;
  }

  /** @param {number} x */
  timeAt(x) {
    return this.fromNs + ((x - this.left) / this.plotPx) * this.lengthNs;
  }

  /** @param {number} y */
  rowAt(y) {
    return y < HEAD_PX ? 0 : 1 + Math.floor((y - HEAD_PX + this.scrollPx) / this.rowPx);
  }

  /**
   * The top and the height of a row's slices.
   * @param {number} row
   */
  barOf(row) {
    const height = row ? Math.min(26, this.rowPx - 6) : 26;
    const top = row ? HEAD_PX + (row - 1) * this.rowPx - this.scrollPx : AXIS_PX;
    return [top + Math.floor(((row ? this.rowPx : PATH_PX) - height) / 2), height];
  }

  /**
   * How far the rows must scroll for this one to be in view.
   * @param {number} row
   */
  scrollFor(row) {
    const least = HEAD_PX + row * this.rowPx - this.height;
    return row ? clamp(this.scrollPx, least, (row - 1) * this.rowPx) : this.scrollPx;
  }

  /**
   * @param {number} row
   * @param {(slice: number, left: number, right: number) => void} visit
   */
  eachInView(row, visit) {
    const { schedule, fromNs, untilNs } = this;
    const { start, end } = schedule.slices;
    const last = schedule.rows[row].end;

    for (let i = schedule.sliceAfter(row, fromNs); i < last && start[i] < untilNs; i++)
      visit(i, this.xAt(Math.max(start[i], fromNs)), this.xAt(Math.min(end[i], untilNs)));
  }

  /**
   * @param {string} colour
   * @param {[number, number, number, number]} box
   */
  box(colour, ...box) {
    this.pen.fillStyle = this.colours[colour];
    this.pen.fillRect(...box);
  }

  /**
   * @param {string} colour
   * @param {string} text It is cut to fit.
   * @param {number} x
   * @param {number} y
   * @param {number} room
   */
  write(colour, text, x, y, room) {
    const { pen } = this;
    const { width } = pen.measureText(text);
    const kept = Math.floor((text.length * (room - 10)) / width);

    pen.fillStyle = this.colours[colour];
    if (width <= room) pen.fillText(text, x, y);
    else if (kept > 2) pen.fillText(`${text.slice(0, kept)}…`, x, y);
  }

  paintAxis() {
    const stepNs = roundStep((this.lengthNs * 90) / this.plotPx, 1);
    const decimals = Math.max(0, 9 - Math.floor(Math.log10(stepNs) + 1e-9));

    for (let ns = Math.ceil(this.fromNs / stepNs) * stepNs; ns < this.untilNs; ns += stepNs) {
      const x = Math.round(this.xAt(ns));
      const text = `${formatFixed(ns / 1e9, decimals)}s`;

      this.box("rule", x, 4, 1, this.height);
      if (x + this.pen.measureText(text).width + 5 < this.width)
        this.write("dim", text, x + 5, AXIS_PX / 2, Infinity);
    }
  }

  /**
   * Slices that are too narrow to tell apart share their pixels' height, by state.
   * @param {Float32Array} shares By pixel and state.
   * @param {number} row
   */
  paintShares(shares, row) {
    const [top, height] = this.barOf(row);

    for (let at = 0; at < shares.length; at += MIXED) {
      let sum = 0;
      for (let state = 0; state < MIXED; state++) sum += shares[at + state];
      this.pen.globalAlpha = Math.min(1, sum + 0.25);
      for (let state = 0, y = top + height; sum > 0 && state < MIXED; state++) {
        const part = (height * shares[at + state]) / sum;
        if (part) this.box(STATES[state], at / MIXED, (y -= part), 1, part);
      }
    }
    this.pen.globalAlpha = 1;
  }

  /** @param {number} row */
  paintRow(row) {
    const { schedule, pen, matches } = this;
    const { state, start, end, row: threadOf } = schedule.slices;
    const [top, height] = this.barOf(row);
    const shares = new Float32Array(this.width * MIXED);

    this.eachInView(row, (slice, left, right) => {
      const strength = matches && !matches(schedule.title(slice)) ? 0.2 : 1;

      if (state[slice] === MIXED || right - left < 1) {
        for (let x = Math.floor(left); x < right; x++) {
          const part = (Math.min(right, x + 1) - Math.max(left, x)) / (end[slice] - start[slice]);
          for (let each = 0; each < MIXED; each++)
            shares[x * MIXED + each] += strength * part * schedule.timeIn(slice, each);
        }
        return;
      }

      pen.globalAlpha = strength;
      this.box(STATES[state[slice]], left, top, right - left, height);
      if (right - left < (state[slice] === RUNNABLE ? 64 : 36)) return;
      const owner = !row && threadOf[slice] ? `${schedule.rows[threadOf[slice]].label}: ` : "";
      const title = schedule.title(slice);
      const fits = pen.measureText(owner + title).width < right - left - 10;
      const ink = { [WAITING]: "dim", [RUNNABLE]: "text" }[state[slice]] || "ink";
      this.write(ink, fits ? owner + title : title, left + 5, top + height / 2, right - left - 10);
    });
    this.paintShares(shares, row);
  }

  /** @param {number} row */
  paintLabel(row) {
    const { label } = this.schedule.rows[row];
    const times = this.schedule.timesIn(row, this.range);
    const [top, height] = this.barOf(row);
    const life = times.reduce((a, b) => a + b);
    const busy = formatPercent(life ? (100 * times[0]) / life : null);
    const room = 42;

    this.write(row ? "text" : "accent", label, 16, top + height / 2, this.left - 24 - room);
    this.pen.textAlign = "right";
    this.write("dim", busy, this.left - 10, top + height / 2, room);
    this.pen.textAlign = "left";
  }

  /** The path runs under the slices of each thread that it passes through. */
  paintPath() {
    const { row: threadOf } = this.schedule.slices;
    /** @type {Map<number, number>} By row, how far it is marked. */
    const marked = new Map();

    this.eachInView(0, (slice, left, right) => {
      const row = threadOf[slice];
      const [top, height] = this.barOf(row);
      const from = Math.max(Math.floor(left), marked.get(row) || 0);
      if (!row || from >= right) return;

      this.box("accent", from, top + height + 1, Math.ceil(right) - from, this.rowPx > 24 ? 3 : 2);
      marked.set(row, Math.ceil(right));
    });
  }

  /**
   * @param {number} slice
   * @param {number} strength
   */
  paintArrow(slice, strength) {
    const { pen, schedule } = this;
    const { row, waker } = schedule.slices;
    const [fromX, toX] = schedule.wakeUp(slice).map((ns) => this.xAt(ns));
    const [fromTop, height] = this.barOf(waker[slice]);
    const [toTop] = this.barOf(row[slice]);
    const way = toTop > fromTop ? 1 : -1;
    const [fromY, toY] = [fromTop + height / 2, way > 0 ? toTop : toTop + height];

    pen.globalAlpha = strength;
    pen.strokeStyle = pen.fillStyle = this.colours.text;
    pen.beginPath();
    pen.moveTo(fromX, fromY);
    pen.bezierCurveTo(fromX, toY - 12 * way, toX, toY - 18 * way, toX, toY - 4 * way);
    pen.stroke();
    pen.beginPath();
    pen.arc(fromX, fromY, 1.75, 0, 2 * Math.PI);
    pen.moveTo(toX, toY);
    pen.lineTo(toX - 3, toY - 5 * way);
    pen.lineTo(toX + 3, toY - 5 * way);
    pen.fill();
  }

  /** @param {number[]} rows */
  paintArrows(rows) {
    const { schedule, cursor } = this;
    const { waker } = schedule.slices;
    /** @type {number[]} */
    const woken = [];

    for (const row of rows) this.eachInView(row, (slice) => waker[slice] && woken.push(slice));
    this.wakeUpCount = woken.length;
    if (this.showsArrows && !this.hasTooManyArrows)
      for (const slice of woken) this.paintArrow(slice, rows.includes(waker[slice]) ? 0.55 : 0.15);
    this.pen.lineWidth = 2;
    if (cursor && waker[cursor.slice]) this.paintArrow(cursor.slice, 1);
  }

  paintCursor() {
    if (!this.cursor) return;
    const { start, end } = this.schedule.slices;
    const { row, slice } = this.cursor;
    const [top, height] = this.barOf(row);
    const [left, right] = [start, end].map((ns) => clamp(this.xAt(ns[slice]), 0, this.width + 9));

    this.pen.strokeStyle = this.colours.text;
    this.pen.lineWidth = 2;
    this.pen.strokeRect(left, top, right - left, height);
  }

  /**
   * @param {number} left
   * @param {number} top
   * @param {() => void} paint It reaches nothing to the left of these, or above.
   */
  within(left, top, paint) {
    const { pen } = this;

    pen.save();
    pen.beginPath();
    pen.rect(left, top, this.width, this.height);
    pen.clip();
    paint();
    pen.restore();
  }

  paint() {
    const { pen, schedule, cursor } = this;
    const style = getComputedStyle(this.canvas);
    const first = this.rowAt(HEAD_PX);
    const count = Math.min(schedule.rows.length, this.rowAt(this.height) + 1) - first;
    const rows = Array.from({ length: count }, (_, i) => first + i);

    for (const name of [...STATES, "text", "dim", "ink", "rule", "border", "accent"])
      this.colours[name] = style.getPropertyValue(`--${name}`);
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, this.width, this.height);
    pen.font = `11.5px ${style.fontFamily}`;
    pen.textBaseline = "middle";

    this.paintAxis();
    this.box("border", 0, HEAD_PX - 1, this.width, 1);
    this.write("dim", "active", this.left - 42, AXIS_PX / 2, 40);
    this.paintLabel(0);
    this.paintRow(0);
    this.within(0, HEAD_PX, () => rows.forEach((row) => this.paintLabel(row)));
    this.within(this.left - 3, HEAD_PX, () => {
      rows.forEach((row) => this.paintRow(row));
      this.paintPath();
      this.paintArrows(rows);
    });
    this.within(this.left - 1, cursor && cursor.row ? HEAD_PX : 0, () => this.paintCursor());
  }
}
