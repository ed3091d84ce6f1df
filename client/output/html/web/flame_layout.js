// Where the frames of a flame graph go.

/**
 * @typedef {import("./branch.js").Branch} Branch
 *
 * @typedef {object} Frame
 * @property {Branch} branch
 * @property {number} left As a part of the graph's width.
 * @property {number} width
 * @property {Branch[]} slivers Its children that are too narrow to draw.
 *
 * @typedef {object} Level
 * @property {Frame[]} frames From left to right.
 * @property {{left: number, width: number, slivers: Branch[]}[]} crowds Each stands for the slivers
 *   of a frame above, if together they are wide enough to see.
 */

/**
 * @param {Branch} zoomed It and its ancestors take the whole width.
 * @param {number} narrowest As a part of the width.
 * @returns {Level[]} By depth.
 */
export function layOutFlames(zoomed, narrowest) {
  /** @type {Level[]} */
  const levels = [];
  for (let branch = /** @type {Branch | null} */ (zoomed); branch; branch = branch.parent)
    levels[branch.depth] = { frames: [{ branch, left: 0, width: 1, slivers: [] }], crowds: [] };

  for (;;) {
    /** @type {Level} */
    const level = { frames: [], crowds: [] };

    for (const parent of levels[levels.length - 1].frames) {
      let { left } = parent;
      let crowded = 0;

      for (const branch of parent.branch.children) {
        const width = branch.total.weight / zoomed.total.weight;
        if (width >= narrowest) {
          level.frames.push({ branch, left, width, slivers: [] });
          left += width;
        } else {
          parent.slivers.push(branch);
          crowded += width;
        }
      }
      if (crowded >= narrowest / 2)
        level.crowds.push({ left, width: crowded, slivers: parent.slivers });
    }
    if (!level.frames.length && !level.crowds.length) return levels;
    levels.push(level);
  }
}
