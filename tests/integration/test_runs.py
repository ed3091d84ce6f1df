"""`record --repeat`: several runs of a command in one session, which keeps them apart."""

import signal
from pathlib import Path

import pytest

from support.counts import calls, notes
from support.programs import PIPES, compile_program
from support.sampled import assert_samples, assert_seconds
from support.service import children, is_running

pytestmark = pytest.mark.recording

# Each run learns its number from a file.
NEXT_RUN = "n=1; [ ! -e n ] || read n <n; echo $((n + 1)) >n"

RUNS = """
    SELECT id, start_ns, end_ns, cpu_time_ns,
      (SELECT total FROM run_totals WHERE run_id = runs.id AND event_id = 1) AS total,
      (SELECT sum(count) FROM samples JOIN threads ON threads.id = thread_id
         JOIN processes ON processes.id = process_id
         WHERE run_id = runs.id AND event_id = 1) AS samples
    FROM runs
"""


@pytest.fixture
def spin(folder):
    return compile_program("recording/spin.c")


def runs(hotline, *arguments):
    return hotline.json("sql", *arguments, RUNS)["rows"]


def test_each_run_has_its_own_times_totals_and_samples(hotline, spin):
    hotline.run("record", "--repeat", 3, "sh", "-c", f"{NEXT_RUN}; {spin} 0.$n; sleep 0.2")
    rows, session = runs(hotline), hotline.session()

    times = [time for row in rows for time in (row["start_ns"], row["end_ns"])]
    assert [row["id"] for row in rows] == [1, 2, 3] and times == sorted(times)
    assert sum(row["samples"] for row in rows) == session["samples"]
    assert session["target"] == "sh (3 runs)"
    assert sum(row["cpu_time_ns"] for row in rows) / 1e9 == pytest.approx(
        session["cpu_s"], abs=1e-3
    )
    for row in rows:
        true_s = row["id"] / 10
        assert (row["end_ns"] - row["start_ns"]) / 1e9 >= true_s + 0.2
        assert_samples(row["samples"], true_s)
        assert_seconds(row["cpu_time_ns"] / 1e9, true_s, hotline.stolen_s())


def test_a_child_that_outlives_its_run_still_belongs_to_it(hotline, spin):
    first = f"{{ read go <go; {spin} 0.3; echo >done; }} &"
    script = f"{NEXT_RUN}; if [ $n = 1 ]; then mkfifo go done; {first} else echo >go; cat done; fi"
    hotline.run("record", "--repeat", 2, "sh", "-c", script)

    one, two = runs(hotline)
    assert two["cpu_time_ns"] < one["cpu_time_ns"] / 5
    assert_samples(one["samples"], 0.3)


def test_a_plain_launch_is_one_run_and_an_attach_none(hotline, processes):
    hotline.run("record", "-e", "page-faults", "sleep", 0.2)
    [row] = runs(hotline)
    assert row["end_ns"] - row["start_ns"] >= 2e8 and row["total"] > 10

    hotline.run("record", hotline.build / "hotline", "stop")
    assert [row["end_ns"] for row in runs(hotline)] == [None]
    hotline.run("record", "-p", processes.start("cat", **PIPES).pid, "-d", "1ms")
    assert runs(hotline) == []


def test_a_failing_run_is_the_last_and_gives_its_exit_code(hotline):
    script = f"{NEXT_RUN}; [ $n != 2 ] || exit 7"
    hotline.run("record", "--repeat", 5, "sh", "-c", script, status=7)

    assert Path("n").read_text() == "3\n" and len(runs(hotline)) == 2
    assert "only 2 of the 5 runs" in notes(hotline)
    assert hotline.session()["target"] == "sh (2 of 5 runs)"
    assert hotline.json("sql", "SELECT name FROM processes")["rows"] == [{"name": "sh"}] * 2


def test_a_signal_ends_the_run_and_those_that_wait(hotline, processes):
    recording = hotline.start(processes, "--repeat", 4, "sh", "-c", "echo; exec cat", **PIPES)
    recording.stdout.readline()
    held = children(recording.pid)
    recording.terminate()

    assert recording.wait() == 128 + signal.SIGTERM
    assert len(held) == 4 and not any(map(is_running, held)) and len(runs(hotline)) == 1


@pytest.mark.once
def test_each_run_starts_as_the_first_did(hotline, spin):
    """The end of `hotline resume` is in the figures, and the sanitizers make that long."""
    Path("input").write_text("line\n")
    script = f"cat; {spin} 0.2; {hotline.build}/hotline resume; {spin} 0.1"
    with open("input") as file:
        result = hotline.run("record", "--repeat", 2, "--paused", "sh", "-c", script, stdin=file)

    assert result.stdout == "line\n" * 2
    for row in runs(hotline):
        assert_samples(row["samples"], 0.1)
        assert_seconds(row["cpu_time_ns"] / 1e9, 0.1, hotline.stolen_s())


def test_every_run_is_counted_from_its_start(hotline, spin):
    hotline.run("record", "--repeat", 3, "--count", "^main$", spin, 0.001)
    assert calls(hotline) == {"main": 3}


def test_the_critical_path_of_several_runs_says_whose_it_is(hotline):
    assert "the first run's" in hotline.run("record", "--threads", "--repeat", 2, "true").stderr


def test_a_merge_keeps_the_runs_that_it_has_whole(hotline, spin):
    hotline.run("record", "--repeat", 2, "sh", "-c", f"{NEXT_RUN}; {spin} 0.1; sleep $((n - 1))")
    hotline.run("record", "--repeat", 2, spin, 0.1)
    hotline.run("save", "-s", 1, "-s", 2, "-o", "both.hotline")

    def figures(*arguments):
        return [
            (row["end_ns"] - row["start_ns"], row["cpu_time_ns"], row["total"], row["samples"])
            for row in runs(hotline, *arguments)
        ]

    assert figures("-s", "both.hotline") == figures("-s", 1) + figures("-s", 2)

    # This range begins in the last run of the first session.
    [row] = hotline.json("sql", "-s", 1, "SELECT started_ns FROM session")["rows"]
    since = f"@{(row['started_ns'] + runs(hotline, '-s', 1)[1]['end_ns']) // 10**9}"
    hotline.run("save", "-s", "both.hotline", "--since", since, "-o", "cut.hotline")
    assert [figure[:3] for figure in figures("-s", "cut.hotline")] == [
        figure[:3] for figure in figures("-s", 2)
    ]
