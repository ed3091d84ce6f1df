// The page's whole state as the fragment of its address, so that Back, a reload and a copied link
// all give the same view:
//
//     #flame?measure=wall&time=2.1s..6.5s&process=4711&search=parse
//
// Functions and processes go by keys, and not by their ids, so a link keeps its meaning when the
// file is exported again. What is missing or makes no sense has its default.

import { formatRange } from "./format.js";

/**
 * @typedef {import("./app.js").State} State
 * @typedef {import("./profile.js").Contents} Contents
 */

/** Safari refuses more than 100 changes to the history in 10 s. Any past these are delayed. */
const MOST_PROMPT_WRITES = 60;
const WRITE_PERIOD_MS = 10000;
const WRITE_DELAY_MS = 300;

/** @param {string} text */
const parseMoment = (text) => Math.round(parseFloat(text) * 1e9);

/** @param {string} text */
function parseRange(text) {
  const [fromNs, untilNs] = text.split("..").map(parseMoment);
  return fromNs >= 0 && fromNs < untilNs && untilNs < Infinity ? { fromNs, untilNs } : null;
}

/** @param {string} text */
const parseList = (text) => (text ? text.split(",") : []);

/**
 * @param {Contents} contents
 * @param {string[]} tabIds The first is the default.
 * @param {string} fragment
 * @returns {State}
 */
function parseFragment(contents, tabIds, fragment) {
  const { functions, files, processes, threads, measures } = contents;
  const [tab] = fragment.slice(1).split("?");
  const parameters = new URLSearchParams(fragment.slice(1 + tab.length));
  /** @param {string} name */
  const get = (name) => parameters.get(name) ?? "";
  /** @param {string} key */
  const findFunction = (key) => contents.functionOfKey.get(key) ?? -1;

  function readScope() {
    const process = processes.findIndex(({ key }) => key === get("process"));
    const thread = threads.find((row) => row.process === process && `${row.tid}` === get("thread"));
    const program = processes.slice(1).find(({ name }) => name === parameters.get("program"));

    if (process > 0) return { process, tid: thread ? thread.tid : null };
    return program ? { program: program.name } : null;
  }

  function readSpot() {
    const id = findFunction(get("function"));
    if (id <= 0) return null;

    const file = files.findIndex(({ key }) => key === get("file"));
    const line = parseInt(get("line")) || 0;
    return { function: id, file: file < 0 ? functions[id].file : file, line };
  }

  function readSlice() {
    const [row, timeNs] = get("slice").split(",").map(Number);
    return contents.schedule?.rows[row]?.count && timeNs >= 0 ? { row, timeNs } : null;
  }

  const zoom = parseList(get("zoom")).map(findFunction);
  return {
    tab: tabIds.includes(tab) ? tab : tabIds[0],
    measure: measures.find(({ name }) => name === get("measure"))?.name ?? contents.firstMeasure,
    isMine: parameters.has("mine") ? get("mine") !== "0" : contents.own.isChosen,
    range: parseRange(get("time")),
    scope: readScope(),
    search: get("search"),
    spot: readSpot(),
    zoom: zoom.includes(-1) ? zoom.slice(0, zoom.indexOf(-1)) : zoom,
    isInverted: parameters.has("invert"),
    orders: Object.fromEntries(
      parseList(get("sort")).map((order) => [order.split(".")[0], order.split(".")[1] ?? ""])
    ),
    branches: Object.fromEntries([
      ...parseList(get("open")).map((key) => [key, true]),
      ...parseList(get("closed")).map((key) => [key, false]),
    ]),
    view: parseRange(get("view")),
    slice: readSlice(),
    showsWakeUps: get("wake-ups") !== "0",
  };
}

/**
 * @param {Contents} contents
 * @param {State} state
 */
function formatFragment({ functions, files, processes, firstMeasure, own }, state) {
  const { range, scope, spot, branches, view, slice } = state;
  /** @param {boolean} isOpen */
  const listBranches = (isOpen) => Object.keys(branches).filter((key) => branches[key] === isOpen);

  const parameters = {
    measure: state.measure !== firstMeasure && state.measure,
    mine: state.isMine !== own.isChosen && String(Number(state.isMine)),
    time: range && formatRange(range),
    program: scope && "program" in scope && scope.program,
    process: scope && "process" in scope && processes[scope.process].key,
    thread: scope && "tid" in scope && scope.tid !== null && String(scope.tid),
    search: state.search,
    function: spot && functions[spot.function].key,
    file: spot && spot.file !== functions[spot.function].file && files[spot.file].key,
    line: spot && spot.line,
    zoom: state.zoom.map((id) => functions[id].key).join(),
    invert: Number(state.isInverted),
    sort: Object.entries(state.orders)
      .map((order) => order.join("."))
      .join(),
    open: listBranches(true).join(),
    closed: listBranches(false).join(),
    view: view && formatRange(view),
    slice: slice && `${slice.row},${slice.timeNs}`,
    "wake-ups": !state.showsWakeUps && "0",
  };
  const query = new URLSearchParams(
    Object.entries(parameters).flatMap(([name, value]) => (value ? [[name, String(value)]] : []))
  );
  return `#${state.tab}?${query}`.replace(/%2C/g, ",").replace(/\?$/, "");
}

export class Address {
  /**
   * @param {Contents} contents
   * @param {string[]} tabIds
   */
  constructor(contents, tabIds) {
    this.contents = contents;
    this.tabIds = tabIds;
    /** What the address says, or is about to. */
    this.fragment = "";
    /** @type {import("./app.js").Gesture} The one that made the newest entry of the history. */
    this.gesture = null;
    this.isEntryDue = false;
    this.timer = 0;
    /** @type {number[]} */
    this.writeTimesMs = [];
  }

  /** @param {State} state */
  format(state) {
    return formatFragment(this.contents, state);
  }

  /** The state that the browser has gone to. A write that was still delayed is dropped. */
  read() {
    const state = parseFragment(this.contents, this.tabIds, location.hash);

    clearTimeout(this.timer);
    this.timer = 0;
    this.isEntryDue = false;
    this.gesture = null;
    this.fragment = this.format(state);
    return state;
  }

  /**
   * Makes an entry in the history, unless the same gesture made the newest one.
   * @param {State} state
   * @param {import("./app.js").Gesture} gesture
   */
  push(state, gesture) {
    if (this.format(state) === this.fragment) return;

    if (!gesture || gesture !== this.gesture) this.isEntryDue = true;
    this.gesture = gesture;
    this.replace(state);
  }

  /** @param {State} state */
  replace(state) {
    const since = performance.now() - WRITE_PERIOD_MS;

    this.fragment = this.format(state);
    this.writeTimesMs = this.writeTimesMs.filter((timeMs) => timeMs > since);
    if (this.writeTimesMs.length < MOST_PROMPT_WRITES) this.write();
    else if (!this.timer) this.timer = setTimeout(() => this.write(), WRITE_DELAY_MS);
  }

  /** @private */
  write() {
    if (this.isEntryDue) history.pushState(null, "", this.fragment);
    else history.replaceState(null, "", this.fragment);

    clearTimeout(this.timer);
    this.timer = 0;
    this.isEntryDue = false;
    this.writeTimesMs.push(performance.now());
  }
}
