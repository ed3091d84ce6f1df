// Builds elements. Text only ever becomes a text node, so no name can turn into markup.

/** @typedef {Node | string | null | false} Content */

/**
 * @param {string} spec A tag and its classes: "span.name.dim".
 * @param {Record<string, string | number | boolean | null>} attributes Null leaves one out.
 * @param {Content[]} contents
 */
export function make(spec, attributes = {}, ...contents) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);

  if (classes.length) element.className = classes.join(" ");
  for (const name in attributes)
    if (attributes[name] !== null) element.setAttribute(name, String(attributes[name]));
  for (const content of contents) if (content) element.append(content);
  return element;
}

/**
 * @param {Element} element
 * @param {Content[]} contents
 */
export function fill(element, contents) {
  const fragment = document.createDocumentFragment();
  for (const content of contents) if (content) fragment.append(content);
  element.replaceChildren(fragment);
}

/**
 * @param {string} spec
 * @param {Parameters<typeof make>[1]} attributes
 * @param {() => void} press
 * @param {Content[]} contents
 */
export function makeButton(spec, attributes, press, ...contents) {
  const button = make(spec, { type: "button", ...attributes }, ...contents);
  button.addEventListener("click", press);
  return button;
}

/** @param {string} id One of index.html's. */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {Event} event
 * @param {string} selector
 * @returns {HTMLElement | null}
 */
export function targetOf(event, selector) {
  return event.target instanceof Element ? event.target.closest(selector) : null;
}

/**
 * Keys that the browser's own shortcuts use are left to it.
 * @param {HTMLElement} element
 * @param {Record<string, (event: KeyboardEvent) => unknown>} actions By key. One that returns false
 *   lets the key go on to the elements around.
 */
export function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    const action = actions[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    if (action(event) === false) return;
    event.preventDefault();
    event.stopPropagation();
  });
}

/** @type {(value: number, low: number, high: number) => number} */
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
