// Loads the profile and puts the page together.

import { Address } from "./address.js";
import { App } from "./app.js";
import { byId, onKeys, targetOf } from "./dom.js";
import { flameTab } from "./flame.js";
import { drawHeading, drawSelectionLine, showFailure } from "./heading.js";
import { setUpMeasures } from "./measure_switch.js";
import { loadContents, loadProfile } from "./profile.js";
import { scheduleTab } from "./schedule.js";
import { sourceTab } from "./source.js";
import { summaryTab } from "./summary.js";
import { TabBar } from "./tab_bar.js";
import {
  functionTable,
  lineTable,
  moduleTable,
  processTable,
  programTable,
  tableTab,
  threadTable,
} from "./tables.js";
import { setUpTheme } from "./theme.js";
import { Timeline } from "./timeline.js";
import { treeTab } from "./trees.js";

/** Those of every page. The digits open them. */
const TABS = [
  summaryTab,
  flameTab,
  treeTab("bottom-up", "Bottom-up", true),
  treeTab("top-down", "Top-down", false),
  tableTab(functionTable),
  tableTab(lineTable),
  sourceTab,
  tableTab(moduleTable),
  tableTab(processTable),
  tableTab(threadTable),
];

/** @param {import("./profile.js").Contents} contents */
function chooseTabs({ processes, schedule }) {
  const hasSeveralProcesses = processes.slice(1).length > 1;

  byId("program-keys").hidden = !hasSeveralProcesses;
  byId("schedule-keys").hidden = !schedule;
  return [
    ...TABS,
    ...(hasSeveralProcesses ? [tableTab(programTable)] : []),
    ...(schedule ? [scheduleTab(schedule)] : []),
  ];
}

/**
 * @param {App} app
 * @param {TabBar} tabBar
 */
function setUpSearch(app, tabBar) {
  const input = /** @type {HTMLInputElement} */ (byId("search"));
  let typing = {};

  input.addEventListener("focus", () => (typing = {}));
  input.addEventListener("input", () => {
    // The summary has nothing to search, and Source goes to the hottest match.
    const tab = app.state.tab === summaryTab.id ? functionTable.id : app.state.tab;
    app.update({ search: input.value, tab, spot: input.value ? null : app.state.spot }, typing);
  });
  onKeys(input, { Enter: () => tabBar.focusView(), ArrowDown: () => tabBar.focusView() });
  app.listeners.push(() => {
    if (input.value !== app.state.search) input.value = app.state.search;
  });
}

/** @param {App} app */
function setUpMine(app) {
  byId("mine").addEventListener("click", () => app.update({ isMine: !app.state.isMine }));
  app.listeners.push(() => byId("mine").setAttribute("aria-pressed", String(app.state.isMine)));
}

/**
 * Clears the zoom, or else the search, or else the selection, wherever the focus is.
 * @param {App} app
 * @param {TabBar} tabBar
 */
function clearOne(app, tabBar) {
  const { search, range } = app.state;

  // Otherwise the next key would be typed there.
  if (document.activeElement === byId("search")) tabBar.focusView();
  if (tabBar.resetZoom()) return;
  app.update(search ? { search: "" } : range ? { range: null } : { scope: null });
}

/**
 * @param {App} app
 * @param {TabBar} tabBar
 */
function setUpShortcuts(app, tabBar) {
  const help = /** @type {HTMLDialogElement} */ (byId("help"));
  /** @param {() => void} act */
  const shortcut = (act) => (/** @type {Event} */ event) =>
    !targetOf(event, "input") && !help.open && act();
  /** @param {string} id */
  const openTab = (id) =>
    shortcut(() => {
      tabBar.open(tabBar.tabs.findIndex((tab) => tab.id === id));
      tabBar.focusView();
    });
  const names = app.profile.measures.map(({ name }) => name);

  onKeys(document.documentElement, {
    ...Object.fromEntries(TABS.map(({ id }, index) => [(index + 1) % 10, openTab(id)])),
    p: openTab(programTable.id),
    w: openTab("schedule"),
    m: shortcut(() =>
      app.update({ measure: names[(names.indexOf(app.state.measure) + 1) % names.length] })
    ),
    o: shortcut(() => byId("mine").click()),
    t: shortcut(() => byId("plot").focus()),
    "/": shortcut(() => byId("search").focus()),
    "?": shortcut(() => help.showModal()),
    Escape: () => !help.open && clearOne(app, tabBar),
  });
  byId("show-help").addEventListener("click", () => help.showModal());
}

/**
 * The memory in use: resident pages, unless only the heap was recorded.
 * @param {import("./profile.js").Contents} contents
 */
function loadMemory(contents) {
  const peak = contents.measures.find(({ isMemory, isPeak }) => isMemory && isPeak);
  return peak ? loadProfile(contents, { measure: peak.name, isMine: false }) : null;
}

async function start() {
  const contents = await loadContents(String(byId("data").textContent));
  const tabs = chooseTabs(contents);
  const address = new Address(
    contents,
    tabs.map(({ id }) => id)
  );
  const first = await loadProfile(contents, { measure: contents.firstMeasure, isMine: false });
  const app = new App(first, address);
  const timeline = new Timeline(app, await loadMemory(contents));
  const tabBar = new TabBar(app, tabs);

  byId("data").remove();
  setUpMeasures(app);
  setUpMine(app);
  app.listeners.push(
    () => drawHeading(app),
    () => timeline.draw(),
    () => drawSelectionLine(app),
    () => tabBar.draw()
  );
  setUpSearch(app, tabBar);
  setUpShortcuts(app, tabBar);
  app.refresh();

  // A canvas does not follow the style sheet.
  new MutationObserver(() => tabBar.draw()).observe(document.documentElement, {
    attributeFilter: ["class"],
  });
}

byId("unfinished").remove();
setUpTheme();
start().catch(showFailure);
