"""The web page keeps its place, says what a selection leaves alone, and fits any window."""

from urllib.parse import parse_qs

import pytest
from pytest import approx
from selenium.webdriver.common.keys import Keys

from support.made_up import Frame, MadeUpSession
from support.page import exported_pages
from support.programs import wait_for
from support.schedules import MadeUpSchedule, write_hand_over

pytestmark = [pytest.mark.page, pytest.mark.once]

SESSION = "./session.db"
ARROWS = ["ArrowRight", "ArrowLeft"]

# All that a reader can see of the open view, and of what is selected above it.
READ_VIEW = """
const all = (selector) => [...document.querySelectorAll(selector)];
const open = ".panel:not([hidden])";
return {
  chosen: all(`[role=tab][aria-selected=true], :is(#measures, ${open}) [aria-pressed=true]`)
    .map((element) => element.textContent),
  above: all("#selected, #peak, #search, #selection:not([hidden])")
    .map((element) => element.textContent + (element.value ?? "") + element.style.cssText),
  text: document.querySelector(open).innerText,
  frames: all(`${open} .frame`).map((frame) => frame.className + frame.style.cssText),
};
"""

# Describes each figure or control that no scrolling brings into the window, whole and uncovered.
FIND_UNREACHABLE = """
const figures = ".cell.number, .cell.share, .figure, #totals dd, .status span";
const inView = `.panel:not([hidden]) :is(${figures}, .control)`;
const around = "[role=tab], #search, .pill, .icon, #peak, #legend li, #measures button, .chip";
const isShort = (element) => !element.closest(".frame, .body .row:nth-child(n + 3)");
return [...document.querySelectorAll(`${inView}, ${around}`)]
  .filter((element) => isShort(element) && !element.closest("[hidden]") && element.textContent)
  .filter((element) => {
    element.scrollIntoView({ block: "center", inline: "end" });
    const { left, right, top, bottom } = element.getBoundingClientRect();
    const isAt = (x) => element.contains(document.elementFromPoint(x, (top + bottom) / 2));
    const text = document.createRange();
    text.selectNodeContents(element);
    const isCut = text.getBoundingClientRect().width > right - left + 1;
    return isCut || !isAt(left + 3) || !isAt(right - 3);
  })
  .map((element) => element.outerHTML.slice(0, 160));
"""


@pytest.fixture
def export(client, browser):
    yield from exported_pages(client, browser, SESSION)


def add_build(session, **event):
    """parse runs in the second second and solve in the seventh. Three processes are called cc1."""
    main = Frame("main", line=2)
    parse, solve, copy = Frame("parse", line=10), Frame("solve", line=20), Frame("copy", "libc.so")

    session.add([main, parse], 200, time=1.5, **event)
    session.add([main, parse, copy], 100, time=1.5, **event)
    session.add([main, Frame("plan", line=5), solve], 250, time=6.5, **event)
    for pid in 201, 202, 4711:
        session.add([main, solve, copy], 150, time=6.5, process="cc1", pid=pid, **event)


def write_build(**row):
    with MadeUpSession(SESSION, **row) as session:
        session.source([f"line {number};" for number in range(1, 31)])
        add_build(session)


def add_counts(session):
    """parse was called 1,234,567 times, and its line ran as often."""
    source = session.insert("count_sources", kind="probes")
    counted = dict(source_id=source, frame_id=session.frame((Frame("parse", line=10),)))
    session.insert("function_counts", **counted, calls=1_234_567, is_partial=0, omits_inlined=0)
    session.insert("line_counts", **counted, executions=1_234_567)


def assert_back_and_reload_work(page, steps):
    """Each step changes what is seen, is still there after a reload, and is undone by one Back."""
    seen = []
    for step in [lambda: None, *steps]:
        step()
        page.settle()
        view = page.browser.run(READ_VIEW)
        assert view not in seen[-1:], page.address
        seen.append(view)

    for view in reversed(seen):
        assert page.browser.run(READ_VIEW) == view, f"Back to {page.address}"
        if view is not seen[0]:
            page.back()
    for view in seen[1:]:
        page.browser.driver.forward()
        page.reload()
        assert page.browser.run(READ_VIEW) == view, f"reload of {page.address}"


