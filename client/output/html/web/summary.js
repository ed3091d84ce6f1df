// The first tab: the totals, the notes, the findings, and the hottest of each table.

import { lineName, makeFunctionLabel, sourceColumn } from "./columns.js";
import { fill, make, makeButton } from "./dom.js";
import { makeCaveat, makeExplanation } from "./findings.js";
import {
  capitalise,
  formatFixed,
  formatInteger,
  formatPercent,
  formatScaled,
  formatSeconds,
  spellControls,
} from "./format.js";
import { coveredNs } from "./history.js";
import { findShareElsewhere, foldIntoOwnCode } from "./own.js";
import { shortNameOf, withPeak } from "./profile.js";
import { Slice } from "./slice.js";
import {
  functionTable,
  lineTable,
  moduleTable,
  processTable,
  programTable,
  threadTable,
} from "./tables.js";

/**
 * @typedef {import("./app.js").App} App
 * @typedef {import("./dom.js").Content} Content
 */

/** @param {unknown[]} keys */
const countDistinct = (keys) => formatInteger(new Set(keys).size);

/** @param {App} app */
function makeTotals({ profile, slice, state }) {
  const { measure, ratio } = profile;
  const { shown } = slice;
  const wall = coveredNs(profile, state.range || { fromNs: 0, untilNs: Infinity }) / 1e9;
  const quotient = shown.ratio(ratio);
  const isTerm = measure.unit !== "seconds" && ratio.terms.some((t) => t.event === measure.event);

  // A process or a thread has a row for each name that it had.
  /** @param {{process: number}} row */
  const identityOf = (row) => profile.processes[row.process].identity;
  /** @param {{process: number, thread: number}} row */
  const threadKeyOf = (row) => `${identityOf(row)} ${profile.threads[row.thread].tid}`;

  /** @type {[string, string | false][]} */
  const terms = ratio.terms.map(({ name, event }, i) => [
    capitalise(name),
    event > 0 && formatScaled(shown.terms[i]),
  ]);
  /** @type {[string, string | false][]} */
  const totals = [
    [capitalise(withPeak(measure, measure.totalTitle)), !isTerm && slice.amountText(shown)],
    [state.range ? "Selected time" : "Wall time", formatSeconds(wall)],
    [
      measure.rate?.title ?? "",
      measure.rate !== null && wall > 0 && formatFixed(slice.amount(shown) / wall, 2),
    ],
    ["Samples", measure.isToldInSamples && formatInteger(shown.samples)],
    ...terms,
    [ratio.title, quotient !== null && formatFixed(quotient, 2)],
    ["Processes", countDistinct(processTable.rows(slice).map(identityOf))],
    ["Threads sampled", countDistinct(threadTable.rows(slice).map(threadKeyOf))],
  ];
  const tiles = totals.map(
    ([term, text]) => text && make("div", {}, make("dt", {}, term), make("dd", {}, text))
  );
  return make("dl.totals", { id: "totals" }, ...tiles);
}

/**
 * Rows with bars that are to the scale of the first.
 * @template {{self: import("./cost.js").Cost}} Row
 * @param {App} app
 * @param {Row[]} rows
 * @param {(row: Row) => void} open
 * @param {(row: Row) => {colour: string, contents: Content[]}} describe
 */
function makeBars(app, rows, open, describe) {
  const items = rows.map((row) => {
    const { colour, contents } = describe(row);
    const button = makeButton(
      `button.${colour}`,
      { style: `--share:${(100 * row.self.weight) / rows[0].self.weight}%` },
      () => open(row),
      make("span.figure", {}, formatPercent(app.slice.percent(row.self))),
      make("span.entry", {}, ...contents)
    );
    return make("li", {}, button);
  });
  return make("ol", {}, ...items);
}

/**
 * @template {{self: import("./cost.js").Cost}} Row
 * @param {Row[]} rows
 * @param {number} count
 */
const hottestOf = (rows, count) => rows.slice(0, count).filter((row) => row.self.weight > 0);

/**
 * The first rows of a table.
 * @template {{self: import("./cost.js").Cost}} Row
 * @param {App} app
 * @param {import("./tables.js").Table<Row>} table
 * @param {number} count
 * @param {(row: Row) => {colour: string, contents: Content[]}} describe
 */
function makeRanking(app, table, count, describe) {
  const rows = hottestOf(table.rows(app.slice), count);
  const bars = makeBars(app, rows, (row) => table.open(app, row), describe);
  const href = app.linkTo({ tab: table.id, search: "" });
  const link = make("a", { href }, `All ${table.title.toLowerCase()}`);
  const heading = make("header", {}, make("h2", {}, `Hottest ${table.title.toLowerCase()}`), link);
  return rows.length > 0 && make("section.ranking", {}, heading, bars);
}

/**
 * @param {App} app
 * @param {import("./tally.js").CodeRow} row
 */
