// The buttons that choose what every view counts.

import { byId, fill, makeButton } from "./dom.js";
import { capitalise } from "./format.js";

/** @param {import("./app.js").App} app */
export function setUpMeasures(app) {
  const { measures } = app.profile;
  const buttons = measures.map(({ name, title }) =>
    makeButton(
      "button.control",
      { "data-measure": name, title: `As with --measure ${name}` },
      () => app.update({ measure: name }),
      title === name ? name : capitalise(title)
    )
  );

  fill(byId("measures"), buttons);
  byId("measures").hidden = byId("measure-keys").hidden = measures.length < 2;
  app.listeners.push(() =>
    buttons.forEach((button, i) =>
      button.setAttribute("aria-pressed", String(measures[i] === app.profile.measure))
    )
  );
}
