"""A Fortran plug-in that Octave builds, loads, and replaces after the attach."""

import shutil
from pathlib import Path

import pytest

from support.interpreters import all_stacks
from support.programs import WORKLOADS, wait_for
from support.sampled import assert_above, assert_percent

pytestmark = pytest.mark.names

BUILD_1 = {"old_heavy": 37.5, "old_light": 12.5}
BUILD_2 = {"new_small": 5, "new_big": 45}


def record_octave(hotline, processes):
    """Returns the rows of the plug-in by their plain names, once its files have gone."""
    workload = shutil.copytree(WORKLOADS / "mex", "mex")
    octave = processes.start("octave-cli", "-q", f"{workload}/host.m")
    wait_for(Path("ready").exists, timeout=200)
    recorder = hotline.start(processes, "-p", octave.pid)
    Path("go").touch()
    assert recorder.wait(200) == 0

    shutil.rmtree(workload)
    for path in Path().glob("hotmex.*"):
        path.unlink()
    return {row["function"].split("::")[-1]: row for row in hotline.rows("--module", "hotmex.mex")}


def hottest_line(hotline, function):
    return max(hotline.json("annotate", function)["rows"], key=lambda row: row["self_samples"] or 0)


def source_line(version, number):
    return (WORKLOADS / f"mex/hotmex_v{version}.f90").read_text().split("\n")[number - 1]


def assert_shares(rows, shares):
    samples = sum(row["self_samples"] for row in rows.values())
    for name, share in shares.items():
        assert_percent(rows[name]["self_pct"], share, samples)


@pytest.mark.once
def test_the_plug_in_is_traced_to_its_hot_line(hotline, processes):
    Path("once").touch()
    rows = record_octave(hotline, processes)

    assert rows["old_heavy"]["module"] == "hotmex.mex"
    line = hottest_line(hotline, "old_heavy")
    assert line["line"] in (9, 10) and line["source"] == source_line(1, line["line"])

    stack, _ = all_stacks(hotline.session()["path"]).most_common(1)[0]
    in_octave = [(step.function, step.line) for step in stack if step.language == "octave"]
    assert in_octave == [("host", 19), ("burn", 12), ("hotmex", None)]
    assert stack[-1].file.endswith("hotmex.f90")
    assert_shares(rows, {"old_heavy": 75})


def test_both_builds_are_shown_with_their_own_shares_and_sources(hotline, processes):
    rows = record_octave(hotline, processes)

    for module, shares in (("hotmex.mex #1", BUILD_1), ("hotmex.mex #2", BUILD_2)):
        assert {rows[name]["module"] for name in shares} == {module}
    for version, name, lines in ((1, "old_heavy", (9, 10)), (2, "new_big", (20, 21))):
        line = hottest_line(hotline, name)
        assert line["line"] in lines and line["source"] == source_line(version, line["line"])
    assert any("hotmex.mex was replaced" in note for note in hotline.session()["notes"])

    stacks = hotline.stacks("--module", "hotmex.mex")
    whole = sum(
        count
        for stack, count in stacks.items()
        if "[truncated]" not in stack and any("mexfunction" in name.lower() for name in stack)
    )
    assert_above(100 * whole / stacks.total(), 99)
    assert_shares(rows, BUILD_1 | BUILD_2)
