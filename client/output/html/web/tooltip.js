// The one tooltip. A screen reader hears it through aria-describedby.

import { byId, clamp, fill, make } from "./dom.js";

/**
 * @param {number} x In the window.
 * @param {number} y
 * @param {string} title
 * @param {[string, string][]} facts
 */
export function showTooltip(x, y, title, facts) {
  const gap = 14;
  const tooltip = byId("tooltip");
  const pairs = facts.flatMap(([term, text]) => [make("dt", {}, term), make("dd", {}, text)]);

  fill(tooltip, [make("strong", {}, title), make("dl", {}, ...pairs)]);
  tooltip.hidden = false;

  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const left = clamp(x + gap, gap, window.innerWidth - width - gap);
  const top = y + height + 2 * gap > window.innerHeight ? y - height - 2 * gap : y + gap;
  tooltip.style.transform = `translate(${Math.round(left)}px, ${Math.round(Math.max(0, top))}px)`;
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}
