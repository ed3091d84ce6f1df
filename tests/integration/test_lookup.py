"""The FUNCTION of tree, graph and annotate finds what a person means by it."""

import csv
import io
import random
import re
import sqlite3
from contextlib import closing

import pytest

from support.made_up import Frame, MadeUpSession
from support.programs import PROGRAMS, compile_program
from support.sampled import assert_above

pytestmark = pytest.mark.views

SOURCES = PROGRAMS / "lookup"
PIECES = """
    f g solve malloc @plt :: . $ [[2]] [1] <GC> {sum max} <int> (int) operator() operator[] ~ * + |
    \\ %*% <lambda> ._omp_fn.0 lib+0x10 [unknown] - = ' " , é 関数 \x1b
""".split() + [
    " ",
    " (inlined)",
    " [3]",
]


def found(client, command, query):
    """The rows that a command shows for a query."""
    text = client.run(*command.split(), "--format=csv", "-s", "s.hot", "--", query).stdout
    return list(csv.DictReader(io.StringIO(text)))


def subjects(rows):
    """The functions that the rows are about, without their callers and callees."""
    return {
        row["function"]
        for row in rows
        if row.get("depth", "0") == "0" and row.get("role", "function") == "function"
    }


def names(client, command, query):
    return subjects(found(client, command, query))


def assert_names_are_found(client, most):
    """Each is given as JSON has it and as CSV has it. The oddest go first."""
    table = client.run("report", "-s", "s.hot", "--format=csv").stdout
    rows = list(zip(client.rows("-s", "s.hot"), csv.DictReader(io.StringIO(table))))
    rows.sort(key=lambda pair: -len(set(re.sub(r"\w", "", pair[0]["function"]))))
    assert len(rows) >= 10

    for row, printed in rows[:most]:
        for query in {row["function"], printed["function"]}:
            for command in ("tree --min-percent 0", "tree -b --min-percent 0", "graph", "annotate"):
                shown = found(client, command, query)
                assert printed["function"] in subjects(shown), (command, query)
                assert any(
                    (other["function"], other["module"]) == (printed["function"], printed["module"])
                    for other in shown
                ), (command, query)


@pytest.mark.parametrize("seed", range(2))
def test_any_made_up_name_finds_its_row(client, seed):
    dice = random.Random(seed)
    with MadeUpSession("s.hot") as made:
        for _ in range(15):
            name = "".join(dice.choices(PIECES, k=dice.randint(1, 4)))
            for relative in (name, name + dice.choice(PIECES)):
                made.add(["main", relative], dice.randint(1, 9))
    assert_names_are_found(client, most=40)


@pytest.mark.once
@pytest.mark.parametrize("program", ["containers.cc", "odd_names.R", "odd_names.py"])
def test_any_recorded_name_finds_its_row(hotline, program):
    runner = {"R": "/usr/bin/Rscript", "py": "/usr/bin/python3"}.get(program.split(".")[1])
    command = [runner, SOURCES / program] if runner else [compile_program(SOURCES / program)]
    hotline.run("record", "-o", "s.hot", "--", *command)
    assert_names_are_found(hotline, most=15)


@pytest.mark.parametrize("view", ["report", "tree", "graph"])
def test_a_name_may_be_pasted_from_text_with_its_marks_and_cuts(client, view):
    long = "std::vector<std::basic_string<char, std::char_traits<char>>>::_M_realloc_insert"
    with MadeUpSession("s.hot") as made:
        made.add(["main", "ping", "pong", "ping", Frame("dot", inlined=True)], 10)
        made.add(["main", "walk", "walk", Frame(long, inlined=True)], 10)
        made.add(["main", "walk"], 10)

    text = client.run(view, "-s", "s.hot", env={"COLUMNS": "80"}).stdout
    cells = set(re.findall(r"(?:dot|walk|std::|p[io]ng)(?:\S| (?=\S))*", text)) - {"ping"}
    assert any("…" in cell for cell in cells) and any("(inlined)" in cell for cell in cells)
    for cell in cells:
        (name,) = names(client, "graph", cell)
        assert name[:3] == cell[:3]


