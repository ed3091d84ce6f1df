"""The web page, in a browser: its numbers are the client's, and its controls work."""

import random
from collections import Counter
from pathlib import Path

import pytest
from selenium.webdriver.common.keys import Keys

from support.made_up import Frame, MadeUpSession
from support.page import Page, exported_pages
from support.programs import WORKLOADS, compile_program, wait_for

pytestmark = pytest.mark.page

SESSION = "./session.db"
TABS = "summary flame bottom-up top-down functions lines source modules processes threads".split()
COSTS = ["self_samples", "self_pct", "self_s", "cycles", "instructions", "cpi"]
TABLES = {
    "functions": ("function", ["function", "module", "inlined", "total_pct"]),
    "lines": ("line", ["function", "line", "inlined", "total_pct", "source"]),
    "modules": ("module", ["module", "total_pct"]),
    "processes": ("process", ["process", "pid"]),
    "threads": ("thread", ["thread", "tid", "pid"]),
    "programs": ("program", ["program", "processes"]),
}


@pytest.fixture
def export(client, browser):
    yield from exported_pages(client, browser, SESSION)


def write_small_session():
    """100 samples: parse has 30 in the second second, and solve 70 in the seventh."""
    with MadeUpSession(SESSION) as session:
        session.source([f"line {number};" for number in range(1, 31)])
        main = Frame("main", line=2)
        session.add([main, Frame("parse", line=10)], 20, time=1.5)
        session.add([main, Frame("parse", line=11), Frame("copy", "libc.so")], 10, time=1.5)
        session.add([main, Frame("solve", line=20)], 25, time=6.5)
        session.add([main, Frame("solve", line=21), Frame("copy", "libc.so")], 40, time=6.5)
        session.add([main, Frame("solve", line=22)], 5, time=6.5, pid=200, process="helper")


