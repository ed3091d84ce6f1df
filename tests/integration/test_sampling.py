"""Samples go to the right thread, in the right number, and none is lost."""

import os

import pytest
from pytest import approx

from support.marks import once
from support.programs import PIPES, PROGRAMS, compile_program
from support.sampled import (
    assert_above,
    assert_percent,
    assert_samples,
    assert_seconds,
    assert_within,
)

pytestmark = pytest.mark.recording


def total_shares(hotline, *arguments):
    return {row["function"]: row["total_pct"] for row in hotline.rows(*arguments)}


@pytest.mark.parametrize("arguments", [*once([]), ["main-exits"]], ids=["main-waits", "main-exits"])
def test_attached_threads_get_their_known_shares(hotline, processes, arguments):
    program = compile_program("recording/shares.c", "-D_GNU_SOURCE")
    target = processes.start(program, *arguments, **PIPES)
    target.stdout.readline()

    recording = hotline.start(processes, "-p", target.pid, "-e", "cpu-clock")
    target.stdin.close()
    assert recording.wait() == 0

    session = hotline.session()
    assert session["cpu_s"] == approx(4, abs=0.2 + hotline.stolen_s())
    assert_samples(session["samples"], 4)
    assert_above(session["complete_pct"], 99)

    shares = {**hotline.shares("--by", "thread", key="thread"), **total_shares(hotline)}
    known = dict(first=10, second=30, late=60, tenth=10, three_tenths=30, six_tenths=60)
    for name, percent in known.items():
        assert_percent(shares[name], percent, session["samples"])


@pytest.mark.once
def test_threads_shorter_than_a_period_get_their_share_and_a_bystander_none(hotline, processes):
    processes.start(compile_program("recording/spin.c"))
    true_share = float(hotline.run("record", compile_program("recording/short_threads.c")).stdout)

    totals = total_shares(hotline)
    assert "spin" not in totals
    assert set(hotline.shares("--by", "process", key="process")) == {"short_threads"}

    measured = 100 * totals["short_work"] / (totals["short_work"] + totals["long_work"])
    assert_percent(measured, true_share, hotline.session()["samples"])


@pytest.mark.parametrize("unwind", ["auto", *once("fp"), "copy"])
def test_a_flood_of_new_stacks_loses_no_sample_and_no_stack(hotline, unwind):
    program = compile_program("recording/new_stacks.c", "-O0")
    hotline.run("record", "-F", 5000, "-e", "cpu-clock", "--unwind", unwind, program)

    session = hotline.session()
    assert session["lost"] == 0

    stacks = hotline.stacks()
    assert sum(stacks.values()) == session["samples"]

    # A walk by frame pointers skips a caller in the two instructions that set up a frame.
    paths = [
        [f == "right" for f in s if f in ("left", "right")] for s in stacks if s[-1] == "bottom"
    ]
    whole = [turns for turns in paths if len(turns) == 24]
    assert unwind == "fp" or len(whole) == len(paths)
    assert all(t[16 + i] == t[i] ^ t[8 + i] for t in whole for i in range(8))

    assert_above(len(whole), max(5000, 0.99 * len(paths)))
    assert_above(len(stacks), 0.7 * session["samples"])
    assert_seconds(session["cpu_s"], session["samples"] / 5000, hotline.stolen_s(), hz=5000)


@pytest.mark.usefixtures("steady_machine")
def test_a_timed_capture_of_the_machine_leads_to_a_line(hotline, processes):
    target = processes.start(compile_program("recording/spin.c"))
    hotline.run("record", "-a", "-d", "1.5s")

    assert hotline.session()["duration_s"] == approx(1.5, abs=0.1)
    own = [row for row in hotline.rows("--by", "process") if row["pid"] == target.pid]
    assert own[0]["process"] == "spin"
    assert own[0]["arguments"] is None

    chosen = ["--process", target.pid]
    assert hotline.rows("--by", "module", *chosen)[0]["module"] == "spin"
    chosen += ["--module", "spin"]
    assert hotline.rows(*chosen)[0]["function"] == "spin"
    line = hotline.rows("--by", "line", *chosen)[0]
    assert line["file"] == str(PROGRAMS / "recording/spin.c") and "200000" in line["source"]
    assert_above(own[0]["self_samples"], 20)


def test_kernel_frames_sit_on_top_of_user_frames(hotline):
    hotline.run("record", "dd", "if=/dev/urandom", "of=/dev/null", "bs=64k", "count=3000")

    stacks = hotline.stacks()
    in_read = {s: n for s, n in stacks.items() if "vfs_read_[k]" in s}
    for stack in in_read:
        in_kernel = [frame.endswith("_[k]") for frame in stack]
        assert in_kernel == sorted(in_kernel) and not in_kernel[1]
    assert (
        hotline.json("sql", "SELECT max(file_offset) AS most FROM frames")["rows"][0]["most"]
        < 2**32
    )
    assert_above(sum(in_read.values()), 0.8 * stacks.total())


def test_only_the_chosen_cpus_are_sampled(hotline):
    first, *others = sorted(os.sched_getaffinity(0))
    spin = compile_program("recording/spin.c")
    script = "".join(f"taskset -c {cpu} {spin} 0.5;" for cpu in [first, *others[:1]])
    hotline.run("record", "-C", first, "sh", "-c", script)

    (row,) = hotline.rows("--by", "cpu")
    assert row["cpu"] == first
    assert_samples(row["self_samples"], 0.5)
    assert_seconds(row["self_s"], 0.5, hotline.stolen_s())


@pytest.mark.once
def test_the_rate_follows_the_option(hotline):
    hotline.run(
        "record", "-F", 10, "-F", 3000, "-e", "cpu-clock", compile_program("recording/spin.c"), 1
    )
    assert_samples(hotline.session()["samples"], 1, hz=3000)


def test_an_event_that_is_not_time_has_counts_and_no_seconds(hotline):
    script = "import mmap\nm = mmap.mmap(-1, 20000 * 4096)\nfor i in range(20000): m[i * 4096] = 1"
    hotline.run("record", "-e", "page-faults,cpu-clock", "/usr/bin/python3", "-c", script)

    info = hotline.json("info")
    faults = info["events"][0]
    assert 20000 <= faults["exact_total"] < 25000
    assert hotline.rows()[0]["self_s"] is None
    assert hotline.rows("--event", "cpu-clock")[0]["self_s"] > 0
    assert_within(faults["sampled_total"], faults["exact_total"], 0.2 * faults["exact_total"])


def test_counters_are_shown_only_where_they_were_measured(hotline):
    summary = hotline.run("record", compile_program("recording/spin.c"), 0.5).stderr
    row = hotline.rows()[0]

    if hotline.session()["events"] == ["cpu-clock"]:
        assert "no hardware counters" in summary and " CPI " not in summary
        assert row["cycles"] is row["instructions"] is row["cpi"] is None
        assert "cycles" in hotline.run("record", "-e", "cycles", "true", status=1).stderr
    else:
        assert row["cycles"] > 1e8


def test_no_source_stores_neither_text_nor_code(hotline):
    query = (
        "SELECT (SELECT count(*) FROM source_lines) AS text, (SELECT count(*) FROM code) AS code"
    )
    spin = compile_program("recording/spin.c")

    hotline.run("record", spin, 0.2)
    assert all(hotline.json("sql", query)["rows"][0].values())
    hotline.run("record", "--no-source", spin, 0.2)
    assert hotline.json("sql", query)["rows"] == [{"text": 0, "code": 0}]
    assert hotline.rows()[0]["line"]
