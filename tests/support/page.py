"""Reads and drives the exported web page, as a person with a mouse and a keyboard would."""

WHEN_SETTLED = """
const [done] = arguments;
const poll = () => {
  const { state } = document.body.dataset;
  if (!state || state === "loading") return setTimeout(poll, 5);
  requestAnimationFrame(() => requestAnimationFrame(() => done(state)));
};
poll();
"""

READ_GRID = """
const [grid, done] = arguments;
const rows = [];
const read = (cell) => {
  const { key, value } = cell.dataset;
  return [key, value === undefined ? null : cell.matches(".number, .share") ? +value : value];
};
(async () => {
  for (let top = 0; top < grid.scrollHeight; top += grid.clientHeight) {
    grid.scrollTop = top;
    await new Promise(requestAnimationFrame);
    for (const row of grid.querySelectorAll(".body .row"))
      rows[row.dataset.index] = {
        ...Object.fromEntries([...row.querySelectorAll("[data-key]")].map(read)),
        inlined: [...row.querySelectorAll(".tag")].some((tag) => tag.textContent === "inlined"),
        level: +row.ariaLevel,
      };
  }
  done(rows);
})();
"""

READ_FLAMES = """
const { left, width } = document.querySelector(".level").getBoundingClientRect();
return [...document.querySelectorAll(".level")].map((level) =>
  [...level.querySelectorAll(".frame")].map((frame) => {
    const box = frame.getBoundingClientRect();
    const percents = [box.left - left, box.width].map((x) => Math.round(100 * x / width));
    return [frame.ariaLabel, ...percents];
  })
);
"""


class Page:
    def __init__(self, browser, path, tab=None):
        self.browser = browser
        browser.open(path, f"#{tab}" if tab else "")
        self.settle()

    def settle(self):
        """Waits until what the address says has been unpacked and painted."""
        self.state = self.browser.driver.execute_async_script(WHEN_SETTLED)

    @property
    def address(self):
        return self.browser.run("return location.hash")

    def back(self):
        self.browser.driver.back()
        self.settle()

    def reload(self):
        self.browser.driver.refresh()
        self.settle()

    def choose_measure(self, name):
        self.click(f"[data-measure={name}]")
        self.settle()

    def double_click(self, selector):
        self.browser.actions().double_click(self.browser.find(selector)).perform()

    def search(self, text):
        self.browser.find("#search").send_keys(text)

    def text(self, selector):
        return self.browser.find(selector).get_attribute("textContent")

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.browser.run(script, selector)

    def click(self, selector):
        self.browser.find(selector).click()

    @property
    def tab(self):
        return self.text("[role=tab][aria-selected=true]")

    def totals(self):
        self.click("#tab-summary")
        return dict(zip(self.texts("#totals dt"), self.texts("#totals dd")))

    def rows(self, grid):
        """Scrolls through a grid, and returns each row's exact values by column."""
        element = self.browser.find(f"#{grid}")
        return self.browser.driver.execute_async_script(READ_GRID, element)

    def table(self, tab):
        self.click(f"#tab-{tab}")
        return self.rows(tab)

    def flames(self):
        """By depth, each frame's name, left edge and width, in whole percent of the graph."""
        return [[tuple(frame) for frame in level] for level in self.browser.run(READ_FLAMES)]

    def drag(self, start, end):
        """From one part of the timeline's width to another."""
        plot = self.browser.find("#plot")
        start_x, end_x = (round((part - 0.5) * plot.size["width"]) for part in (start, end))
        actions = self.browser.actions().move_to_element_with_offset(plot, start_x, 0)
        actions.click_and_hold().move_by_offset(end_x - start_x, 0).release().perform()


def exported_pages(client, browser, session):
    """For a fixture: yields a function that exports the session and opens the page. No page may log
    an error or ask for anything."""

    def open_page(*filters, tab=None):
        assert not browser.problems()
        client.run("export", "-s", session, "-o", "page.html", *filters)
        page = Page(browser, "page.html", tab)
        assert page.state == "ready"
        return page

    browser.problems()
    browser.resize(1280, 800)
    yield open_page
    assert not browser.problems()
