// What the reader has chosen, and what follows from it.

import { Slice } from "./slice.js";
import { tallyModules } from "./tally.js";

/**
 * @typedef {object} State
 * @property {string} tab
 * @property {import("./slice.js").TimeRange | null} range
 * @property {import("./slice.js").Scope | null} scope
 * @property {string} search
 * @property {{function: number, file: number, line: number} | null} spot What Source opens at.
 *
 * @typedef {object} View
 * @property {HTMLElement} element
 * @property {() => void} draw Called while the element is in the page, whenever the state changes.
 *
 * @typedef {object} Tab
 * @property {string} id
 * @property {string} title
 * @property {(app: App) => View} create Called when the tab is first opened.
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

export class App {
  /** @param {import("./profile.js").Profile} profile */
  constructor(profile) {
    this.profile = profile;
    /** @type {State} */
    this.state = { tab: "", range: null, scope: null, search: "", spot: null };
    /** @type {(() => void)[]} */
    this.listeners = [];

    this.slice = new Slice(profile, null, null);
    this.matches = compileSearch("");
    /** @type {Uint8Array | null} By function, while there is a search. */
    this.found = null;

        /** The modules of an interpreted language share a colour. @param {number} module */
    const groupOf = (module) => profile.modules[module].script ?? module;
    const hottest = tallyModules(this.slice)
      .map((row) => profile.functions[row.function].module)
      .filter((module) => !profile.modules[module].isKernel);
    const languages = profile.modules.flatMap(({ script }) => script ?? []);
    const groups = [...new Set([...languages, ...hottest.map(groupOf)])].slice(0, KERNEL_COLOUR);

    /** @type {number[]} By module. */
    this.colours = profile.modules.map(({ isKernel }, module) => {
      if (isKernel) return KERNEL_COLOUR;
      return groups.includes(groupOf(module)) ? groups.indexOf(groupOf(module)) : OTHER_COLOUR;
    });
}

  /** @param {Partial<State>} change */
  update(change) {
    const { range, scope, search } = Object.assign(this.state, change);

    if ("range" in change || "scope" in change) this.slice = new Slice(this.profile, range, scope);
    if ("search" in change) {
      const matches = (this.matches = compileSearch(search));
      this.found = search ? Uint8Array.from(this.profile.functions, (f) => +matches(f.name)) : null;
    }
    for (const listener of this.listeners) listener();
  }

  /** @param {{function: number, file?: number, line?: number}} place */
  showSource({ function: id, file = 0, line = 0 }) {
    this.update({ tab: "source", spot: { function: id, file, line } });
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
    if (this.profile.session.samples === 0) return "This session has no samples.";
    if (this.profile.samples.count === 0) return "No samples match the filters.";
    if (this.slice.shown.isZero) return "There are no samples in the selection.";
    return this.state.search ? `Nothing matches “${this.state.search}”.` : "There is nothing here.";
  }
}
