"""hotline graph, as people see it. test_properties.py checks its numbers at random."""

import csv
import io

import pytest

from support.made_up import MadeUpSession

pytestmark = pytest.mark.views


@pytest.fixture
def graph(client):
    with MadeUpSession("s.hot") as session:
        session.add(["main", "cheap", "work"], 100)
        session.add(["main", "dear", "work"], 200)
        session.add(["main", "dear", "work", "leaf"], 300)
        session.add(["main", "even", "odd", "even", "odd"], 150)
        session.add(["main", "even", "odd", "leaf"], 50)
        session.add(["main", "again", "again", "again"], 200)
    return lambda *options: client.run("graph", "-s", "s.hot", *options).stdout


def entry(text):
    return [" ".join(line.split()) for line in text.splitlines()[4:]]


def test_a_function_stands_between_its_callers_and_callees(graph):
    assert entry(graph("work")) == [
        "10.0% 100 ms program cheap [8]",
        "50.0% 200 ms 300 ms program dear [3]",
        "[2] 60.0% 300 ms 300 ms program work [2]",
        "30.0% 300 ms program leaf [4]",
    ]


def test_recursion_counts_a_sample_once(graph):
    assert entry(graph("again")) == [
        "20.0% 200 ms program again (recursive) [7]",
        "20.0% 200 ms program main [1]",
        "[7] 20.0% 200 ms program again [7]",
        "20.0% 200 ms program again (recursive) [7]",
    ]


def test_a_cycle_is_marked_and_summed(graph):
    lines = entry(graph("odd"))
    assert "[6] 20.0% 150 ms 50 ms program odd <cycle 1> [6]" in lines
    assert lines[-1] == "cycle 1 as a whole: 2 functions, 20.0% total, 15.0% self"
    assert "cycle" not in graph("work")


def test_csv_has_a_row_for_each_line_of_an_entry(graph):
    rows = csv.DictReader(io.StringIO(graph("work", "--format=csv")))
    assert [(row["role"], row["function"], row["self_s"], row["children_s"]) for row in rows] == [
        ("caller", "dear", "0.2", "0.3"),
        ("caller", "cheap", "0.1", "0"),
        ("function", "work", "0.3", "0.3"),
        ("callee", "leaf", "0.3", "0"),
    ]


def test_text_says_what_it_leaves_out(client):
    with MadeUpSession("s.hot") as session:
        for number in range(40):
            session.add(["main", f"f{number}"], number + 1)

    lines = entry(client.run("graph", "-s", "s.hot").stdout)
    assert lines[11] == "30 more" and lines[-1].startswith("11 more;")
    assert len(entry(client.run("graph", "-s", "s.hot", "main").stdout)) == 41