function describeLine(app, row) {
  const text = sourceColumn(app, false).value(row) || shortNameOf(app.profile.functions[row.function]);

  return {
    colour: app.colourOf(row.function),
    contents: [
      make("code.label", {}, String(text)),
      make("span.aside", {}, lineName(app, row) ?? ""),
    ],
  };
}

/**
 * Where most of the cost is in other code, the user's lines that lead to it.
 * @param {App} app
 */
function makeOwnLines(app) {
  const elsewhere = findShareElsewhere(app.slice);
  if (elsewhere === null) return null;

  const slice = new Slice(foldIntoOwnCode(app.profile), app.slice.range, app.slice.scope);
  const { functions, modules } = app.profile;
  const rows = lineTable
    .rows(slice)
    .filter((row) => modules[functions[row.function].module].name !== "[hotline]");
  /** @param {import("./tally.js").CodeRow} row */
  const open = ({ function: id, file, line }) =>
    app.update({ isMine: true, tab: "source", spot: { function: id, file, line } });
  const title = `${formatPercent(elsewhere)} is outside your own code. Your lines, with what they call`;
  const href = app.linkTo({ isMine: true, tab: lineTable.id, search: "" });

  return make(
    "section.ranking",
    { id: "own-lines" },
    make("header", {}, make("h2", {}, title), make("a", { href }, "All your lines")),
    makeBars(app, hottestOf(rows, 5), open, (row) => describeLine(app, row))
  );
}

/** @param {App} app */
function makeRankings(app) {
  const { functions, modules, threads } = app.profile;
  const moduleName = (/** @type {number} */ id) => modules[functions[id].module].name;
  const label = (/** @type {string} */ text) => make("span.label", {}, text);
  const aside = (/** @type {string} */ text) => make("span.aside", {}, text);
  const linesWithNames = {
    ...lineTable,
    rows: () => lineTable.rows(app.slice).filter((row) => row.file),
  };

  return [
    makeOwnLines(app),
    makeRanking(app, functionTable, 8, (row) => ({
      colour: app.colourOf(row.function),
      contents: [
        makeFunctionLabel(functions[row.function]),
        row.isInlined && make("span.tag", {}, "inlined"),
        aside(moduleName(row.function)),
      ],
    })),
    makeRanking(app, linesWithNames, 8, (row) => describeLine(app, row)),
    makeRanking(app, moduleTable, 5, (row) => ({
      colour: app.colourOf(row.function),
      contents: [label(moduleName(row.function))],
    })),
    processTable.rows(app.slice).length > 1 &&
      makeRanking(app, programTable, 5, ({ program, processes: { size } }) => ({
        colour: app.colourOf(0),
        contents: [label(program), size > 1 && aside(`${formatInteger(size)} processes`)],
      })),
    makeRanking(app, threadTable, 5, (row) => ({
      colour: app.colourOf(0),
      contents: [label(threads[row.thread].label), aside(`TID ${threads[row.thread].tid}`)],
    })),
  ];
}

/** @param {import("./profile.js").Profile} profile */
function makeFacts({ session, recording, measures }) {
  const events = session.events.filter((name) => !measures.some((m) => m.isMemory && m.name === name));
  /** @type {[string, string | null][]} */
  const facts = [
    ["Started", recording.started],
    ["Events", `${events.join(", ")} at ${formatInteger(recording.frequency)} Hz`],
    ["Peak RSS", session.peak_rss_bytes ? formatScaled(session.peak_rss_bytes, "B") : null],
    ["Unwinding", recording.unwind],
    ["Host", recording.host],
    ["Kernel", `${recording.kernel} (${recording.architecture})`],
    ["Processor", recording.processor],
    ["Recorded by", `hotline ${recording.version}`],
  ];
  const pairs = facts.flatMap(([term, text]) =>
    text ? [make("dt", {}, term), make("dd", {}, text)] : []
  );
  return make(
    "section",
    {},
    make("header", {}, make("h2", {}, "Recording")),
    make("dl.facts", {}, ...pairs)
  );
}

/** @type {import("./app.js").Tab} */
export const summaryTab = {
  id: "summary",
  title: "Summary",
  create(app) {
    const element = make("div.summary", { tabindex: 0 });
    const { session, explanation } = app.profile;
    const { notes } = session;
    const draw = () =>
      fill(element, [
        makeTotals(app),
        notes.length > 0 &&
          make("ul.notes", { id: "notes" }, ...notes.map((n) => make("li", {}, spellControls(n)))),
        explanation && makeExplanation(app, explanation),
        explanation && makeCaveat(app, "The findings", "explain"),
        app.slice.shown.isZero && make("p.nothing", {}, app.emptyReason),
        make("div.sections", {}, ...makeRankings(app), makeFacts(app.profile)),
      ]);
    return { element, draw };
  },
};
