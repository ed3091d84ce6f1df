// Call trees by function, in both directions. A branch finds its children only when it is asked, so
// a view pays for what it shows and not for the size of the profile.

import { Cost } from "./cost.js";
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
    /** @type {string} The same for this branch of any slice. */
    this.path = parent ? `${parent.path}/${functionId}` : "";

    /** Inverted, this is the self cost of the first function that came by way of the others. */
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
   * @param {Uint8Array | null} isStart By function: those that the tree begins at, if not all.
   */
  static root(slice, isInverted, isStart = null) {
    const root = new Branch(slice, isInverted, null, 0);
    const { calls, locations, functions } = slice.profile;

    root.total = slice.shown;
    root.calls.push(ROOT_CALL);
    if (!isInverted && !isStart) return root;

    const children = new Map();
    const countedUntil = new Uint32Array(functions.length);
    for (let call = ROOT_CALL + 1; call < calls.count; call++) {
      const id = locations.function[calls.location[call]];
      if ((isStart && !isStart[id]) || call < countedUntil[id]) continue;

      root.merge(children, call, call);
      if (!isInverted) countedUntil[id] = calls.end[call];
    }
    root.adopt(children);
    return root;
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
   * @param {string} path
   */
  follow(path) {
    /** @type {Branch} */
    let branch = this;
    for (const id of path.split("/").slice(1).map(Number)) {
      const next = branch.children.find((child) => child.function === id);
      if (!next) break;
      branch = next;
    }
    return branch;
  }
}
