// What the reader has chosen, and what follows from it.

import { showFailure } from "./heading.js";
import { TRUNCATED, loadProfile, otherNamesOf } from "./profile.js";
import { Slice } from "./slice.js";
import { tallyModules } from "./tally.js";

/**
 * @typedef {import("./profile.js").Profile} Profile
 * @typedef {import("./slice.js").TimeRange} TimeRange
 *
 * @typedef {object} State All of it is in the address. A field is replaced, and never changed.
 * @property {string} tab
 * @property {string} measure
 * @property {boolean} isMine Only the user's own code is shown.
 * @property {TimeRange | null} range
 * @property {import("./slice.js").Scope | null} scope
 * @property {string} search
 * @property {{function: number, file: number, line: number} | null} spot What Source shows.
 * @property {number[]} zoom The functions from the flame graph's root to its zoomed frame.
 * @property {boolean} isInverted The flame graph.
 * @property {Record<string, string>} orders By grid: a column's key, after "-" if it descends.
 * @property {Record<string, boolean>} branches By key, those that the reader opened or closed.
 * @property {TimeRange | null} view What the thread timeline shows, if not the range.
 * @property {{row: number, timeNs: number} | null} slice The one that is chosen there.
 * @property {boolean} showsWakeUps
 *
 * @typedef {string | object | null} Gesture Changes that follow one another with the same gesture,
 *   as those of a drag do, are one step for Back.
 *
 * @typedef {object} View
 * @property {HTMLElement} element
 * @property {() => void} draw Called while the element is in the page, whenever the state changes.
 * @property {() => boolean} [resetZoom] Returns whether there was a zoom.
 *
 * @typedef {object} Tab
 * @property {string} id
 * @property {string} title
 * @property {(app: App) => View} create Called when the tab is first opened under a measure.
 */

/** The hottest modules have the first colours, which theme.css defines. */
export const KERNEL_COLOUR = 6;
export const OTHER_COLOUR = 7;

/**
 * A regular expression, or the text as it stands: operator[] and f(int) find themselves.
 * @param {string} search
 * @returns {(text: string) => boolean}
 */
function compileSearch(search) {
  const lower = search.toLowerCase();
  /** @param {string} text */
  const contains = (text) => text.toLowerCase().includes(lower);
  try {
    const pattern = new RegExp(search, "i");
    return (text) => pattern.test(text) || contains(text);
  } catch {
    return contains;
  }
}

/**
 * By function, whether a search finds it. One that finds no function may name a module.
 * @param {Profile} profile
 * @param {(text: string) => boolean} matches
 */
function findFunctions({ functions, modules }, matches) {
  const found = Uint8Array.from(functions, (row) =>
    Number(matches(row.name) || otherNamesOf(row).some(matches))
  );
  if (found.includes(1)) return found;

  const isNamed = modules.map(({ name }, module) => module > 0 && matches(name));
  return Uint8Array.from(functions, ({ module }) => Number(isNamed[module]));
}

/**
 * By module. Those of an interpreted language share a colour, and those that only other measures
 * have get the colours that are left.
 * @param {Slice} slice
 */
function chooseColours(slice) {
  const { modules, functions } = slice.profile;
  /** @param {number} module */
  const groupOf = (module) => modules[module].script ?? module;
  const hottest = tallyModules(slice).map((row) => functions[row.function].module);
  const ranked = [...hottest, ...modules.keys()].filter((id) => id > 0 && !modules[id].isKernel);
  const languages = modules.flatMap(({ script }) => script ?? []);
  const groups = [...new Set([...languages, ...ranked.map(groupOf)])].slice(0, KERNEL_COLOUR);

  return modules.map(({ isKernel }, module) => {
    if (isKernel) return KERNEL_COLOUR;
    return groups.includes(groupOf(module)) ? groups.indexOf(groupOf(module)) : OTHER_COLOUR;
  });
}