def write_random_session(seed):
    """Recursion, inlining, cut stacks, three events, uneven weights and times in no order."""
    chance = random.Random(seed)
    events = ("cycles", "instructions", "cache-misses")
    with MadeUpSession(SESSION, events, cpu_time_ns=7 * 10**9) as session:
        session.source([f"\tline {number};" for number in range(1, 4)])
        session.thread(process="idle", pid=999)
        for _ in range(400):
            stack = [
                Frame(f"f{n}", ["program", "[kernel]"][n // 5], line=chance.randint(1, 3))
                for n in chance.choices(range(8), k=chance.randint(1, 5))
            ]
            stack += [Frame("helper", inlined=True)] * (chance.random() < 0.3)
            pid = chance.choice([100, 200])
            session.add(
                stack,
                chance.randint(1, 9),
                event=chance.choice(events),
                time=chance.randrange(100) / 10,
                truncated=chance.random() < 0.1,
                pid=pid,
                tid=pid + chance.randrange(2),
                thread=chance.choice(["before", "after"]),
            )
        session.db.execute("UPDATE samples SET weight = weight * (4000 + rowid % 97)")


def comparable(rows, keys):
    """The client's JSON has ten significant digits."""

    def rounded(value):
        return float(f"{value:.10g}") if isinstance(value, float) else value

    return Counter(tuple(rounded(row.get(key)) for key in keys) for row in rows)


def assert_tables_equal_the_report(page, client, *filters):
    for tab, (by, keys) in TABLES.items():
        if tab == "programs" and not page.texts("#tab-programs"):
            assert len(page.table("processes")) == 1
            continue
        expected = client.rows("-s", SESSION, "--by", by, "--limit", 0, *filters)
        for row in expected if by == "line" else []:
            row["line"] = row["file"] and f"{Path(row['file']).name}:{row['line']}"
        rows = page.table(tab)
        assert rows
        assert comparable(rows, keys + COSTS) == comparable(expected, keys + COSTS), tab


def test_a_real_recording_has_the_rows_and_the_heading_of_the_report(hotline, export):
    hotline.run("record", "-o", SESSION, compile_program(WORKLOADS / "ray/ray.c"), 1500)
    page = export()

    report = hotline.run("report", "-s", SESSION).stdout.split("\n")
    session = hotline.json("report", "-s", SESSION)["session"]
    assert page.text("#trust") == report[1]
    assert page.texts("#notes li") == session["notes"]
    assert page.totals()["Samples"] == f"{session['samples']:,}"
    assert_tables_equal_the_report(page, hotline)

    page.click("#tab-source")
    page.click("#source-functions [data-value=vdot]")
    annotated = hotline.json("annotate", "-s", SESSION, "vdot")["rows"]
    keys = ["line", "source", "self_pct"]
    lines = [row for row in page.rows("source-lines") if "line" in row]
    assert comparable(lines, keys) == comparable(annotated, keys)


@pytest.mark.parametrize(
    "filters",
    [(), ("--focus", "f1", "--hide", "f2"), ("--event", "instructions", "--no-inline")],
    ids=["all", "focus", "event"],
)
def test_tables_equal_the_report_before_and_after_a_drag(client, export, filters):
    write_random_session(len(filters))
    page = export(*filters)
    assert any(row["cpi"] for row in page.table("functions"))
    assert_tables_equal_the_report(page, client, *filters)

    page.drag(0.645, 0.215)
    assert page.text("#clear-range") == "2.1s..6.5s"
    assert_tables_equal_the_report(page, client, *filters, "--time", "2.1s..6.5s")


def test_every_measure_is_behind_the_switch_with_the_reports_numbers(client, export):
    write_random_session(5)
    page = export("--focus", "f1", "--event", "cache-misses")
    assert page.texts("#measures button") == ["CPU time", "instructions", "cache-misses"]
    assert page.text("#measures [aria-pressed=true]") == "cache-misses"

    page.drag(0.645, 0.215)
    for measure in "cpu", "instructions":
        page.choose_measure(measure)
        filters = ("--focus", "f1", "--measure", measure, "--time", "2.1s..6.5s")
        assert_tables_equal_the_report(page, client, *filters)


@pytest.mark.once
def test_every_view_has_the_reports_cpi(client, export, browser):
    with MadeUpSession(SESSION, ("cycles", "instructions"), cpu_time_ns=10**9) as session:
        for name, cycles, instructions in ("stalls", 3000, 1200), ("streams", 1000, 2800):
            session.add(["main", name], cycles, event="cycles")
            session.add(["main", name], instructions, event="instructions")
    reported = {row["function"]: row["cpi"] for row in client.rows("-s", SESSION)}
    assert reported["stalls"] == 2.5
    page = export()

    assert page.totals()["CPI"] == "1.00"
    for tab in "functions", "lines", "bottom-up", "top-down":
        shown = {row["function"]: row["cpi"] for row in page.table(tab)}
        assert [shown["stalls"], shown["streams"]] == pytest.approx([2.5, reported["streams"]])
    page.click("#tab-source")
    assert [row["cpi"] for row in page.rows("source-lines") if "cpi" in row] == [2.5]
    page.click("#tab-flame")
    browser.actions().move_to_element(browser.find(".frame[aria-label=stalls]")).perform()
    assert dict(zip(page.texts("#tooltip dt"), page.texts("#tooltip dd")))["CPI"] == "2.50"


@pytest.mark.once
def test_opening_a_thread_selects_it_as_the_filter_does(client, export, browser):
    write_random_session(7)
    page = export(tab="threads")

    browser.actions().double_click(browser.find("[data-key=tid][data-value='201']")).perform()
    assert page.tab == "Flame graph"
    assert_tables_equal_the_report(page, client, "--thread", 201)


@pytest.mark.parametrize("tab", ["top-down", "bottom-up"])
@pytest.mark.once
def test_every_branch_of_a_tree_sums_its_folded_stacks(client, export, browser, tab):
    with MadeUpSession(SESSION) as session:
        chance = random.Random(1)
        for _ in range(20):
            stack = [Frame(name, line=chance.randint(1, 2)) for name in chance.choices("abc", k=3)]
            session.add(stack[: chance.randint(1, 3)], 3, truncated=chance.random() < 0.2)
    expected = Counter()
    for (_, *stack), samples in client.stacks("-s", SESSION).items():
        for depth in range(len(stack)):
            expected[tuple(stack[:: 1 if tab == "top-down" else -1][: depth + 1])] += samples

    page = export(tab=tab)
    browser.resize(1280, 2000)
    browser.find(f"#{tab}").send_keys(Keys.HOME)
    while closed := browser.find_all("[aria-expanded=false] .twisty"):
        closed[0].click()

    path, found = (), {}
    for row in page.rows(tab):
        path = (*path[: row["level"] - 1], row["function"])
        found[path] = row["total_samples"]
    assert found == expected


@pytest.mark.once
def test_the_flame_graph_zooms_and_inverts(export):
    write_small_session()
    page = export(tab="flame")
    whole = [
        [("all", 0, 100)],
        [("main", 0, 100)],
        [("solve", 0, 70), ("parse", 70, 30)],
        [("copy", 0, 40), ("copy", 70, 10)],
    ]
    assert page.flames() == whole

    page.click(".frame[aria-label=parse]")
    assert page.flames()[2:] == [[("parse", 0, 100)], [("copy", 0, 33)]]
    assert page.text("#flame-status") == "parse: 30.0% · 30 ms · 30 samples"
    page.click("#unzoom")
    assert page.flames() == whole

    page.click("#invert")
    assert page.flames()[1:3] == [
        [("copy", 0, 50), ("solve", 50, 30), ("parse", 80, 20)],
        [("solve", 0, 40), ("parse", 40, 10), ("main", 50, 30), ("main", 80, 20)],
    ]


@pytest.mark.once
def test_a_range_narrows_the_flame_graph_and_a_click_clears_it(export):
    write_small_session()
    page = export(tab="flame")
    page.click(".frame[aria-label=solve]")

    page.drag(0.105, 0.295)
    assert page.flames()[2:] == [[("parse", 0, 100)], [("copy", 0, 33)]]
    assert "of the 30 samples selected, 30.0% of all" in page.text("#selected")

    page.drag(0.805, 0.895)
    assert page.texts(".frame") == []
    assert page.totals()["Samples"] == "0"
    page.click("#plot")
    assert page.totals()["Samples"] == "100"


@pytest.mark.once
def test_a_search_marks_frames_filters_tables_and_roots_trees(export, browser):
    write_small_session()
    page = export(tab="flame")

    browser.find("#search").send_keys("^(COPY|parse)")
    assert page.texts(".frame.found .label") == ["parse", "copy", "copy"]
    assert "70.0%" in page.text("#flame-status"), "a stack with both counts once"
    assert [row["function"] for row in page.table("functions")] == ["copy", "parse"]
    tree = [(row["level"], row["function"], row["total_pct"]) for row in page.table("top-down")]
    assert tree == [(1, "copy", 50), (1, "parse", 30), (2, "copy", 10)]

    browser.find("#search").send_keys("(")
    assert page.table("functions") == []


@pytest.mark.once
def test_a_heading_sorts_its_column_and_then_reverses_it(export):
    write_small_session()
    page = export(tab="functions")

    def order_after_clicking(key):
        page.click(f"#functions [role=columnheader][data-key={key}] button")
        return [row["function"] for row in page.rows("functions")]

    assert order_after_clicking("total_pct") == ["main", "solve", "copy", "parse"]
    assert order_after_clicking("total_pct") == ["parse", "copy", "solve", "main"]
    assert order_after_clicking("function") == ["copy", "main", "parse", "solve"]


@pytest.mark.once
def test_the_keyboard_reaches_every_view(export, browser):
    write_small_session()
    page = export()

    browser.press("2", Keys.DOWN, Keys.DOWN, Keys.RIGHT)
    assert page.text("#tooltip strong") == "parse"
    browser.press(Keys.ENTER)
    assert page.flames()[2] == [("parse", 0, 100)]
    browser.press(Keys.ESCAPE, "i")
    assert page.flames()[1][0] == ("copy", 0, 50)

    browser.press("3", Keys.RIGHT, Keys.RIGHT, Keys.DOWN)
    assert page.text("#bottom-up [aria-selected=true] .name") == "parse"
    browser.press(Keys.LEFT, Keys.LEFT)
    assert [row["level"] for row in page.rows("bottom-up")] == [1, 1, 1]

    browser.press("5", "/", "solve", Keys.ENTER, Keys.ENTER)
    assert page.tab == "Source"
    assert page.text("#source-lines [aria-selected=true] code") == "line 20;"
    browser.driver.back()
    assert page.tab == "Functions"

    browser.press(Keys.ESCAPE, "t", Keys.RIGHT, Keys.PAGE_DOWN)
    browser.actions().key_down(Keys.SHIFT).send_keys(Keys.RIGHT * 5).key_up(Keys.SHIFT).perform()
    assert page.text("#clear-range") == "1s..1.6s"
    assert [row["function"] for row in page.rows("functions")] == ["parse", "copy", "main"]
    browser.press(Keys.ESCAPE, Keys.TAB, Keys.END)
    assert page.tab == "Programs"
    browser.press(Keys.LEFT)
    assert page.tab == "Threads"
    assert len(page.rows("threads")) == 2

    browser.press("?")
    assert browser.find("#help").is_displayed()


@pytest.mark.once
def test_the_page_follows_the_system_into_the_dark_and_remembers_a_choice(export, browser):
    def brightness():
        colour = browser.find("body").value_of_css_property("background-color")
        return int(colour.split(",")[1])

    write_small_session()
    browser.prefer("dark")
    page = export()
    assert brightness() < 40
    page.click("#theme")
    assert brightness() > 220
    page.reload()
    assert brightness() > 220

    page.click("#theme")
    browser.prefer("light")
    page.reload()
    assert brightness() > 220, "a return to the system's colours follows the system again"


def test_odd_names_stay_text(export, browser):
    names = {
        "</script><script>document.title = 'run'</script>": None,
        "<!-- <script>": None,
        "<img src=x onerror=alert(1)>&amp;": None,
        "\"double\" 'single' `${back}` \\ @DATA@": None,
        "=計算;関数": None,
        "red\x1b[31m\nline\u202e": "red\\x1b[31m\\x0aline\\u202e",
        b"caf\xe9\xff": "caféÿ",
    }
    with MadeUpSession(SESSION, target="</title><b>") as session:
        for number, name in enumerate(names):
            frame = Frame(name, module=name, file=name)
            session.add([frame], 100 - number, process=name, pid=number + 1)
            session.source([name], name, name)
        session.insert("notes", text="</script><b>\x1b")
    shown = [text or name for name, text in names.items()]
    page = export()

    assert page.text("#title") == "</title><b>"
    assert "</script><b>\\x1b" in page.texts("#notes li")
    for tab, key in dict(functions="function", modules="module", threads="thread").items():
        page.click(f"#tab-{tab}")
        assert page.texts(f"#{tab} .body [data-key={key}]") == shown
    assert [row["source"] for row in page.table("lines")] == shown
    for tab in TABS:
        page.click(f"#tab-{tab}")
    assert [name for name, *_ in page.flames()[1]] == shown
    assert not browser.find_all("img, b")
    assert browser.driver.title == "</title><b> – hotline"


def test_guessed_source_says_where_it_is_from(export):
    with MadeUpSession(SESSION) as session:
        session.add([Frame("work", line=1)], 5)
        session.source(["text;"])
        session.db.execute("UPDATE files SET guessed_path = '/elsewhere/<b>.c'")
    page = export()
    page.click("#tab-source")

    assert "its text was taken from /elsewhere/<b>.c" in page.texts("#source-lines .tag")


def test_what_the_filters_left_out_is_not_in_the_file(client):
    with MadeUpSession(SESSION) as session:
        session.add(["main", "public_work"], 5)
        session.add(
            [Frame("private_work", "private.so", "/private.c")], 5, process="private_job", pid=2
        )
        session.source(["private_text"], "/private.c", "private.so")

    def exported(*filters):
        return client.run("export", "-s", SESSION, "--format", "html", "-o", "-", *filters).stdout

    for word in ("private_work", "private.so", "private.c", "private_job", "private_text"):
        assert word in exported()
        assert word not in exported("--process", "program")
    assert "private_text" not in exported("--ignore", "private_work")


@pytest.mark.parametrize("is_filtered", [False, True])
def test_a_page_without_samples_says_why_in_every_view(export, browser, is_filtered):
    with MadeUpSession(SESSION, duration_ns=10**9 * is_filtered) as session:
        if is_filtered:
            session.add(["main"], 5)
    page = export(*["--focus", "absent"] * is_filtered)
    reason = "No samples match the filters." if is_filtered else "This session has no samples."

    assert page.text(".nothing") == reason
    for tab in TABS[1:]:
        page.click(f"#tab-{tab}")
        empty = browser.find(".panel:not([hidden]) [data-empty]:empty")
        assert empty.get_attribute("data-empty") == reason
        empty.find_element("xpath", "ancestor-or-self::*[@tabindex]").send_keys(
            Keys.DOWN, Keys.RIGHT, Keys.ENTER
        )
    page.drag(0.2, 0.6)


def test_a_stack_of_thousands_of_frames_is_shown_to_its_end(export, browser):
    with MadeUpSession(SESSION) as session:
        session.add(["again"] * 3000 + ["last"], 5)
    page = export(tab="flame")
    assert page.texts(".level:last-child .label") == ["last"]

    browser.press("4", Keys.END)
    assert browser.find("#top-down [aria-level='3001'] .label").text == "last"


@pytest.mark.once
def test_a_damaged_page_says_so(client, browser):
    write_small_session()
    client.run("export", "-s", SESSION, "-o", "page.html")
    path = Path("page.html")
    path.write_text(path.read_text().replace('"weight":"eA', '"weight":"AA'))

    page = Page(browser, path)
    assert page.state == "failed"
    assert "damaged" in page.text("#subtitle")


@pytest.mark.once
def test_a_page_that_was_cut_short_anywhere_says_so(client, browser):
    write_small_session()
    client.run("export", "-s", SESSION, "-o", "page.html")
    whole = Path("page.html").read_bytes()

    for size in 4096, whole.index(b"class App"), whole.index(b'"stacks":['):
        Path("cut.html").write_bytes(whole[:size])
        browser.open("cut.html")
        wait_for(lambda: "cut short" in browser.find("body").text, timeout=10)


def test_a_pause_is_neither_idle_nor_the_end(export):
    with MadeUpSession(SESSION) as session:
        session.insert("gaps", start_ns=2 * 10**9, end_ns=8 * 10**9)
        for second in 0, 1, 8, 9:
            session.add(["main"], 1000, time=second)

    def load(page):
        return [page.totals()[term] for term in ("Wall time", "CPUs busy")]

    page = export()
    assert load(page) == ["4.00 s", "1.00"]
    assert page.texts(".gap") == ["not recorded"]
    assert load(export("--time", "9s..")) == ["1.00 s", "1.00"]
