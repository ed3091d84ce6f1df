// What `hotline explain` finds, for the summary, and what `hotline threads` does, for the timeline.

import { make, makeButton } from "./dom.js";
import { formatRange, spellControls } from "./format.js";

/**
 * @typedef {{title: string, text: string, evidence: ?string, advice: string, command: string,
 *   function: ?string, module: ?string, file: ?string, line: ?number}} Finding
 * @typedef {{findings: Finding[], looked_at: ?string, not_seen: string[]}} Explanation As in the
 *   client's JSON.
 */

/**
 * The page cannot work findings out again for a selection, so it says what can.
 * @param {import("./app.js").App} app
 * @param {string} subject What does not follow the selection.
 */
export function makeCaveat({ state: { range, scope } }, subject, view = "threads") {
  const advice = range ? ` For the range, run hotline ${view} --time ${formatRange(range)}.` : "";
  const text = `${subject} are of all threads and all the time, not of the selection.${advice}`;
  return (range || scope) && make("p.caveat", {}, text);
}

/** @param {string[]} texts */
const list = (texts) => texts.map((text) => make("li", {}, spellControls(text)));

/** @param {{lookedAt: ?string, notSeen: string[]}} summary */
function describeAllClear({ lookedAt, notSeen }) {
  return [
    ...(lookedAt ? ["Nothing stands out.", `Looked at: ${lookedAt}`] : []),
    ...notSeen.map((text) => `Not seen: ${text}`),
  ];
}

/**
 * @param {import("./schedule_data.js").Schedule} schedule
 * @param {string[]} moreNotes
 */
export function makeFindings({ summary }, moreNotes = []) {
  const notes = [...summary.notes, ...moreNotes];

  return make(
    "section.findings",
    {},
    make("header", {}, make("h2", {}, "Findings")),
    make("ul.found", {}, ...list(summary.findings)),
    !summary.findings.length && make("ul.comment", {}, ...list(describeAllClear(summary))),
    notes.length > 0 && make("ul.notes", {}, ...list(notes))
  );
}

/**
 * @param {import("./app.js").App} app
 * @param {Finding} finding
 */
function makeSourceButton(app, finding) {
  const { functions, modules, files } = app.profile;
  const id = functions.findIndex(
    (row, i) => i > 0 && row.name === finding.function && modules[row.module].name === finding.module
  );
  const named = (/** @type {number} */ each) => each > 0 && files[each].path === finding.file;
  const file = id > 0 && named(functions[id].file) ? functions[id].file : 0;
  const spot = { function: id, file, line: finding.line ?? 0 };

  return file > 0 && makeButton("button.to-line", {}, () => app.showSource(spot), "Show the line");
}

/**
 * @param {import("./app.js").App} app
 * @param {Finding} finding
 */
function makeFinding(app, finding) {
  /** @type {[string, ?string][]} */
  const details = [
    ["Evidence", finding.evidence],
    ["Usually", finding.advice],
    ["See", finding.command],
  ];
  const pairs = details.flatMap(([term, text]) =>
    text ? [make("dt", {}, term), make("dd", {}, spellControls(text))] : []
  );
  return make(
    "li",
    {},
    make("strong", {}, `${finding.title}: `),
    make("span.text", {}, spellControls(finding.text)),
    makeSourceButton(app, finding),
    make("dl", {}, ...pairs)
  );
}

/**
 * @param {import("./app.js").App} app
 * @param {Explanation} explanation
 */
export function makeExplanation(app, { findings, looked_at: lookedAt, not_seen: notSeen }) {
  const notes = app.profile.schedule?.summary.notes ?? [];
  const [verdict, ...scope] = describeAllClear({ lookedAt, notSeen });
  const allClear = make(
    "details.comment",
    {},
    make("summary", {}, lookedAt ? verdict : "Too little was recorded to say anything."),
    make("ul", {}, ...list(lookedAt ? scope : [verdict, ...scope]))
  );

  return make(
    "section.findings",
    {},
    make("header", {}, make("h2", {}, "Findings")),
    make("ul.found", {}, ...findings.map((finding) => makeFinding(app, finding))),
    !findings.length && allClear,
    notes.length > 0 && make("ul.notes", {}, ...list(notes))
  );
}