def test_every_navigation_is_undone_by_back_and_survives_a_reload(export, browser):
    with MadeUpSession(SESSION, ("cpu-clock", "page-faults")) as session:
        session.source([f"line {number};" for number in range(1, 31)])
        add_build(session)
        session.add(["main", "allocate"], 7, event="page-faults", time=6.5)
    page = export()

    steps = [
        lambda: page.drag(0.1, 0.8),
        lambda: page.click("a[href^='#modules']"),
        lambda: page.double_click("#modules [data-value='libc.so']"),
        lambda: browser.press(Keys.ESCAPE),
        lambda: page.click("#functions [role=columnheader][data-key=function] button"),
        lambda: page.double_click("#functions [data-value=solve]"),
        lambda: page.click("#source-functions [data-value=parse]"),
        lambda: page.click("#tab-bottom-up"),
        lambda: page.click("#bottom-up .twisty"),
        lambda: page.click("#tab-programs"),
        lambda: page.double_click("#programs [data-value=cc1]"),
        lambda: page.click(".frame[aria-label=solve]"),
        lambda: page.click("#invert"),
        lambda: page.search("c[o]py&#,|%"),
        lambda: page.click("#tab-processes"),
        lambda: browser.press(Keys.ESCAPE),
        lambda: page.double_click("#processes [data-value='4711']"),
        lambda: page.click("#clear-scope"),
        lambda: page.choose_measure("page-faults"),
    ]
    assert_back_and_reload_work(page, steps)


def test_so_is_every_navigation_of_the_thread_timeline(export, browser):
    write_hand_over(SESSION)
    page = export(tab="threads")

    steps = [
        lambda: page.double_click("#threads [data-value=worker]"),
        lambda: browser.press("m"),
        lambda: browser.press("w"),
        lambda: browser.press(Keys.RIGHT, Keys.DOWN, Keys.RIGHT),
        lambda: browser.press("f"),
        lambda: browser.press(Keys.ENTER),
        lambda: page.click("#lanes-arrows"),
    ]
    assert_back_and_reload_work(page, steps)


def test_a_link_keeps_its_meaning_when_the_file_is_exported_again(export):
    write_build()
    page = export(tab="flame?process=4711")
    page.click(".frame[aria-label=solve]")
    link = page.address[1:]

    page = export("--process", "4711", "--hide", "copy", tab=link)
    assert page.text("#clear-scope") == "cc1 (4711)"
    assert page.text("#flame-status").startswith("solve: 100%")


def test_an_address_that_makes_no_sense_opens_the_defaults(export):
    write_hand_over(SESSION)
    names = "measure time program process thread function file line zoom sort open view slice"
    page = export()

    for value in "x", "-1", "1e999..2", "9s..1s", "__proto__", "%", "length,1", "7,-7":
        query = "&".join(f"{name}={value}" for name in names.split())
        for tab in "flame", "source", "schedule", "functions", "absent":
            page.browser.run("location.hash = arguments[0]", f"{tab}?{query}")
            page.settle()
        assert (page.tab, page.texts(".chip")) == ("Summary", [])


def test_a_held_key_is_one_step_and_does_not_flood_the_history(export, browser):
    write_build()
    page = export(tab="functions")
    press = "arguments[0].dispatchEvent(new KeyboardEvent('keydown', {key: arguments[1][i % 2]}))"

    browser.run(f"for (let i = 0; i < 301; i++) {press}", browser.find("#plot"), ARROWS)
    wait_for(lambda: page.address.endswith(f"time={page.text('#clear-range')}"), timeout=10)
    page.back()
    assert page.address == "#functions"


def test_the_switch_has_waiting_and_wall_time(client, export):
    write_hand_over(SESSION)
    page = export()
    assert page.texts("#measures button") == ["CPU time", "Waiting time", "Wall time"]

    for measure, span in ("wall", "0s..5s"), ("wait", "1.5s..4s"), ("cpu", "1.5s..4s"):
        page.browser.run("location.hash = arguments[0]", f"functions?time={span}")
        page.choose_measure(measure)
        filters = ("--measure", measure, "--time", span)
        wanted = {row["function"]: row["self_s"] for row in client.rows("-s", SESSION, *filters)}
        shown = {row["function"]: row["self_s"] for row in page.table("functions")}
        assert shown == approx(wanted), measure

    assert export("--cpu", "0").texts("#measures button") == ["CPU time"]


def test_a_level_is_taken_at_the_end_of_the_range(export):
    with MadeUpSession(SESSION) as session:
        add_build(session)
        session.measure("held", "held memory", "bytes", combination="level")
        session.add(["main", "load"], 1, event="held", weight=8_000_000, time=1)
        session.add(["main", "load"], 1, event="held", weight=2_000_000, time=5)
    page = export(tab="summary?measure=held&time=0s..2s")

    assert page.totals()["Held memory"] == "8.00 MB"
    assert "at the end of the range" in page.text("#selected")


