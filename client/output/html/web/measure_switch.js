// The buttons that choose what every view counts.

import { byId, fill, makeButton } from "./dom.js";
import { capitalise } from "./format.js";
import { withPeak } from "./profile.js";

/** @param {import("./app.js").App} app */
export function setUpMeasures(app) {
  const { measures } = app.profile;
  const buttons = measures.map((measure) => {
    const { name, title, isMemory } = measure;
    return makeButton(
      "button.control",
      { "data-measure": name, title: `As with --measure ${name}` },
      () => app.update({ measure: name }),
      title === name && !isMemory ? name : capitalise(withPeak(measure, title))
    );
  });

  fill(byId("measures"), buttons);
  byId("measures").hidden = byId("measure-keys").hidden = measures.length < 2;
  app.listeners.push(() =>
    buttons.forEach((button, i) =>
      button.setAttribute("aria-pressed", String(measures[i] === app.profile.measure))
    )
  );
}
