"""A measure that only these tests know reaches every view and export."""

import re
from pathlib import Path

import pytest

from support import exports
from support.made_up import PERIOD, Frame, MadeUpSession
from support.page import Page

pytestmark = pytest.mark.views

MB = 1_000_000
COPIED = ("-s", "s.hot", "--measure", "copied")
LOAD = ["main", Frame("load", line=3)]
PARSE = ["main", Frame("parse", line=2)]


def write_session(path, load_mb=30, **row):
    """Most of the time is in parse, and most of the bytes are in load."""
    with MadeUpSession(path, **row) as session:
        session.source(["int main() {", "parse();", "load();"])
        session.add(PARSE, 900)
        session.add(LOAD, 100)

        session.measure("copied", "copied memory", "bytes", noise="exact")
        session.add(LOAD, 1, event="copied", weight=load_mb * MB, time=1)
        session.add(PARSE, 7, event="copied", weight=10 * MB, time=5)

        session.measure("held", "held memory", "bytes", combination="level")
        session.add(LOAD, 1, event="held", weight=8 * MB, time=1)
        session.add(LOAD, 1, event="held", weight=2 * MB, time=5)
        session.add(PARSE, 1, event="held", weight=1 * MB, time=5)


@pytest.fixture(autouse=True)
def session(folder):
    write_session("s.hot")


def values(rows, key="function", part="self_value"):
    return {row[key]: row[part] for row in rows if row[part]}


def test_json_names_the_measure_and_lists_the_others(client):
    assert client.session("s.hot")["measure"] == {"name": "cpu", "unit": "seconds"}

    session = client.json("report", *COPIED)["session"]
    assert session["measure"] == {"name": "copied", "unit": "bytes"}
    assert [tuple(measure.values()) for measure in session["measures"]] == [
        ("cpu", "seconds"),
        ("cpu-clock", "count"),
        ("copied", "bytes"),
        ("held", "bytes"),
    ]


def test_values_are_in_the_unit_of_the_measure(client):
    assert values(client.rows("-s", "s.hot")) == {"parse": 0.9, "load": 0.1}
    by_event = client.rows("-s", "s.hot", "--measure", "cpu-clock")
    assert values(by_event) == {"parse": 900 * PERIOD, "load": 100 * PERIOD}

    load = client.rows(*COPIED)[0]
    assert (load["function"], load["language"]) == ("load", "native")
    assert (load["self_value"], load["self_pct"], load["self_s"]) == (30 * MB, 75, None)


@pytest.mark.parametrize("view", ["report", "tree", "graph"])
def test_views_of_functions(client, view):
    rows = client.json(view, *COPIED)["rows"]
    assert values(rows) == {"load": 30 * MB, "parse": 10 * MB}
    assert values(rows, part="total_value")["main"] == 40 * MB

    text = client.run(view, *COPIED).stdout
    assert "copied memory: 40.0 MB" in text
    assert re.search(r"30\.0 MB.* load", text)
    assert " ms " not in text


def test_annotate(client):
    rows = client.json("annotate", *COPIED, "program.c")["rows"]
    assert values(rows, "line") == {3: 30 * MB, 2: 10 * MB}


def test_diff_compares_it_and_gates_on_it(client):
    write_session("after.hot", load_mb=60)
    pair = ("diff", "s.hot", "after.hot")

    row = client.json(*pair, "--measure", "copied")["rows"][0]
    assert (row["function"], row["significant"]) == ("load", True)
    assert (row["before_value"], row["after_value"]) == (30 * MB, 60 * MB)

    client.run(*pair, "--fail-above", 5)
    text = client.run(*pair, "--fail-above", 5, "--measure", "copied", status=1).stdout
    assert re.search(r"30\.0 MB +60\.0 MB +\+30\.0 MB.* load", text)


def test_top(terminal):
    terminal.start(*COPIED)
    terminal.expect(r"40\.0 MB +100 +program")
    terminal.press("f")
    terminal.expect(r"^>.*75\.0%.*30\.0 MB.* load")


def test_folded_stacks(client):
    assert client.stacks(*COPIED) == {
        ("program", "main", "load"): 30 * MB,
        ("program", "main", "parse"): 10 * MB,
    }


def test_pprof(client):
    client.run("export", *COPIED, "-o", "p.pb.gz")
    top = exports.pprof("p.pb.gz", "-top", "-unit=B")
    assert "Type: copied" in top
    assert re.search(rf"(?m)^ *{30 * MB}B .* load$", top)


def test_callgrind(client):
    client.run("export", *COPIED, "-o", "p.callgrind")
    costs = exports.callgrind_functions("p.callgrind", event="copied_bytes")
    assert costs == {"load": 30 * MB, "parse": 10 * MB}


def test_pictures(client):
    client.run("export", *COPIED, "-o", "flame.svg")
    box = exports.flame_boxes("flame.svg")["main", "load"]
    assert box.width == pytest.approx(75)
    assert "30.0 MB" in box.details[0]

    client.run("export", *COPIED, "-o", "graph.dot")
    assert re.search(r'label="load[^\]]*30\.0 MB', Path("graph.dot").read_text())


def test_page(client, browser):
    client.run("export", *COPIED, "-o", "page.html")
    page = Page(browser, "page.html")

    assert "40.0 MB" in page.totals().values()
    page.click("#tab-flame")
    assert ("load", 0, 75) in page.flames()[-1]
    page.click("#tab-functions")
    assert "30.0 MB" in page.text("#functions")
    assert not browser.problems()


def test_a_level_is_its_last_moment_and_does_not_add_up(client):
    held = ("-s", "s.hot", "--measure", "held")
    assert values(client.rows(*held)) == {"load": 2 * MB, "parse": 1 * MB}
    assert values(client.rows(*held, "--time", "2s..4s")) == {"load": 8 * MB}


def test_a_merge_adds_up_flows(client):
    write_session("other.hot", load_mb=5, started_ns=1_700_000_100 * 10**9)
    assert values(client.rows(*COPIED, "-s", "other.hot")) == {"load": 35 * MB, "parse": 20 * MB}


def test_older_spellings_mean_the_same(client):
    report = ("-s", "s.hot")
    assert client.rows(*report, "--event", "copied") == client.rows(*COPIED)
    assert client.rows(*report, "--time-kind", "cpu") == client.rows(*report, "--measure", "CPU")


@pytest.mark.parametrize(
    "options, status, words",
    [
        (["--measure", "copies"], 1, "Its measures are: cpu, cpu-clock, copied, held."),
        (["--measure", "wall"], 1, "Record again with --threads."),
        (["--measure", "held", "--event", "copied"], 2, "and not both"),
    ],
)
def test_a_measure_that_cannot_be_had_is_refused(client, options, status, words):
    assert words in client.run("report", "-s", "s.hot", *options, status=status).stderr


@pytest.mark.parametrize("samples, has_cpi", [(49, False), (51, True)])
def test_sql_and_report_leave_out_the_same_cpi(client, samples, has_cpi):
    with MadeUpSession("pmu.hot", events=("cycles", "instructions")) as session:
        session.add(["main"], samples, event="cycles")
        session.add(["main"], samples, event="instructions")

    in_sql = client.json("sql", "-s", "pmu.hot", "SELECT cpi FROM hot_functions")["rows"][0]["cpi"]
    assert client.rows("-s", "pmu.hot")[0]["cpi"] == in_sql == (1 if has_cpi else None)