def test_bottom_up_has_the_callers_of_a_function_without_self_cost(export):
    write_build()
    callers = {
        "plan": [("plan", 25), ("main", 25)],
        "solve": [("solve", 70), ("main", 45), ("plan", 25)],
    }

    for name, expected in callers.items():
        page = export(tab=f"bottom-up?search={name}")
        page.click("#bottom-up .twisty")
        assert [(row["function"], row["total_pct"]) for row in page.rows("bottom-up")] == expected
        assert page.text("#bottom-up [role=columnheader][data-key=total_pct]") == "Total"


def test_a_search_finds_a_function_by_its_aliases_and_else_a_module(export):
    with MadeUpSession(SESSION) as session:
        add_build(session)
        session.db.execute("UPDATE functions SET aliases = 'move\nclone' WHERE name = 'copy'")

    for search in "^clone$", "libc":
        page = export(tab=f"flame?search={search}")
        assert page.texts(".frame.found .label") == ["copy", "copy"]
        assert [row["function"] for row in page.table("functions")] == ["copy"]


def test_source_stays_at_its_function_under_a_search_and_a_range(export):
    def listed():
        lines = [row.get("line") for row in page.rows("source-lines")]
        return page.text("#source-functions [aria-selected=true] .label"), lines

    write_build()
    page = export(tab="source")
    page.search("parse|solve")
    before = listed()
    assert before[0] == "solve" and len(before[1]) > 3

    for start, end in (0.1, 0.3), (0.8, 0.9), (0.6, 0.7):
        page.drag(start, end)
        assert listed() == before

    page = export(tab="functions?search=copy|program.c:10")
    page.double_click("#functions [data-value=parse]")
    page.drag(0.1, 0.3)
    assert listed()[0] == "parse"


def test_counts_stay_under_a_range_and_say_that_they_are_of_the_whole_run(export):
    with MadeUpSession(SESSION) as session:
        add_build(session)
        add_counts(session)
    page = export(tab="functions?time=1s..2s")

    assert page.rows("functions")[0]["calls"] == 1_234_567
    assert page.text("#functions [role=columnheader][data-key=calls]") == "Calls (whole run)"
    assert page.rows("functions")[0]["self_per_call_s"] is None
    assert "leave them out" in export("--time", "1s..2s").text("#selected")


def test_the_thread_timeline_follows_a_range_or_says_that_it_does_not(export, browser):
    write_hand_over(SESSION)
    page = export(tab="schedule")
    assert not page.texts(".caveat")
    browser.run(
        """
        const { prototype } = CanvasRenderingContext2D, { fillText } = prototype;
        window.written = [];
        prototype.fillText = function (...all) { written.push(all[0]); fillText.apply(this, all); };
        location.hash = "schedule?time=0.5s..2.5s";
    """
    )
    page.settle()

    written = browser.run("return written")
    assert written[written.index("main") + 1] == "25.0%"
    assert "hotline threads --time 0.5s..2.5s" in page.text(".verdicts .caveat")


def test_threads_have_the_names_and_the_findings_of_the_command_line(client, export):
    with MadeUpSchedule(SESSION, 0.5) as session:
        session.life(0, 0.5)
        session.life(0, 0.5, thread="worker", tid=101)
        session.run(["main", "solve"], 0, 0.5)
        session.run(
            ["work", Frame("pthread_spin_lock", "libc.so.6")], 0, 0.5, thread="worker", tid=101
        )
    threads = client.json("threads", "-s", SESSION)
    page = export()

    assert threads["findings"]
    assert page.texts(".summary .found .text") == [each["text"] for each in threads["findings"]]
    labels = {row["thread"]: row["name"] for row in page.table("threads")}
    assert labels == {"main": "program", "worker": "worker"}
    page.double_click("#threads [data-value=main]")
    assert page.text("#clear-scope") == "thread main (100)"


def test_an_all_clear_says_what_was_looked_at_and_what_was_not(client, export):
    write_hand_over(SESSION)
    filters = ("--thread", "100,101")
    printed = client.run("explain", "-s", SESSION, *filters).stdout.split("\n")
    scope = [line for line in printed if line.startswith(("looked at: ", "not seen: "))]

    assert len(scope) > 1
    shown = export(*filters).texts(".summary .findings .comment :is(summary, li)")
    assert shown == ["Nothing stands out.", *(line[0].upper() + line[1:] for line in scope)]


