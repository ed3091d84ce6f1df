// What stands above every view: which session it is, how far to trust it, and what is selected.

import { byId, fill, make, makeButton } from "./dom.js";
import {
  capitalise,
  formatCount,
  formatPercent,
  formatRange,
  formatSeconds,
  spellControls,
} from "./format.js";

/** @param {unknown} error Why the page's data cannot be read. */
export function showFailure(error) {
  byId("title").textContent = "This profile cannot be shown";
  byId("subtitle").textContent =
    "DecompressionStream" in window
      ? `The file is damaged or was cut short (${error}).`
      : "It needs a browser from 2023 or later.";
  document.body.dataset.state = "failed";
  throw error;
}

/** @param {import("./app.js").App} app */
export function drawHeading(app) {
  const { session, measure } = app.profile;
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
  const { length: noteCount } = session.notes;

  document.title = `${target} – hotline`;
  byId("title").textContent = byId("title").title = target;
  byId("subtitle").textContent = facts.join(" · ");
  byId("trust").textContent = measure.trust;
  const isDoubtful = measure.isDoubtful || Number(session.slowdown) >= 1.1;
  byId("trust").classList.toggle("doubtful", isDoubtful);
  byId("note-count").textContent = formatCount(noteCount, "note");
  byId("note-count").setAttribute("href", app.linkTo({ tab: "summary" }));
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
function scopeText({ processes, threads }, scope) {
  if ("program" in scope) return `every ${scope.program}`;

  const { name, pid } = processes[scope.process];
  const thread = threads.find(({ process, tid }) => process === scope.process && tid === scope.tid);
  return thread ? `thread ${thread.label} (${thread.tid})` : `${name} (${pid})`;
}

/**
 * What does not follow the selection, or not exactly.
 * @param {import("./app.js").App} app
 */
function listExceptions({ profile: { measure, counts }, slice: { range, isNarrowed } }) {
  const stepNs = Math.max(1, measure.bucketNs);
  const step = formatSeconds(stepNs / 1e9);
  const isOffStep = range && (range.fromNs % stepNs || range.untilNs % stepNs);
  const hasCounts = counts.functions.size > 0 || counts.lines.size > 0;

  return [
    !measure.isLevel && isOffStep && `Both ends of the range were rounded up to a step of ${step}.`,
    hasCounts && isNarrowed && "Calls and runs are of the whole recording.",
    counts.areLeftOut && "Counts are of the whole recording, so the filters leave them out.",
  ].flatMap((text) => text || []);
}

/**
 * Which moment of a level the views show.
 * @param {import("./slice.js").Slice} slice
 */
function describeMoment(slice) {
  const { profile, range, momentNs, whole } = slice;
  const amount = `Percentages are of the ${slice.amountText(whole)}`;

  if (!profile.measure.isPeak) return `${amount} at the end${range ? " of the range" : ""}.`;
  if (whole.isZero) return "Nothing was held then.";
  return `${amount} at the peak (${formatSeconds(Math.max(momentNs, range?.fromNs ?? 0) / 1e9)}).`;
}

/** @param {import("./app.js").App} app */
export function drawSelectionLine(app) {
  const { profile, slice } = app;
  const { range, scope } = app.state;
  const { whole, shown } = slice;
  const remarks = [];

  if (profile.measure.isLevel) {
    remarks.push(describeMoment(slice));
  } else if (whole.samples < profile.session.samples && !profile.measure.isToldInSamples) {
    remarks.push(`Percentages are of the ${slice.amountText(whole)} selected.`);
  } else if (whole.samples < profile.session.samples) {
    const share = formatPercent((100 * whole.samples) / profile.session.samples);
    remarks.push(
      `Percentages are of the ${formatCount(whole.samples, "sample")} selected, ${share} of all.`
    );
  }
  if (shown.samples < whole.samples) {
    const stacks = capitalise(profile.recording.shownStacks);
    remarks.push(`${stacks} make up ${formatPercent(slice.percent(shown))}.`);
  }
  remarks.push(...listExceptions(app));
  if (!remarks.length && !slice.isNarrowed && shown.samples)
    remarks.push("Drag to select a range.");

  fill(byId("selected"), [
    make("span.remark", {}, remarks.join(" ")),
    scope && makeChip(app, "scope", scopeText(profile, scope)),
    range && makeChip(app, "range", formatRange(range)),
  ]);
}
