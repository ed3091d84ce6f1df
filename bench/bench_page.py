"""The web page of a million samples and 200,000 stacks, in headless Chromium."""

import time
from typing import Iterator

import large_session
from measure import Bench, Figure, measure
from support.browser import Browser

SAMPLES = 1_000_000
STACKS = 200_000

# Each ends with the second frame, by when the first has been painted.
WHEN_OPEN = """
const done = arguments[0];
const poll = () => document.body.dataset.state === "ready"
  ? requestAnimationFrame(() => requestAnimationFrame(() => done(performance.now() / 1000)))
  : setTimeout(poll, 5);
poll();
"""
WHEN_PAINTED = "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"


def open_page(browser: Browser, path: str, tab: str) -> float:
    browser.open(path, f"#{tab}")
    return float(browser.driver.execute_async_script(WHEN_OPEN))


def renderer_cpu_s(path: str) -> float:
    """Unlike the wall time, this holds on a busy machine. It includes the process's own start."""
    with Browser() as browser:
        open_page(browser, path, "summary")
        browser.driver.execute_cdp_cmd("Performance.enable", {})
        metrics = browser.driver.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
        return float(next(entry["value"] for entry in metrics if entry["name"] == "ProcessTime"))


def drag(browser: Browser) -> float:
    actions = browser.actions().move_to_element_with_offset(browser.find("#plot"), -400, 0)
    actions.click_and_hold().move_by_offset(800, 0).perform()
    start = time.perf_counter()
    browser.actions().release().perform()
    browser.driver.execute_async_script(WHEN_PAINTED)
    return time.perf_counter() - start


def run(bench: Bench) -> Iterator[Figure]:
    repeats = range(bench.repeats)
    for name, scale in (("small", 10), ("large", 1)):
        session = bench.folder / f"{name}.db"
        large_session.write(session, SAMPLES // scale, STACKS // scale)
        command = (str(bench.hotline), "export", "-s", str(session), "-o", f"{name}.html")
        exports = [measure(*command) for _ in repeats]

    yield Figure("export: CPU time", [usage.cpu_s for usage in exports], "s")
    yield Figure("size of the page", [(bench.folder / "large.html").stat().st_size / 1e6], "MB")

    yield Figure("open: CPU time", [renderer_cpu_s("large.html") for _ in repeats], "s")

    with Browser() as browser:
        for tab in ("summary", "flame", "bottom-up"):
            times = [open_page(browser, "large.html", tab) for _ in repeats]
            yield Figure(f"open at #{tab}", times, "s", target=2)

        ratios, drags = [], []
        for _ in repeats:
            small = open_page(browser, "small.html", "flame")
            ratios.append(open_page(browser, "large.html", "flame") / small)
            drags.append(drag(browser))
        yield Figure("open, against a tenth of the data", ratios, "x", target=12)
        yield Figure("redraw the flame graph for a dragged range", drags, "s")