def test_processes_are_summed_by_program_and_found_by_pid(export, browser):
    options = " ".join(["-Ia/long/way/to/the/headers"] * 20)
    with MadeUpSession(SESSION) as session:
        add_build(session)
        command = f"/usr/lib/gcc/cc1 {options} parser.c {options} -o /tmp/ccEnd.s"
        session.db.execute("UPDATE processes SET arguments = ? WHERE pid = 4711", (command,))
    page = export()

    rows = [(row["program"], row["processes"], row["self_pct"]) for row in page.table("programs")]
    assert rows == [("program", 1, 55), ("cc1", 3, 45)]

    page.search("4711")
    assert [row["tid"] for row in page.table("threads")] == [4711]
    assert [row["pid"] for row in page.table("processes")] == [4711]
    is_shown = """
        const [word] = arguments;
        const text = [...document.querySelectorAll("#processes bdi")]
          .map((part) => part.firstChild).find((part) => part.data.endsWith(word));
        const range = new Range();
        range.setStart(text, text.length - word.length);
        range.setEnd(text, text.length);
        const inner = range.getBoundingClientRect();
        const outer = text.parentElement.parentElement.getBoundingClientRect();
        return inner.left >= outer.left - 1 && inner.right <= outer.right + 1;
    """
    assert browser.run(is_shown, "parser.c") and browser.run(is_shown, "/tmp/ccEnd.s")


@pytest.mark.parametrize("inversion", ["", "&invert=1"])
def test_a_search_marks_the_frames_that_hold_its_slivers(export, inversion):
    with MadeUpSession(SESSION) as session:
        session.add(["main", "other"], 9000)
        for number in range(100):
            stack = ["main", f"step{number}", "rare", f"leaf{number}", "work"]
            session.add(stack, 10)
    page = export(tab=f"flame?search=rare{inversion}")

    assert "10.0%" in page.text("#flame-status")
    assert page.texts(".frame.holds .label") == ["work" if inversion else "main"]
    assert page.texts(".crowd.holds") and not page.texts(".frame.found")


def test_escape_clears_the_zoom_then_the_search_then_the_selection(export, browser):
    write_build()
    page = export(tab="flame")

    for last in "search", "drag":
        page.click(".frame[aria-label=solve]")
        page.drag(0.1, 0.8)
        page.search("copy")
        if last == "drag":
            page.drag(0.2, 0.9)
        for left in ["time", "search"], ["time"], []:
            browser.press(Keys.ESCAPE)
            assert list(parse_qs(page.address.partition("?")[2])) == left


def test_a_double_click_zooms_the_thread_timeline_in(export):
    write_hand_over(SESSION)
    page = export(tab="schedule")

    for length in "2.50 s", "1.25 s":
        page.double_click("#lanes canvas")
        page.settle()
        assert page.text("#lanes-status") == f"{length} in view"


def test_reset_zoom_goes_back_to_the_root_of_a_scrolled_graph(export, browser):
    with MadeUpSession(SESSION) as session:
        session.add(["again"] * 100 + ["last"], 5)
    page = export(tab="flame")
    scrolled = "return document.querySelector('#flames').scrollTop"

    browser.run("document.querySelector('#flames').scrollTop = 9999")
    page.settle()
    page.click(".frame[aria-label=last]")
    page.reload()
    assert browser.run(scrolled) > 1000
    page.click("#unzoom")
    assert browser.run(scrolled) == 0


def test_no_more_cpus_are_busy_than_there_are_and_the_kernel_needs_no_rebuild(export):
    with MadeUpSession(SESSION) as session:
        for tid in 100, 101, 102:
            session.add(["main", Frame("schedule", "[kernel]", file=None)], 71, tid=tid)
    page = export(tab="source")

    assert page.text("#peak") == "peak 2.00 CPUs"
    assert page.text("#source-lines .file") == "No line information"


@pytest.mark.parametrize("has_threads", [False, True], ids=["counters", "threads"])
def test_every_figure_can_be_reached_at_any_width(export, browser, has_threads):
    if has_threads:
        write_hand_over(SESSION)
    else:
        with MadeUpSession(SESSION, ("cycles", "instructions"), cpu_time_ns=10**9) as session:
            session.source([f"line {number};" for number in range(1, 31)])
            add_build(session, event="cycles")
            add_build(session, event="instructions")
            add_counts(session)
    page = export(tab="summary?time=1s..7s")
    long_trust = "99.9% whole stacks, 99.9% named, 1,234,567 lost, 12,345 without script frames; "
    long_trust += "probes: slowdown 1.05x, times are a little distorted"
    open_tab = """
        const [tab, trust] = arguments;
        tab.click();
        document.querySelector("#trust").textContent = trust;
    """

    for width in 360, 800, 1024:
        browser.resize(width, 700)
        for tab in browser.find_all("[role=tab]"):
            browser.run(open_tab, tab, long_trust)
            page.settle()
            assert not browser.run(FIND_UNREACHABLE), (width, page.tab)
        assert browser.run("return document.documentElement.scrollWidth") <= width
        assert browser.find(".masthead").size["height"] < (160 if width == 360 else 100)
