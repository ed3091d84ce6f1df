// What stands above every view: which session it is, how far to trust it, and what is selected.

import { byId, fill, make, makeButton } from "./dom.js";
import {
  formatCount,
  formatMoment,
  formatPercent,
  formatSeconds,
  spellControls,
} from "./format.js";

/** @param {import("./profile.js").Profile} profile */
export function drawHeading({ session, recording, measure }) {
  const doubtfulPct = 90;
  const target = spellControls(session.target);
  const name = session.name === null ? "" : ` (${spellControls(session.name)})`;
  const facts = [
    session.id === null ? "merged sessions" : `session ${session.id}${name}`,
    formatSeconds(session.duration_s),
    measure.isToldInSamples
      ? `${formatCount(session.samples, "sample")} of ${measure.eventName}`
      : measure.eventName,
    ...(session.state === "complete" ? [] : [session.state]),
  ];
  const isCut = session.complete_pct !== null && session.complete_pct < doubtfulPct;
  const { length: noteCount } = session.notes;

  document.title = `${target} – hotline`;
  byId("title").textContent = byId("title").title = target;
  byId("subtitle").textContent = facts.join(" · ");
  byId("trust").textContent = recording.trust;
  const isDoubtful = session.lost > 0 || isCut || session.samples === 0;
  byId("trust").classList.toggle("doubtful", isDoubtful || Number(session.slowdown) >= 1.1);
  byId("note-count").textContent = formatCount(noteCount, "note");
  byId("note-count").hidden = noteCount === 0;
}

/**
 * @param {import("./app.js").App} app
 * @param {"range" | "scope"} key
 * @param {string} text
 */
function makeChip(app, key, text) {
  const clear = () => {
    app.update({ [key]: null });
    byId("plot").focus();
  };
  const attributes = { id: `clear-${key}`, title: "Clear this selection" };
  return makeButton("button.chip", attributes, clear, make("span.label", {}, text));
}

/**
 * @param {import("./profile.js").Profile} profile
 * @param {import("./slice.js").Scope} scope
 */
function scopeText({ processes }, { process, tid }) {
  const { name, pid } = processes[process];
  return tid === null ? `${name} (${pid})` : `thread ${tid} of ${name}`;
}

/** @param {import("./app.js").App} app */
export function drawSelectionLine(app) {
  const { profile, slice } = app;
  const { range, scope } = app.state;
  const { whole, shown } = slice;
  const remarks = [];

  if (whole.samples < profile.session.samples && !profile.measure.isToldInSamples) {
    remarks.push(`Percentages are of the ${slice.amountText(whole)} selected.`);
  } else if (whole.samples < profile.session.samples) {
    const share = formatPercent((100 * whole.samples) / profile.session.samples);
    remarks.push(
      `Percentages are of the ${formatCount(whole.samples, "sample")} selected, ${share} of all.`
    );
  }
  if (shown.samples < whole.samples)
    remarks.push(`The stacks that match make up ${formatPercent(slice.percent(shown))}.`);
  if (!remarks.length && !slice.isNarrowed && shown.samples)
    remarks.push("Drag to select a range.");

  fill(byId("selected"), [
    make("span.remark", {}, remarks.join(" ")),
    scope && makeChip(app, "scope", scopeText(profile, scope)),
    range &&
      makeChip(app, "range", `${formatMoment(range.fromNs)}..${formatMoment(range.untilNs)}`),
  ]);
}
