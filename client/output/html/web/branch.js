// Call trees by function, in both directions. A branch finds its children only when it is asked, so
// a view pays for what it shows and not for the size of the profile.

import { Cost } from "./cost.js";
import { hashText } from "./hash.js";
import { ROOT_CALL } from "./profile.js";

/** @typedef {import("./slice.js").Slice} Slice */

export class Branch {
  /**
   * @param {Slice} slice
   * @param {boolean} isInverted Whether children are callers.
   * @param {Branch | null} parent
   * @param {number} functionId
   */
  constructor(slice, isInverted, parent, functionId) {
    this.slice = slice;
    this.isInverted = isInverted;
    this.parent = parent;
    this.function = functionId;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    /** @type {number} The same for this branch of any slice, and in any page. */
    this.hash = parent
      ? hashText(`/${slice.profile.functions[functionId].key}`, parent.hash)
      : Number(isInverted);

    /** Inverted, this is the cost of the first function that came by way of the others. */
    this.total = new Cost();
    this.self = new Cost();
    this.isInlined = parent !== null;

    /** @type {number[]} The calls that the branch merges. */
    this.calls = [];
    /** @type {number[]} Inverted, the leaf from which each of them was reached. */
    this.leaves = [];
    /** @type {Branch[] | null} */
    this.knownChildren = null;
  }

  /**
   * The root of a tree.
   * @param {Slice} slice
   * @param {boolean} isInverted
   * @param {Uint8Array | null} isStart By function: those that the tree begins at, if not all. A
   *   stack counts from the outermost of them, or if inverted from the innermost.
   */
  static root(slice, isInverted, isStart = null) {
    const root = new Branch(slice, isInverted, null, 0);
    const { calls, locations } = slice.profile;

    root.total = slice.shown;
    root.calls.push(ROOT_CALL);
    if (!isInverted && !isStart) return root;

    const children = new Map();
    /** @param {number} call */
    const begins = (call) => !isStart || isStart[locations.function[calls.location[call]]] === 1;

    if (isInverted) {
      const innermost = new Uint32Array(calls.count);
      for (let leaf = ROOT_CALL + 1; leaf < calls.count; leaf++) {
        innermost[leaf] = begins(leaf) ? leaf : innermost[calls.caller[leaf]];
        if (innermost[leaf] !== ROOT_CALL) root.merge(children, innermost[leaf], leaf);
      }
    } else {
      const countedUntil = new Uint32Array(slice.profile.functions.length);
      for (let call = ROOT_CALL + 1; call < calls.count; call++) {
        const id = locations.function[calls.location[call]];
        if (!begins(call) || call < countedUntil[id]) continue;

        root.merge(children, call, call);
        countedUntil[id] = calls.end[call];
      }
    }
    root.adopt(children);
    return root;
  }

  /** By which the state knows it. */
  get key() {
    return this.hash.toString(36);
  }

  /** The functions from below the root down to this branch. */
  get path() {
    const ids = [];
    for (let at = /** @type {Branch} */ (this); at.parent; at = at.parent) ids.push(at.function);
    return ids.reverse();
  }

  /** Hottest first. */
  get children() {
    if (this.knownChildren) return this.knownChildren;

    const { caller, end } = this.slice.profile.calls;
    const children = new Map();
    this.calls.forEach((call, i) => {
      if (!this.isInverted)
        for (let next = call + 1; next < end[call]; next = end[next]) this.merge(children, next, 0);
      else if (caller[call] !== ROOT_CALL) this.merge(children, caller[call], this.leaves[i]);
    });
    return this.adopt(children);
  }

  /**
   * @private
   * @param {Map<number, Branch>} children By function.
   * @param {number} call
   * @param {number} leaf
   */
  merge(children, call, leaf) {
    const { slice, isInverted } = this;
    const { calls, locations } = slice.profile;
    const first = isInverted ? leaf : call;
    const end = isInverted ? leaf + 1 : calls.end[call];
    if (!slice.hasSamples(first, end)) return;

    const location = calls.location[call];
    const id = locations.function[location];
    let child = children.get(id);
    if (!child) children.set(id, (child = new Branch(slice, isInverted, this, id)));

    child.calls.push(call);
    if (isInverted) child.leaves.push(leaf);
    if (first === call) slice.addCalls(child.self, call, call + 1);
    slice.addCalls(child.total, first, end);
    child.isInlined = child.isInlined && locations.inlined[location] === 1;
  }

  /**
   * @private
   * @param {Map<number, Branch>} children
   */
  adopt(children) {
    this.knownChildren = [...children.values()].sort((a, b) => b.total.weight - a.total.weight);
    return this.knownChildren;
  }

  /**
   * The branch at a path below this root, or the last on the way there that this slice has.
   * @param {number[]} path
   */
  follow(path) {
    /** @type {Branch} */
    let branch = this;
    for (const id of path) {
      const next = branch.children.find((child) => child.function === id);
      if (!next || !next.total.weight) break;
      branch = next;
    }
    return branch;
  }
}

/**
 * Makes a test of whether a branch, or any below it, is of a function that was found.
 * @param {Slice} slice
 * @param {boolean} isInverted
 * @param {Uint8Array} found By function.
 * @returns {(branch: Branch) => boolean}
 */
export function makeHolderTest(slice, isInverted, found) {
  const { calls, locations } = slice.profile;
  const holds = calls.location.map((location) => found[locations.function[location]]);

  holds[ROOT_CALL] = 0;
  if (isInverted) {
    for (let call = ROOT_CALL + 1; call < calls.count; call++)
      holds[call] |= holds[calls.caller[call]];
  } else {
    for (let call = calls.count - 1; call > ROOT_CALL; call--)
      if (holds[call] && slice.hasSamples(call, calls.end[call])) holds[calls.caller[call]] = 1;
  }
  return (branch) => branch.calls.some((call) => holds[call]);
}