export class App {
  /**
   * Nothing is drawn before the first refresh().
   * @param {Profile} profile Of the first measure, which gives the modules their colours for all.
   * @param {import("./address.js").Address} address
   */
  constructor(profile, address) {
    this.profile = profile;
    this.address = address;
    this.state = address.read();
    /** @type {(() => void)[]} */
    this.listeners = [];

    /** The measure's samples, whatever is selected. */
    this.everything = new Slice(profile, null, null);
    this.slice = this.everything;
    this.colours = chooseColours(this.everything);

    this.compiledSearch = "";
    this.matches = compileSearch("");
    /** @type {Uint8Array | null} By function, while there is a search. */
    this.found = null;

    window.addEventListener("popstate", () => this.followAddress());
  }

  /**
   * @param {Partial<State>} change
   * @param {Gesture} gesture
   */
  update(change, gesture = null) {
    this.state = { ...this.state, ...("range" in change && { view: null }), ...change };
    this.address.push(this.state, gesture);
    this.refresh();
  }

  /**
   * Records what a view chose for the reader as it was drawn. That is no step for Back.
   * @param {Partial<State>} change
   */
  amend(change) {
    this.state = { ...this.state, ...change };
    this.address.replace(this.state);
  }

  /** @param {Partial<State>} change */
  linkTo(change) {
    return this.address.format({ ...this.state, ...change });
  }

  /**
   * A field that is equal keeps its object, since that is how a view knows that it has not changed.
   * @private
   */
  followAddress() {
    const before = new Map(Object.entries(this.state));
    const changed = Object.entries(this.address.read()).filter(
      ([key, value]) => JSON.stringify(value) !== JSON.stringify(before.get(key))
    );

    this.state = { ...this.state, ...Object.fromEntries(changed) };
    this.refresh();
  }

  /**
   * @param {Profile} profile
   * @private
   */
  isChosen({ measure, isMine }) {
    return measure.name === this.state.measure && isMine === this.state.isMine;
  }

  /** @private */
  async changeProfile() {
    const profile = await loadProfile(this.profile.contents, this.state);

    // The reader may have gone on in the meantime.
    if (!this.isChosen(profile)) return;
    this.profile = profile;
    this.slice = this.everything = new Slice(profile, null, null);
    this.refresh();
  }

  /** Works out what follows from the state, and draws it. */
  refresh() {
    const { range, scope, search } = this.state;

    if (!this.isChosen(this.profile)) {
      document.body.dataset.state = "loading";
      this.changeProfile().catch(showFailure);
      return;
    }
    if (range !== this.slice.range || scope !== this.slice.scope)
      this.slice = range || scope ? new Slice(this.profile, range, scope) : this.everything;
    if (search !== this.compiledSearch) {
      this.compiledSearch = search;
      this.matches = compileSearch(search);
      this.found = search ? findFunctions(this.profile, this.matches) : null;
    }
    document.body.dataset.state = "ready";
    for (const listener of this.listeners) listener();
  }

  /**
   * @param {{function: number, file?: number, line?: number}} place
   * @param {Gesture} gesture
   */
  showSource({ function: id, file = this.profile.functions[id].file, line = 0 }, gesture = null) {
    if (id === TRUNCATED) return;
    this.update({ tab: "source", spot: { function: id, file, line } }, gesture);
  }

  /** @param {import("./slice.js").Scope} scope */
  showScope(scope) {
    this.update({ tab: "flame", scope, search: "", zoom: [], spot: null });
  }

  /**
   * Lets a grid keep its order in the state.
   * @param {string} id
   * @returns {import("./grid.js").Sorting}
   */
  sortingOf(id) {
    return {
      get: () => this.state.orders[id] ?? "",
      set: (order) => this.update({ orders: { ...this.state.orders, [id]: order } }),
    };
  }

  /**
   * The class that gives an element the colour of a function's module.
   * @param {number} functionId
   */
  colourOf(functionId) {
    return `colour-${this.colours[this.profile.functions[functionId].module]}`;
  }

  /** Why a view has nothing in it. */
  get emptyReason() {
    const { session, measure, measures } = this.profile;

    if (session.samples === 0)
      return `This session has no ${measures.length > 1 ? measure.title : "samples"}.`;
    if (this.everything.shown.isZero) return "No samples match the filters.";
    if (this.slice.shown.isZero) return "There are no samples in the selection.";
    return this.state.search ? `Nothing matches “${this.state.search}”.` : "There is nothing here.";
  }
}