def test_an_exact_name_wins_over_its_stub(client):
    with MadeUpSession("s.hot") as made:
        for name in ("malloc", "malloc@plt", "_int_malloc", "exp@plt"):
            made.add(["main", name], 10)
        made.db.execute("UPDATE functions SET symbol = replace(name, '@plt', '')")

    assert names(client, "tree -b", "malloc") == {"malloc"}
    assert names(client, "tree -b", "malloc@plt") == {"malloc@plt"}
    assert "this is only the stub" in client.run("tree", "-s", "s.hot", "exp").stdout


def test_a_name_finds_every_alias_and_ifunc_version(hotline):
    program = compile_program(SOURCES / "library_calls.c", "-fno-builtin")
    hotline.run("record", "-o", "s.hot", "--", program)

    assert names(hotline, "annotate", "__nickname") == {"proper"}
    assert "malloc" in names(hotline, "tree -b", "malloc")
    for name, module in (("memcpy", "libc.so.6"), ("exp", "libm.so.6")):
        tree = hotline.json("tree", "-b", "-s", "s.hot", "--module", module, "--depth=1", name)
        assert not any("@plt" in row["function"] for row in tree["rows"])
        assert_above(sum(row["total_pct"] for row in tree["rows"]), 10)

    notes = hotline.json("graph", "-s", "s.hot", "memcpy")["session"]["notes"]
    assert any(note.startswith("memcpy in libc.so.6 runs as ") for note in notes)

    hotline.run("save", "-s", "s.hot", "-o", "copy.hot")
    with closing(sqlite3.connect("copy.hot")) as db:
        assert ("__nickname",) in db.execute("SELECT aliases FROM functions")


@pytest.mark.once
@pytest.mark.parametrize(
    "source, compiler", [("regions.c", "gcc"), ("regions.c", "clang"), ("regions.f90", None)]
)
def test_a_function_is_shown_with_its_parallel_regions(hotline, source, compiler):
    program = compile_program(SOURCES / source, "-fopenmp", compiler=compiler)
    hotline.run("record", "-o", "s.hot", "--", program)

    rows = hotline.json("annotate", "-s", "s.hot", "solve")["rows"]
    assert any(row["self_samples"] and " hot" in (row["source"] or "") for row in rows)
    assert "is a parallel region of" in hotline.run("graph", "-s", "s.hot", "solve").stdout


def test_a_region_is_found_whose_function_has_no_sample(client):
    with MadeUpSession("s.hot") as made:
        made.add(["start_thread", "m::tri._omp_fn.0"], 10)
        made.add(["main", "m::hist", "m::hist._omp_fn.1"], 10)

    assert names(client, "tree -b", "tri") == {"m::tri._omp_fn.0"}
    assert names(client, "tree -b", "hist") == {"m::hist"}
    assert names(client, "graph", "hist") == {"m::hist", "m::hist._omp_fn.1"}
    assert names(client, "graph", "hist._omp_fn.1") == {"m::hist._omp_fn.1"}


def test_each_match_is_listed_hottest_first(client):
    with MadeUpSession("s.hot") as made:
        for count, name in enumerate(("parse_a", "parse_b", "other"), 1):
            made.add(["main", name], count)

    assert names(client, "graph", "^parse") == {"parse_a", "parse_b"}
    text = client.run("annotate", "-s", "s.hot", "^parse").stdout
    assert re.findall(r"^(\w+) in program", text, re.M) == ["parse_b", "parse_a"]
    text = client.run("annotate", "-s", "s.hot", "^parse", "-n", 1).stdout
    assert "parse_a" not in text and "1 more match" in text
    assert (
        "no function that was sampled is called oth"
        in client.run("tree", "-s", "s.hot", "oth").stdout
    )


def test_a_name_in_brackets_is_never_taken_for_an_expression(client):
    with MadeUpSession("s.hot") as made:
        made.add(["main", "tools[[2]]"], 10, process="other", pid=7)
        made.add(["cut", "tools2]"], 10, truncated=True)

    for query, words in (("[truncated]", "no function"), ("tools[[2]]", "none of the stacks")):
        refused = client.run("annotate", "-s", "s.hot", "--process=program", query, status=1)
        assert words in refused.stderr
