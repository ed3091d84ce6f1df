// The lines of a function with what each cost, as in query/views/annotate/annotation.c.

import { Cost } from "./cost.js";
import { sampledOrCountedLines } from "./counts.js";
import { tallyLines } from "./tally.js";

/**
 * @typedef {object} ListedLine
 * @property {"line" | "file" | "gap"} kind
 * @property {number} function
 * @property {number} file 0, with line 0, for cost that has no line.
 * @property {number} line
 * @property {Cost} self
 * @property {Cost} total
 */

const LINES_AROUND = 3;
const LONGEST_FILLED_GAP = 40;

/**
 * Each file's heading, its lines that have a cost or a count, and the text around them. A selection
 * changes the costs, and not which lines there are.
 * @param {import("./app.js").App} app
 * @param {number} functionId
 */
export function listFunction({ profile, everything, slice }, functionId) {
  const { functions, files } = profile;
  const start = functions[functionId];
  const nothing = new Cost();
  /** @param {{file: number, line: number}} place */
  const keyOf = ({ file, line }) => `${line} ${files[file].path}`;
  const selected = new Map(
    tallyLines(slice)
      .filter((row) => row.function === functionId)
      .map((row) => [keyOf(row), row])
  );
  const costed = sampledOrCountedLines(everything, functionId).sort(
    (a, b) => a.file - b.file || a.line - b.line
  );

  /** @type {ListedLine[]} */
  const listed = [];
  /** @type {(kind: ListedLine["kind"], file: number, line: number) => unknown} */
  const add = (kind, file, line) =>
    listed.push({ kind, function: functionId, file, line, self: nothing, total: nothing });
  /** @type {(file: number, first: number, end: number) => void} */
  const addText = (file, first, end) => {
    for (let line = first; line < end; line++)
      if (files[file].lines.has(line)) add("line", file, line);
  };

  costed.forEach(({ file, line }, i) => {
    const { self = nothing, total = nothing } = selected.get(keyOf({ file, line })) ?? {};
    let first = line - LINES_AROUND;
    if (i > 0 && costed[i - 1].file === file) {
      first = costed[i - 1].line + 1;
    } else {
      add("file", file, 0);
      if (start.file === file && start.line && start.line <= line) first = start.line;
    }

    if (line - first >= LONGEST_FILLED_GAP) {
      addText(file, first, first + LINES_AROUND);
      add("gap", file, 0);
      first = line - LINES_AROUND;
    }
    addText(file, first, line);
    listed.push({ kind: "line", function: functionId, file, line, self, total });
    if (i + 1 === costed.length || costed[i + 1].file !== file)
      addText(file, line + 1, line + 1 + LINES_AROUND);
  });
  return listed;
}
