"""What the views and exports make of script frames, on a made-up session."""

from pathlib import Path

import pytest

from support import exports
from support.made_up import Frame, MadeUpSession
from support.page import Page

pytestmark = pytest.mark.interpreters

SESSION = ("-s", "s.hot")
START = [Frame("main", "R"), Frame("Rf_eval", "libR.so")]
FIT = [*START, Frame("fit", "job.R", "/job.R", 2), Frame("bcEval", "libR.so", "/eval.c", 7)]
SOLVE = [*FIT, Frame("solve", "base", None), Frame("do_lapack", "libR.so")]


@pytest.fixture(autouse=True)
def session(folder):
    with MadeUpSession("s.hot") as session:
        session.kinds.update({"job.R": "r", "base": "r", "[no script frames]": "missed"})
        session.interpreters.add("libR.so")
        session.source(["fit <- function()", "  solve(x)"], "/job.R", "job.R")

        session.add(FIT, 50)
        session.add([*SOLVE, Frame("dgesv", "liblapack.so")], 30)
        session.add([*SOLVE, Frame("malloc", "libc.so"), Frame("R_alloc", "libR.so")], 10)
        session.add([START[0], Frame("setup", "libR.so")], 6)
        session.add([START[0], Frame("[no script frames]", "[no script frames]"), START[1]], 4)


def stacks(client, *options):
    return {";".join(stack[1:]): n for stack, n in client.stacks(*SESSION, *options).items()}


OUTSIDE = {"main;setup": 6, "main;Rf_eval": 4}
MIXED = {
    "main;Rf_eval;fit": 50,
    "main;Rf_eval;fit;solve;dgesv": 30,
    "main;Rf_eval;fit;solve;malloc": 10,
    **OUTSIDE,
}


def test_each_choice_of_frames(client):
    assert stacks(client) == stacks(client, "--frames", "mixed") == MIXED
    assert stacks(client, "--frames", "script") == {"fit": 50, "fit;solve": 40, **OUTSIDE}
    assert stacks(client, "--frames", "native") == {
        "main;Rf_eval;bcEval": 50,
        "main;Rf_eval;bcEval;do_lapack;dgesv": 30,
        "main;Rf_eval;bcEval;do_lapack;malloc;R_alloc": 10,
        **OUTSIDE,
    }
    assert stacks(client, "--frames", "all")["main;Rf_eval;fit;bcEval;solve;do_lapack;dgesv"] == 30


def test_by_language(client):
    rows = client.rows(*SESSION, "--by", "language")
    assert {row["language"]: (row["self_pct"], row["total_pct"]) for row in rows} == {
        "r": (50, 90),
        "native": (50, 100),
    }


def test_the_trust_line_counts_what_was_missed(client):
    assert "0 lost, 4 without script frames" in client.run("report", *SESSION).stdout
    assert client.session("s.hot")["scripts_missed"] == 4


def test_a_function_or_a_filter_finds_a_folded_frame(client):
    assert client.json("tree", *SESSION, "bcEval")["rows"][0]["total_samples"] == 90
    assert client.json("graph", *SESSION, "do_lapack")["rows"][0]["total_samples"] == 40
    assert client.json("tree", *SESSION, "--frames", "script", "dgesv")["rows"]
    assert client.json("annotate", *SESSION, "eval.c")["rows"][0]["self_samples"] == 50

    assert sum(stacks(client, "--focus", "do_lapack").values()) == 40
    assert stacks(client, "--show", "bcEval") == {"bcEval": 90}
    assert client.rows(*SESSION, "--module", "libR.so")[0]["function"] == "bcEval"
    assert stacks(client, "--module", "job.R") == {"main;Rf_eval;fit": 50}


def test_annotate_has_the_scripts_text_and_no_instructions(client):
    row = client.json("annotate", *SESSION, "fit")["rows"][-1]
    assert (row["source"], row["self_pct"], row["total_pct"]) == ("  solve(x)", 50, 90)
    assert "has no instructions" in client.run("annotate", *SESSION, "--asm", "fit").stdout


def test_sql_gives_the_numbers_of_the_report(client):
    def sql(query):
        return [tuple(row.values()) for row in client.json("sql", *SESSION, query)["rows"]]

    keys = ("function", "module", "language", "self_samples")
    report = [tuple(row[key] for key in keys) for row in client.rows(*SESSION) if row["self_pct"]]
    assert sql(f"SELECT {', '.join(keys)} FROM hot_functions") == report
    assert sql("SELECT file, line, language FROM hot_lines LIMIT 1") == [("/job.R", 2, "r")]
    assert dict(sql("SELECT stack, samples FROM stacks")) == MIXED


def test_a_merge_and_a_diff_keep_the_folding(client):
    client.run("save", *SESSION, "-o", "saved.hot", "--until", "now")
    assert client.stacks("-s", "saved.hot") == client.stacks(*SESSION)

    row = max(client.json("diff", "s.hot", "saved.hot")["rows"], key=lambda r: r["after_samples"])
    assert (row["function"], row["language"], row["before_samples"]) == ("fit", "r", 50)


def test_pprof_and_callgrind(client):
    client.run("export", *SESSION, "-o", "p.pb.gz")
    own, total = exports.pprof_top("p.pb.gz")
    assert (own["fit"], total["fit"], total["solve"], total["bcEval"]) == (50, 90, 40, 0)

    client.run("export", *SESSION, "-o", "p.callgrind")
    assert exports.callgrind_functions("p.callgrind")["fit"] == 50


def test_a_language_has_its_own_colour_in_a_flame_graph(client):
    client.run("export", *SESSION, "-o", "flame.svg")

    def is_violet(box):
        red, green, blue = bytes.fromhex(box.fill[1:])
        return blue > red > green + 10

    boxes = exports.flame_boxes(Path("flame.svg"))
    assert {stack[-1] for stack, box in boxes.items() if is_violet(box)} == {"fit", "solve"}
    assert "R" in exports.svg_texts("flame.svg")


def test_the_page_too(client, browser):
    client.run("export", *SESSION, "-o", "page.html")
    page = Page(browser, "page.html", "flame")

    colour = "return document.querySelector(`.frame[aria-label=${arguments[0]}]`).classList[1]"
    colours = {name: browser.run(colour, name) for name in ("fit", "solve", "dgesv", "Rf_eval")}
    assert colours["fit"] == colours["solve"] and len(set(colours.values())) == 3
    assert page.table("functions")[0]["function"] == "fit"
    assert not browser.problems()


def test_top(terminal):
    terminal.start(*SESSION)
    terminal.expect(r"100 +program")
    terminal.press("f")
    terminal.expect(r"^>.*50\.0%.* fit +job\.R")
