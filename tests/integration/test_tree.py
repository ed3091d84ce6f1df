"""hotline tree, as people see it. test_properties.py checks its numbers at random."""

import pytest

from support.made_up import Frame, MadeUpSession

pytestmark = pytest.mark.views


@pytest.fixture
def tree(client):
    with MadeUpSession("s.hot") as session:
        session.add(["main", "parse", "copy"], 300)
        session.add(["main", Frame("parse", line=2)], 100)
        session.add(["main", "solve", Frame("dot", inlined=True)], 450)
        session.add(["main", "solve", "copy"], 98)
        session.add(["main", "log", "flush"], 2)
        session.add(["solve", "copy"], 50, truncated=True)

    def drawn(*options):
        """Each row's first figure, and its branch."""
        lines = client.run("tree", "-s", "s.hot", *options).stdout.splitlines()
        assert lines[1] == "95.0% whole stacks, 100% named, 0 lost"
        heading, *rows = lines[lines.index("") + 1 :]
        column = heading.index("function")
        return [f"{row[:5]} {row[column:]}" if "%" in row[:5] else row for row in rows]

    return drawn


def test_top_down_merges_call_sites_and_leaves_out_small_branches(tree):
    assert tree() == [
        "95.0% main",
        "54.8% ├ solve",
        "45.0% │ ├ dot (inlined)",
        " 9.8% │ └ copy",
        "40.0% └ parse",
        "30.0%   └ copy",
        " 5.0% [truncated]",
        " 5.0% └ solve",
        " 5.0%   └ copy",
        "branches under 0.5% of this tree are left out; --min-percent 0 shows all",
    ]
    assert " 0.2%   └ flush" in tree("--min-percent=0")
    assert tree("--depth=1") == ["95.0% main", " 5.0% [truncated]"]


def test_bottom_up_splits_self_cost_among_callers(tree):
    assert tree("--bottom-up", "copy") == [
        "44.8% copy",
        "30.0% ├ parse",
        "30.0% │ └ main",
        "14.8% └ solve",
        " 9.8%   ├ main",
        " 5.0%   └ [truncated]",
    ]
    assert tree("--bottom-up", "--depth=1")[:3] == [
        "45.0% dot (inlined)",
        "44.8% copy",
        "10.0% parse",
    ]


def test_a_small_function_has_its_whole_tree(tree):
    assert tree("log") == [" 0.2% log", " 0.2% └ flush"]


def test_a_hidden_frames_cost_moves_to_its_caller(tree):
    assert tree("solve", "--hide=dot|copy") == ["59.8% solve"]


def test_a_deep_tree_keeps_its_names_on_the_screen(client):
    with MadeUpSession("s.hot") as session:
        chain = [f"level{depth}" for depth in range(400)]
        for depth in range(300, 400):
            session.add([*chain[:depth], f"leaf{depth}"], 1)

    lines = client.run("tree", "-s", "s.hot", env={"COLUMNS": "100"}).stdout.splitlines()
    assert max(map(len, lines)) <= 100
    assert {line.split()[-1] for line in lines[4:]} >= {*chain[:399], "leaf300", "leaf399"}
