// What `hotline threads` finds. The summary and the thread timeline both show it.

import { make } from "./dom.js";
import { formatRange, spellControls } from "./format.js";

/**
 * The page cannot work findings out again for a selection, so it says what can.
 * @param {import("./app.js").App} app
 * @param {string} subject What does not follow the selection.
 */
export function makeCaveat({ state: { range, scope } }, subject) {
  const advice = range ? ` For the range, run hotline threads --time ${formatRange(range)}.` : "";
  const text = `${subject} are of all threads and all the time, not of the selection.${advice}`;
  return (range || scope) && make("p.caveat", {}, text);
}

/** @param {import("./schedule_data.js").ScheduleSummary} summary */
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
  /** @param {string[]} texts */
  const list = (texts) => texts.map((text) => make("li", {}, spellControls(text)));

  return make(
    "section.findings",
    {},
    make("header", {}, make("h2", {}, "Findings")),
    make("ul.found", {}, ...list(summary.findings)),
    !summary.findings.length && make("ul.comment", {}, ...list(describeAllClear(summary))),
    notes.length > 0 && make("ul.notes", {}, ...list(notes))
  );
}
