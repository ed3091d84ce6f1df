// Loads the profile and puts the page together.

import { App } from "./app.js";
import { byId, onKeys, targetOf } from "./dom.js";
import { flameTab } from "./flame.js";
import { drawHeading, drawSelectionLine } from "./heading.js";
import { loadProfile } from "./profile.js";
import { scheduleTab } from "./schedule.js";
import { sourceTab } from "./source.js";
import { summaryTab } from "./summary.js";
import { TabBar } from "./tab_bar.js";
import {
  functionTable,
  lineTable,
  moduleTable,
  processTable,
  tableTab,
  threadTable,
} from "./tables.js";
import { Timeline } from "./timeline.js";
import { treeTab } from "./trees.js";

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

/** The page follows the system's colours until the reader changes them. */
function setUpTheme() {
  const { classList } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");

  classList.toggle("dark", system.matches);
  system.addEventListener("change", () => classList.toggle("dark", system.matches));
  byId("theme").addEventListener("click", () => classList.toggle("dark"));
}

/**
 * @param {App} app
 * @param {TabBar} tabBar
 */
function setUpSearch(app, tabBar) {
  const input = /** @type {HTMLInputElement} */ (byId("search"));

  input.addEventListener("input", () => {
    // The summary has nothing to search.
    const tab = app.state.tab === summaryTab.id ? functionTable.id : app.state.tab;
    app.update({ search: input.value, tab });
  });
  onKeys(input, { Enter: () => tabBar.focusView(), ArrowDown: () => tabBar.focusView() });
  app.listeners.push(() => {
    if (input.value !== app.state.search) input.value = app.state.search;
  });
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

  /** @type {Parameters<typeof onKeys>[1]} */
  const keys = {
    "/": shortcut(() => byId("search").focus()),
    "?": shortcut(() => help.showModal()),
    t: shortcut(() => byId("plot").focus()),
    Escape: () => {
      const { search, range, scope } = app.state;
      if (help.open || !(search || range || scope)) return false;
      return app.update(search ? { search: "" } : range ? { range: null } : { scope: null });
    },
  };
  /** @param {number} index */
  const openTab = (index) =>
    shortcut(() => {
      tabBar.open(index);
      tabBar.focusView();
    });
  [..."1234567890"].forEach((digit, index) => (keys[digit] = openTab(index)));
  if (app.profile.schedule) keys.w = openTab(TABS.length);
  onKeys(document.documentElement, keys);
  byId("show-help").addEventListener("click", () => help.showModal());
}

async function start() {
  const app = new App(await loadProfile(String(byId("data").textContent)));
  const timeline = new Timeline(app);
  const { schedule } = app.profile;
  const tabBar = new TabBar(app, schedule ? [...TABS, scheduleTab(schedule)] : TABS);

  byId("data").remove();
  byId("schedule-keys").hidden = !schedule;
  drawHeading(app.profile);
  app.listeners.push(
    () => timeline.draw(),
    () => drawSelectionLine(app),
    () => tabBar.draw()
  );
  setUpSearch(app, tabBar);
  setUpShortcuts(app, tabBar);
  tabBar.followAddress();
  document.body.dataset.state = "ready";
}

setUpTheme();
start().catch((error) => {
  byId("title").textContent = "This profile cannot be shown";
  byId("subtitle").textContent =
    `The file is damaged, or the browser is older than 2023 (${error}).`;
  document.body.dataset.state = "failed";
  throw error;
});
