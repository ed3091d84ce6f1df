// The measure over time. A range that is dragged out here selects the samples of every view.

import { KERNEL_COLOUR, OTHER_COLOUR } from "./app.js";
import { byId, clamp, fill, make, onKeys } from "./dom.js";
import { capitalise, formatAmount, formatFixed, formatMoment, formatRange } from "./format.js";
import { coveredNs, divideTime, highestRate, roundStep, weighBins } from "./history.js";
import { tallyModules } from "./tally.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

/** With more rows than this, the views follow a drag only when it ends. */
const MOST_LIVE_SAMPLES = 50000;

export class Timeline {
  /**
   * @param {import("./app.js").App} app
   * @param {import("./profile.js").Profile | null} memory Of the memory in use, which is drawn above
   *   any measure that is no level itself.
   */
  constructor(app, memory) {
    this.app = app;
    this.memory = memory;
    /** @type {Float64Array | null} By bin, while it is drawn. */
    this.held = null;
    this.profile = app.profile;
    this.bins = divideTime(app.profile);
    this.plot = byId("plot");
    /** The selection runs between these two bins, and the second is the one that moves. */
    this.anchor = this.tip = 0;
    /** @type {{x: number, isDragging: boolean} | null} While the button is down. */
    this.press = null;
    /** @type {number[][]} By bin and colour: the CPUs that were busy, or events a second. */
    this.rates = [];
    /** @type {import("./slice.js").Scope | null | undefined} */
    this.drawnScope = undefined;

    this.listenToPointer();
    this.listenToKeys();
    new ResizeObserver(() => this.drawAxis()).observe(this.plot);
  }

  /** @param {PointerEvent} event */
  binAt(event) {
    const { left, width } = this.plot.getBoundingClientRect();
    const { lengthNs, binNs, count } = this.bins;
    return clamp(Math.floor((((event.clientX - left) / width) * lengthNs) / binNs), 0, count - 1);
  }

  get range() {
    const { anchor, tip, bins } = this;
    return {
      fromNs: Math.min(anchor, tip) * bins.binNs,
      untilNs: (Math.max(anchor, tip) + 1) * bins.binNs,
    };
  }

  /** Puts the anchor and the tip at the ends of a range that they did not make. */
  followRange() {
    const { range } = this.app.state;
    const { binNs, count } = this.bins;
    if (!range || formatRange(range) === formatRange(this.range)) return;

    this.anchor = clamp(Math.floor(range.fromNs / binNs), 0, count - 1);
    this.tip = clamp(Math.ceil(range.untilNs / binNs) - 1, 0, count - 1);
  }

