"""Octave's frames, against a program whose stacks are known. test_mex.py has a plug-in's."""

from collections import Counter
from pathlib import Path

import pytest

from support.interpreters import OCTAVES, SCRIPTS, installed, percent_among, script_stacks
from support.sampled import assert_above, assert_samples

pytestmark = pytest.mark.interpreters

CALLERS_OF_BURN = [
    (("work", 19),),
    (("work", 20), ("arrayfun", None), ("@<anonymous>", 20), ("element", 8)),
    (("work", 21), *[("recurse", 13)] * 40, ("recurse", 15)),
]


@pytest.mark.parametrize("octave", OCTAVES)
@pytest.mark.parametrize("unwind", ["auto", "copy"])
def test_functions_builtins_and_lines_are_those_of_the_program(hotline, octave, unwind):
    command = [*installed(octave), "-qf", SCRIPTS / "shapes.m"]
    hotline.run("record", "--unwind", unwind, "-o", "s.hot", "--", *command)

    stacks = script_stacks("s.hot", "work", lambda step: (step.function, step.line))
    leaves = [(), *(((name, None),) for name in ("sort", "rand", "cputime"))]
    known = {(*callers, ("burn", 5), *leaf) for callers in CALLERS_OF_BURN for leaf in leaves}
    assert stacks.most_common(1)[0][0][-1] == ("sort", None)

    rows = {row["function"]: row for row in hotline.rows("-s", "s.hot")}
    assert (rows["sort"]["module"], rows["sort"]["language"]) == ("octave", "octave")
    assert rows["burn"]["module"] == rows["shapes"]["module"] == "shapes.m"
    assert "sort(rand(100))" in hotline.run("annotate", "-s", "s.hot", "burn").stdout

    assert_above(percent_among(stacks, known), 99)
    by_line = Counter()
    for stack, count in stacks.items():
        by_line[stack[0]] += count
    for callers in CALLERS_OF_BURN:
        assert_samples(by_line[callers[0]], 0.15)


def test_a_brief_anonymous_function_is_one_row(hotline):
    Path("job.m").write_text("f = @(x) x + 1;\ns = 0;\nfor i = 1:150000\n  s = f(s);\nend\n")
    hotline.run("record", "octave-cli", "-qf", "job.m")

    rows = [row for row in hotline.rows("--by", "line") if row["function"] == "@<anonymous>"]
    assert [row["line"] for row in rows] == [1]


def test_anonymous_functions_stay_apart_and_a_package_is_in_the_name(hotline):
    Path("+geo").mkdir()
    Path("+geo/area.m").write_text("function a = area()\n  a = sort(rand(800));\nend\n")
    Path("job.m").write_text("f = @() geo.area();\ng = @() geo.area();\nf(); g();\n")
    hotline.run("record", "octave-cli", "-qf", "job.m")

    names = [row["function"] for row in hotline.rows("--focus", r"^geo\.area$")]
    assert names.count("@<anonymous>") == 2
