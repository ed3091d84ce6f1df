// Zoom and search for the picture that flamegraph.c draws.
(() => {
  "use strict";

  /**
   * @typedef {object} Box
   * @property {Element} group
   * @property {Element} rect
   * @property {Element} label
   * @property {string} name
   * @property {string} shortName
   * @property {string} lastPart Of that.
   * @property {string[]} details
   * @property {number} parent An index, which is lower than the box's own but in the root.
   * @property {number} left This and `width` are percentages of the root.
   * @property {number} width
   * @property {number[]} shares Of the whole profile; two in a differential graph.
   */

  const SVG = "http://www.w3.org/2000/svg";
  const HTML = "http://www.w3.org/1999/xhtml";
  const THINNEST_PIXELS = 0.5;
  const SHORTEST_LABEL = 2;
  const LONGEST_STATUS_NAME = 90;
  const HINT = "Callers are above what they call. Click to zoom, / to search, Esc to go back.";

  const area = /** @type {Element} */ (document.getElementById("boxes"));
  const bar = /** @type {Element} */ (document.getElementById("bar"));
  const status = /** @type {Element} */ (document.getElementById("status"));
  const barTop = numberIn(bar, "y");
  const boxes = Array.from(area.children, readBox);
  const indexOfGroup = new Map(boxes.map((box, index) => [box.group, index]));

  const frame = append(bar, SVG, "foreignObject", { width: "100%", height: "40" });
  const controls = append(frame, HTML, "div", { id: "controls" });
  const matched = append(controls, HTML, "output", { id: "matched" });
  const reset = append(controls, HTML, "button", { id: "reset", hidden: "" });
  const field = /** @type {HTMLInputElement} */ (
    append(controls, HTML, "input", {
      id: "search",
      type: "search",
      placeholder: "Search by regular expression",
      "aria-label": "Search functions",
    })
  );
  const ruler = /** @type {CanvasRenderingContext2D} */ (
    /** @type {HTMLCanvasElement} */ (document.createElementNS(HTML, "canvas")).getContext("2d")
  );
  let zoomed = 0;

  /**
   * @param {Element} element
   * @param {string} attribute
   */
  function numberIn(element, attribute) {
    return parseFloat(element.getAttribute(attribute) || "0");
  }

  /**
   * @param {Element} parent
   * @param {string} namespace
   * @param {string} tag
   * @param {Record<string, string>} attributes
   */
  function append(parent, namespace, tag, attributes) {
    const element = document.createElementNS(namespace, tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    return parent.appendChild(element);
  }

  /**
   * @param {Element} group
   * @returns {Box}
   */
  function readBox(group) {
    const [title, rect, label] = Array.from(group.children);
    const [name, ...details] = (title.textContent || "").split("\n");
    const shortName = group.getAttribute("data-label") ?? name;
    return {
      group,
      rect,
      label,
      name,
      shortName,
      lastPart: group.getAttribute("data-last") ?? shortName,
      details,
      parent: numberIn(group, "data-parent"),
      left: numberIn(rect, "x"),
      width: numberIn(rect, "width"),
      shares: (group.getAttribute("data-shares") || "").split(" ").map(Number),
    };
  }

  /**
   * @param {Box} box
   * @param {number} pixels
   */
  function fit({ shortName, lastPart }, pixels) {
    if (pixels <= 0) return "";
    if (ruler.measureText(shortName).width <= pixels) return shortName;

    const name = lastPart === shortName ? shortName : `…${lastPart}`;
    if (ruler.measureText(name).width <= pixels) return name;

    const characters = Array.from(name);
    const cut = (/** @type {number} */ count) => characters.slice(0, count).join("") + "…";
    let [low, high] = [0, characters.length];
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (ruler.measureText(cut(middle)).width <= pixels) low = middle;
      else high = middle;
    }
    return low < SHORTEST_LABEL ? "" : cut(low);
  }

  function draw() {
    const pixels = Math.max(0, document.documentElement.clientWidth - 2 * numberIn(area, "x"));
    const inset = numberIn(boxes[0].label, "dx");
    const top = boxes[zoomed];
    const within = new Set([zoomed]);
    const above = new Set();
    for (let index = zoomed; index > 0; index = boxes[index].parent) above.add(boxes[index].parent);

    area.setAttribute("width", String(pixels));
    reset.toggleAttribute("hidden", zoomed === 0);
    boxes.forEach((box, index) => {
      if (within.has(box.parent)) within.add(index);
      const isAbove = above.has(index);
      const width = isAbove ? 1 : within.has(index) ? box.width / top.width : 0;
      if (width * pixels < THINNEST_PIXELS) {
        box.group.setAttribute("display", "none");
        return;
      }

      const x = `${isAbove ? 0 : (100 * (box.left - top.left)) / top.width}%`;
      box.group.removeAttribute("display");
      box.group.classList.toggle("above", isAbove);
      box.rect.setAttribute("x", x);
      box.rect.setAttribute("width", `${100 * width}%`);
      box.label.setAttribute("x", x);
      box.label.textContent = fit(box, width * pixels - 2 * inset);
    });
  }

  /** @param {number} index */
  function zoom(index) {
    zoomed = index;
    draw();
  }

  /**
   * Text that is not an expression, such as `operator[`, stands for itself. Case matters only if
   * there is a capital.
   * @param {string} text
   */
  function patternOf(text) {
    const flags = text === text.toLowerCase() ? "i" : "";
    try {
      return new RegExp(text, flags);
    } catch (error) {
      return new RegExp(text.replace(/\W/g, "\\$&"), flags);
    }
  }

  // A stack counts once, however many of its functions match.
  function search() {
    const text = field.value;
    const pattern = patternOf(text);
    const covered = new Set();
    const sums = boxes[0].shares.map(() => 0);

    boxes.forEach((box, index) => {
      const isMatch = text !== "" && index > 0 && (box.name.includes(text) || pattern.test(box.name));
      box.group.classList.toggle("match", isMatch);
      if (isMatch && !covered.has(box.parent)) box.shares.forEach((share, i) => (sums[i] += share));
      if (isMatch || covered.has(box.parent)) covered.add(index);
    });

    const isPartial = area.hasAttribute("data-partial");
    const [first, second] = sums.map((sum) => `${sum.toFixed(1)}%`);
    const shares = second ? `${first} before, ${second} after` : first;
    const found = `Matched ${isPartial ? "at least " : ""}${shares}`;
    const none = isPartial ? "No match among the boxes" : "No match";
    matched.textContent = text === "" ? "" : covered.size ? found : none;
    area.classList.toggle("searching", text !== "");
  }

  /** @param {Event} event */
  function indexAt(event) {
    const group = /** @type {Element} */ (event.target).closest("g");
    return group ? indexOfGroup.get(group) : undefined;
  }

  /** @param {number | undefined} index */
  function describe(index) {
    status.textContent = index === undefined ? HINT : "";
    if (index === undefined) return;

    const { shortName: name, details } = boxes[index];
    const isLong = name.length > LONGEST_STATUS_NAME;
    append(status, SVG, "tspan", {}).textContent = isLong
      ? `${name.slice(0, LONGEST_STATUS_NAME)}…`
      : name;
    status.append(["", ...details].join("  ·  "));
  }

  area.addEventListener("click", (event) => zoom(indexAt(event) ?? zoomed));
  area.addEventListener("mouseover", (event) => describe(indexAt(event)));
  area.addEventListener("mouseleave", () => describe(undefined));
  reset.addEventListener("click", () => zoom(0));
  field.addEventListener("input", search);
  window.addEventListener("resize", draw);
  window.addEventListener("scroll", () =>
    bar.setAttribute("y", String(Math.max(barTop, window.scrollY)))
  );
  window.addEventListener("keydown", (event) => {
    const wantsSearch = event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey));
    if (wantsSearch && document.activeElement !== field) {
      event.preventDefault();
      field.focus();
      field.select();
    } else if (event.key === "Escape" && field.value) {
      field.value = "";
      search();
    } else if (event.key === "Escape") {
      zoom(0);
    }
  });

  const { fontSize, fontFamily } = getComputedStyle(status);
  ruler.font = `${fontSize} ${fontFamily}`;
  reset.textContent = "Reset zoom";
  document.documentElement.setAttribute("width", "100%");
  describe(undefined);
  draw();
})();