  listenToPointer() {
    const { plot, app } = this;
    const shortestDragPx = 3;

    plot.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      plot.setPointerCapture(event.pointerId);
      this.press = { x: event.clientX, isDragging: false };
      this.anchor = this.tip = this.binAt(event);
    });
    plot.addEventListener("pointermove", (event) => {
      const { press } = this;
      const bin = this.binAt(event);
      if (!press) return this.describe(bin, event);
      if (press.isDragging ? bin === this.tip : Math.abs(event.clientX - press.x) < shortestDragPx)
        return;

      press.isDragging = true;
      this.tip = bin;
      hideTooltip();
      if (app.profile.samples.count <= MOST_LIVE_SAMPLES) app.update({ range: this.range }, press);
      else this.drawSelection(this.range);
    });
    plot.addEventListener("pointerup", () =>
      this.release(this.press?.isDragging ? this.range : null)
    );
    // A finger that goes on to scroll the page is no click.
    plot.addEventListener("pointercancel", () => this.release(app.state.range));
    plot.addEventListener("pointerleave", hideTooltip);
  }

  /** @param {import("./slice.js").TimeRange | null} range */
  release(range) {
    const { press } = this;

    this.press = null;
    if (press) this.app.update({ range }, press);
  }

  listenToKeys() {
    /** @param {number} step */
    const move = (step) => (/** @type {KeyboardEvent} */ event) => {
      const last = this.bins.count - 1;

      this.followRange();
      if (!this.app.state.range) {
        this.anchor = this.tip = step > 0 ? 0 : last;
      } else if (event.shiftKey) {
        this.tip = clamp(this.tip + step, 0, last);
      } else {
        const { anchor, tip } = this;
        const shift = clamp(step, -Math.min(anchor, tip), last - Math.max(anchor, tip));
        this.anchor += shift;
        this.tip += shift;
      }
      this.app.update({ range: this.range }, "range by keys");
    };

    onKeys(this.plot, {
      ArrowLeft: move(-1),
      ArrowRight: move(1),
      PageUp: move(-10),
      PageDown: move(10),
      Escape: () => this.press !== null && this.release(null),
    });
  }

  /** @param {number} rate */
  rateText(rate) {
    const { measure } = this.app.profile;
    if (measure.rate) return `${formatFixed(rate, 2)} ${measure.rate.unit}`;
    return formatAmount(rate, measure.unit) + (measure.isLevel ? "" : "/s");
  }

  /** @param {number} colour */
  colourName(colour) {
    const { profile, colours } = this.app;
    if (colour === KERNEL_COLOUR) return "kernel";
    if (colour === OTHER_COLOUR) return "other";
    const { script, name } = profile.modules[colours.indexOf(colour)];
    return script ? script[0].toUpperCase() + script.slice(1) : name;
  }

  /**
   * @param {number} bin
   * @param {PointerEvent} event
   */
  describe(bin, event) {
    const [from, until] = [bin, bin + 1].map((edge) => formatMoment(edge * this.bins.binNs));
    /** @type {[string, string][]} */
    const facts = [];

    this.rates[bin].forEach((rate, colour) => {
      if (rate) facts.push([this.colourName(colour), this.rateText(rate)]);
    });
    if (this.memory && this.held)
      facts.push([this.memory.measure.title, formatAmount(this.held[bin], "bytes")]);
    showTooltip(event.clientX, event.clientY, `${from} to ${until}`, facts);
  }

  /** @param {number} timeNs */
  percentAt(timeNs) {
    return Math.min(100, (100 * timeNs) / this.bins.lengthNs);
  }

  drawBars() {
    const { profile, state, colours } = this.app;
    const { measure } = profile;
    const { binNs, count } = this.bins;
    const weights = weighBins(profile, this.bins, state.scope, colours, OTHER_COLOUR + 1);
    const limit = highestRate(profile, state.scope);

    this.rates = Array.from({ length: count }, (_, bin) => {
      // A sliver of a bin has too few samples to give a rate.
      const range = { fromNs: bin * binNs, untilNs: (bin + 1) * binNs };
      const seconds = Math.max(coveredNs(profile, range), binNs / 2) / 1e9;
      const scale = measure.amountPerWeight / (measure.isLevel ? 1 : seconds);
      const sum = weights.reduce((total, group) => total + group[bin], 0);
      return weights.map((group) => group[bin] && group[bin] * Math.min(scale, limit / sum));
    });
    const sums = this.rates.map((rates) => rates.reduce((a, b) => a + b));
    const peak = Math.max(...sums);

    const bars = this.rates.map((rates, bin) => {
      const [left, right] = [bin, bin + 1].map((edge) => this.percentAt(edge * binNs));
      const style = `left:${left}%;width:${right - left}%;height:${(100 * sums[bin]) / peak}%`;
      const parts = rates.map(
        (rate, colour) =>
          rate > 0 && make(`div.colour-${colour}`, { style: `height:${(100 * rate) / sums[bin]}%` })
      );
      return sums[bin] > 0 && make("div.bin", { style }, ...parts);
    });
    const gaps = measure.spans.slice(1).map((span, before) => {
      const left = this.percentAt(measure.spans[before].untilNs);
      const style = `left:${left}%;width:${this.percentAt(span.fromNs) - left}%`;
      return make("div.gap", { style }, "not recorded");
    });
    const used = tallyModules(this.app.everything).map(
      (row) => colours[profile.functions[row.function].module]
    );
    const legend = weights
      .map((group, colour) => ({ colour, weight: group.reduce((a, b) => a + b) }))
      .filter(({ colour, weight }) => weight || (colour !== OTHER_COLOUR && used.includes(colour)))
      .sort((a, b) => b.weight - a.weight)
      .map(({ colour }) =>
        make("li", {}, make(`span.dot.colour-${colour}`), this.colourName(colour))
      );

    fill(byId("bars"), [...gaps, ...bars]);
    fill(byId("legend"), legend);
    byId("timeline-title").textContent = measure.rate?.chart ?? capitalise(measure.totalTitle);
    byId("peak").textContent = peak ? `peak ${this.rateText(peak)}` : "";
  }

  drawMemory() {
    const { memory, bins, app } = this;
    const isShown = memory && !app.profile.measure.isLevel;
    const oneGroup = app.colours.map(() => 0);
    const held = isShown ? weighBins(memory, bins, app.state.scope, oneGroup, 1)[0] : null;

    this.held = held;
    this.plot.classList.toggle("with-memory", held !== null);
    if (!memory || !held) return fill(byId("memory"), []);

    const peak = Math.max(...held);
    const steps = Array.from(held, (bytes, bin) => {
      const [left, right] = [bin, bin + 1].map((edge) => this.percentAt(edge * bins.binNs));
      const style = `left:${left}%;width:${right - left}%;height:${(100 * bytes) / peak}%`;
      return bytes > 0 && make("div", { style });
    });
    const label = `${capitalise(memory.measure.title)}, peak ${formatAmount(peak, "bytes")}`;
    fill(byId("memory"), [...steps, make("span", {}, label)]);
  }

  drawAxis() {
    const tickPx = 90;
    const { lengthNs } = this.bins;
    const tickNs = (lengthNs * tickPx) / Math.max(tickPx, this.plot.clientWidth);
    const stepNs = roundStep(tickNs, 1e6);
    const ticks = [];

    for (let timeNs = 0; timeNs < lengthNs - tickNs / 2; timeNs += stepNs)
      ticks.push(make("span", { style: `left:${this.percentAt(timeNs)}%` }, formatMoment(timeNs)));
    fill(byId("axis"), ticks);
  }

  /** @param {import("./slice.js").TimeRange | null} range */
  drawSelection(range) {
    const selection = byId("selection");

    selection.hidden = !range;
    if (!range) return;
    selection.style.left = `${this.percentAt(range.fromNs)}%`;
    selection.style.right = `${100 - this.percentAt(range.untilNs)}%`;
  }

  draw() {
    const { profile, state } = this.app;
    const { scope, range } = state;

    if (profile !== this.profile) {
      this.profile = profile;
      this.bins = divideTime(profile);
      this.drawnScope = undefined;
      this.drawAxis();
    }
    if (scope !== this.drawnScope) {
      this.drawBars();
      this.drawMemory();
    }
    this.drawnScope = scope;
    this.drawSelection(range);
  }
}
