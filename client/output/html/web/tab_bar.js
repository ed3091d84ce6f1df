// The tabs, and the one view that is open.

import { byId, fill, make, makeButton, onKeys } from "./dom.js";
import { hideTooltip } from "./tooltip.js";

export class TabBar {
  /**
   * @param {import("./app.js").App} app
   * @param {import("./app.js").Tab[]} tabs
   */
  constructor(app, tabs) {
    this.app = app;
    this.tabs = tabs;
    this.openIndex = -1;
    /** What the views were made for. */
    this.profile = app.profile;
    /** @type {{view: import("./app.js").View, panel: HTMLElement}[]} Made when first opened. */
    this.opened = [];
    this.buttons = tabs.map(({ id, title }, index) =>
      makeButton("button", { id: `tab-${id}`, role: "tab" }, () => this.open(index), title)
    );

    /** @param {number} index */
    const go = (index) => {
      this.open((index + tabs.length) % tabs.length);
      this.buttons[this.openIndex].focus();
    };
    fill(byId("tabs"), this.buttons);
    onKeys(byId("tabs"), {
      ArrowLeft: () => go(this.openIndex - 1),
      ArrowRight: () => go(this.openIndex + 1),
      Home: () => go(0),
      End: () => go(-1),
    });
  }

  /** @param {number} index */
  open(index) {
    if (this.tabs[index]) this.app.update({ tab: this.tabs[index].id });
  }

  /** Returns whether the open view had a zoom. */
  resetZoom() {
    return Boolean(this.opened[this.openIndex]?.view.resetZoom?.());
  }

  focusView() {
    const target = this.opened[this.openIndex]?.panel.querySelector("[tabindex='0']");
    if (target instanceof HTMLElement) target.focus({ preventScroll: true });
  }

  /** @param {number} index */
  switchTo(index) {
    const { id, create } = this.tabs[index];

    if (!this.opened[index]) {
      const view = create(this.app);
      const attributes = { role: "tabpanel", "aria-labelledby": `tab-${id}` };
      this.opened[index] = { view, panel: make("div.panel", attributes, view.element) };
      byId("views").append(this.opened[index].panel);
    }
    this.opened.forEach(({ panel }, i) => (panel.hidden = i !== index));
    this.buttons.forEach((button, i) => {
      button.setAttribute("aria-selected", String(i === index));
      button.tabIndex = i === index ? 0 : -1;
    });
    this.openIndex = index;
    hideTooltip();
  }

  draw() {
    const index = this.tabs.findIndex(({ id }) => id === this.app.state.tab);
    const hadFocus = byId("views").contains(document.activeElement);

    // Another measure has other columns. Views keep nothing that is not in the state.
    if (this.profile !== this.app.profile) {
      this.profile = this.app.profile;
      this.opened = [];
      fill(byId("views"), []);
    }
    if (index !== this.openIndex || !this.opened[index]) this.switchTo(index);
    const { view, panel } = this.opened[index];
    view.draw();
    if (hadFocus && !panel.contains(document.activeElement)) this.focusView();
  }
}
