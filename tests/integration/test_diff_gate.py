"""hotline diff as a check in CI: what it judges by, and what it says that it could not tell."""

import random
import re
import sqlite3
import sys
from contextlib import closing
from math import sqrt
from pathlib import Path

import pytest
from pytest import approx

from support.made_up import Frame, MadeUpSession
from support.programs import compile_program
from support.sampled import assert_sampled
from support.schedules import SLEEP, MadeUpSchedule

pytestmark = pytest.mark.views

PAIR = ("diff", "a.hot", "b.hot")


def write(path, *runs, sleep_ms=0, is_measured=True, statuses=()):
    """Each run has the milliseconds of each function, and a process of its own. The last runs
    have the exit statuses, of which None is for one that had not ended."""
    Path(path).unlink(missing_ok=True)
    cpu_ns = [round(sum(run.values()) * 1e6) for run in runs]
    statuses = [0] * (len(runs) - len(statuses)) + list(statuses)
    with MadeUpSession(path, cpu_time_ns=sum(cpu_ns) if is_measured else None) as session:
        for number, (run, ns, status) in enumerate(zip(runs, cpu_ns, statuses), 1):
            start = number * 10**10
            end = None if status is None else start + ns + sleep_ms * 10**6
            times = dict(start_ns=start, end_ns=end, exit_status=status)
            session.insert("runs", **times, cpu_time_ns=ns if is_measured else None)
            for function, ms in run.items():
                session.add([function], round(ms), pid=100 + number)
        session.db.execute("UPDATE processes SET run_id = pid - 100")


def even(ms):
    return dict.fromkeys("abcd", ms / 4)


def gate(client, *options, status=None):
    return client.run(*PAIR, "--fail-above", 5, *options, status=status)


@pytest.mark.once
def test_twenty_pairs_of_noisy_runs_are_judged_right(client):
    """The runs vary by 4%, which is several times their sampling noise."""
    chance = random.Random(17)

    def fails(ms):
        for path, mean in ("a.hot", 20_000), ("b.hot", ms):
            write(path, *(even(chance.gauss(mean, 0.04 * mean)) for _ in range(5)))
        return gate(client).returncode

    assert sum(fails(20_000) for _ in range(20)) <= 1
    assert sum(fails(23_000) for _ in range(20)) >= 19


@pytest.mark.parametrize(
    "before_runs, after_runs, t", [(5, 5, 2.896), (5, 2, 3.365), (3, 1, 6.965)]
)
def test_the_resolution_of_runs_is_that_of_students_table(client, before_runs, after_runs, t):
    offsets = {1: [0], 2: [-50, 50], 3: [-50, 0, 50], 5: [-100, -50, 0, 50, 100]}
    write("a.hot", *(even(1000 + ms) for ms in offsets[before_runs]))
    write("b.hot", *(even(1100 + ms) for ms in offsets[after_runs]))
    squares = sum(ms**2 for ms in offsets[before_runs] + offsets[after_runs])
    error = sqrt(squares / (before_runs + after_runs - 2) * (1 / before_runs + 1 / after_runs))

    document = client.json(*PAIR)
    assert (document["before_runs"], document["after_runs"]) == (before_runs, after_runs)
    assert (document["total"]["before_s"], document["total"]["after_s"]) == approx((1, 1.1))
    assert sum(row["after_s"] for row in document["rows"]) == approx(1.1)
    assert document["resolution_pct"] == approx(t * error / 10, abs=0.02)

    result = gate(client, status=0)
    assert "coarser than --fail-above 5" in result.stderr and "more runs" in result.stderr
    assert f"between {before_runs} and {after_runs} runs" in result.stdout


def test_a_row_is_judged_by_its_own_spread(client):
    write("a.hot", *({"steady": 2000, "erratic": ms} for ms in (1000, 5000, 3000)))
    write("b.hot", *({"steady": 2600, "erratic": ms} for ms in (2000, 6000, 4000)))

    rows = client.json(*PAIR)["rows"]
    assert {row["function"]: row["significant"] for row in rows} == dict(steady=True, erratic=False)
    assert gate(client, status=1).stderr.startswith("hotline: steady grew from 2.00 s to 2.60 s")
    assert not any(row["significant"] for row in client.json(*PAIR, "--normalize")["rows"])


@pytest.mark.parametrize(
    "later_ms, is_significant, status",
    [
        ([1300, 1310, 1320, 1330, 6000], True, 1),
        ([1300, 1310, 6000], False, 0),  # too few runs for their order to tell
        ([1000, 1010, 1020, 1030, 6000], False, 0),
        ([1045, 1046, 1047, 1048, 6000], True, 0),  # only the slow run is beyond 5%
    ],
)
def test_one_slow_run_neither_hides_a_regression_nor_makes_one(
    client, later_ms, is_significant, status
):
    write("a.hot", *(even(ms) for ms in (1000, 1010, 1020, 1030, 1040)))
    write("b.hot", *(even(ms) for ms in later_ms))

    assert client.json(*PAIR)["total"]["significant"] == is_significant
    gate(client, status=status)


@pytest.mark.parametrize(
    "runs, rows, first_ms, expected",
    [(5, 1, 900, False), (8, 1, 900, True), (8, 40, 900, False), (8, 1, 0, False)],
)
def test_the_order_of_a_rows_runs_counts_only_beyond_the_chance_of_all_rows(
    client, runs, rows, first_ms, expected
):
    others = {f"other{number}": 10 for number in range(rows)}
    later = [{"f": ms} if ms else {} for ms in [first_ms, *[900] * (runs - 2), 9000]]
    write("a.hot", *[{"f": 500} | others] * runs)
    write("b.hot", *(run | others for run in later))

    [row] = [row for row in client.json(*PAIR)["rows"] if row["function"] == "f"]
    assert row["significant"] == expected


@pytest.mark.parametrize("scale, b_ms, status", [(1, 290, 1), (1, 200, 0), (400, 290, 0)])
def test_only_a_clear_fall_of_the_total_excuses_a_row(client, scale, b_ms, status):
    write("a.hot", {"a": 200 * scale, "b": 800 * scale})
    write("b.hot", {"a": 690 * scale, "b": b_ms * scale})

    assert client.json(*PAIR)["total"]["significant"]
    assert gate(client, status=status).stderr.startswith("hotline: a grew") == bool(status)


@pytest.mark.parametrize(
    "earlier, later, status, words",
    [
        ([0, 0], [0, 139], 1, "run 2 of the later session ended with exit status 139"),
        ([0, 0], [None], 1, "the command of the later session had not ended"),
        ([1], [2], 1, "exit status 2"),
        ([0, 1], [0, 1], 1, "exit status 1"),
        ([1], [1], 0, "warning: the command of the later session ended with exit status 1"),
        ([0, 1], [0, 0], 0, "warning: run 2 of the earlier session"),
        ([None], [None], 0, ""),
    ],
)
def test_a_run_that_failed_does_not_pass_quietly(client, earlier, later, status, words):
    for path, statuses in ("a.hot", earlier), ("b.hot", later):
        write(path, *[even(1000)] * len(statuses), statuses=statuses)

    result = gate(client, status=status)
    assert words in result.stderr and bool(words) == bool(result.stderr)
    assert bool(words) == bool(client.json(*PAIR)["notes"])


def test_growth_from_nothing_has_no_percentage(client):
    write("a.hot", {"a": 0.0000001})
    write("b.hot", even(100))
    with closing(sqlite3.connect("a.hot", isolation_level=None)) as db:
        db.execute("UPDATE samples SET count = 1")

    result = gate(client, "--all", status=1)
    assert "grew from 0 s to 100 ms;" in result.stderr
    assert not re.search("(inf|nan)%", result.stdout)


def write_sleepers(path, threads, seconds, runs=1):
    with MadeUpSchedule(path, runs * seconds) as session:
        for run in range(runs):
            start, end = run * seconds, (run + 1) * seconds
            times = dict(start_ns=round(start * 1e9), end_ns=round(end * 1e9))
            session.insert("runs", **times, exit_status=0)
            for tid in range(threads):
                life = session.life(start, end, pid=101 + run, tid=101 + run + 100 * tid)
                session.wait(life, SLEEP, start, seconds, stack=["io"])
        session.db.execute("UPDATE processes SET run_id = pid - 100")


@pytest.mark.parametrize("runs", [1, 3])
def test_the_wall_time_of_threads_is_judged_as_it_elapsed_too(client, runs):
    write_sleepers("a.hot", 4, 0.1, runs)
    write_sleepers("b.hot", 1, 0.4, runs)

    failure = gate(client, "--measure=wall", status=1).stderr
    assert "the wall time grew from 100 ms to 400 ms, by 300.0%;" in failure
    assert "not judge with filters" in gate(client, "--measure=wall", "--focus=io", status=0).stderr
    client.run("diff", "b.hot", "a.hot", "--measure=wall", "--fail-above=5")


@pytest.mark.parametrize(
    "seconds, runs, status, advice",
    [(0.05, 1, 0, "a longer run"), (0.5, 1, 0, "several runs with --repeat"), (0.5, 3, 1, "grew")],
)
def test_the_way_to_a_finer_resolution_leads_there(client, seconds, runs, status, advice):
    write_sleepers("a.hot", 1, seconds, runs)
    write_sleepers("b.hot", 1, seconds * 1.07, runs)
    assert advice in gate(client, "--measure=wait", status=status).stderr


def test_a_measured_total_is_not_judged_as_if_it_were_sampled(client):
    write("a.hot", even(500))
    write("b.hot", even(575))
    assert "the total grew" in gate(client, status=1).stderr
    assert client.json(*PAIR)["resolution_pct"] == approx(1, abs=0.02)
    assert "record --repeat" in client.run(*PAIR).stdout

    # A filter leaves only samples to go by.
    assert "coarser" in gate(client, "--ignore", "^a$", status=0).stderr

    write("b.hot", even(575), is_measured=False)
    result = gate(client, status=0)
    assert "coarser" in result.stderr and "higher -F" in result.stdout
    assert "of the 4 compared, the largest would have had to change by" in result.stdout


def test_a_sampled_total_is_significant_just_beyond_its_resolution(client):
    write("a.hot", even(4000), is_measured=False)
    write("b.hot", even(4000), is_measured=False)
    least_ms = 4000 * (1 + client.json(*PAIR)["resolution_pct"] / 100)

    for ms, expected in (least_ms - 6, False), (least_ms + 6, True):
        write("b.hot", even(ms), is_measured=False)
        assert client.json(*PAIR)["total"]["significant"] == expected


def test_wall_time_is_always_shown_and_can_be_the_gate(client):
    write("a.hot", even(500))
    write("b.hot", even(500), sleep_ms=200)

    result = gate(client, status=0)
    assert "wall time: 500 ms before, 700 ms after (+40.0%)" in result.stdout
    assert "only with --measure wall" in result.stderr
    assert "wall time grew from 500 ms to 700 ms" in gate(client, "--measure=wall", status=1).stderr

    document = client.json(*PAIR, "--measure=wall")
    assert document["wall"]["after_s"] == document["total"]["after_s"] == 0.7
    assert document["after"]["measure"] == dict(name="wall", unit="seconds")
    assert {document["total"][f"after_{key}"] for key in ("pct", "samples", "events")} == {None}
    for narrowing in ("--focus", "a"), ("--time", "1s..2s"), ("--normalize",):
        assert "--threads" in gate(client, "--measure=wall", *narrowing, status=1).stderr


def test_by_module_sums_its_functions(client):
    write("a.hot", {Frame(name, "libz.so"): 500 for name in "xy"} | {"main": 1000})
    write("b.hot", {Frame(name, "libz.so"): 800 for name in "xz"} | {"main": 400})

    rows = client.json(*PAIR, "--by=module")["rows"]
    assert {row["module"]: (row["before_s"], row["after_s"]) for row in rows} == {
        "libz.so": (1, 1.6),
        "program": (1, 0.4),
    }
    assert "function" not in rows[0]
    assert gate(client, "--by=module", status=1).stderr.startswith("hotline: libz.so grew")


def test_markdown_has_the_verdict_and_keeps_names_as_text(client):
    name = "a|b `c` <img src=x>\n[d](e) @f"
    write("a.hot", {name: 1000, "other": 2000})
    write("b.hot", {name: 2000, "other": 1000})

    text = gate(client, "--format=markdown", status=1).stdout
    assert text.startswith("### hotline diff: failed `--fail-above 5`\n")
    assert "- `` a|b `c` <img src=x>\\x0a[d](e) @f `` grew from" in text
    assert "| `` a\\|b `c` <img src=x>\\x0a[d](e) @f `` | `program` |" in text
    table = [line for line in text.splitlines() if line.startswith("|")]
    assert [len(re.findall(r"(?<!\\)\|", line)) for line in table] == [7] * 4

    gate(client, "-o", "comment.md", status=1)
    assert Path("comment.md").read_text() == text


@pytest.mark.parametrize("path", ["d.html", "d.PDF", "d.pb.gz"])
def test_text_is_not_written_under_the_name_of_another_format(client, path):
    write("a.hot", even(100))
    write("b.hot", even(100))

    assert ".svg" in client.run(*PAIR, "-o", path, status=2).stderr and not Path(path).exists()
    client.run(*PAIR, "-o", path, "--format=text")


@pytest.mark.once
def test_real_runs_fail_the_gate_only_with_more_work_or_a_sleep(hotline):
    program = compile_program("diff/spread_work.c")

    def record(path, *arguments):
        hotline.run("record", "--repeat", 5, "-o", path, program, 10, *arguments)

    record("a.hot", 100)
    record("b.hot", 100)
    document, equal = hotline.json(*PAIR), gate(hotline)
    assert (document["before_runs"], document["total"]["measured"]) == (5, True)
    assert_sampled(equal.returncode == 0, equal.stdout)

    record("b.hot", 130)
    assert_sampled(gate(hotline).returncode == 1, hotline.run(*PAIR).stdout)

    hotline.run("record", "-o", "a.hot", "sleep", 0.01)
    hotline.run("record", "-o", "b.hot", "sleep", 1)
    assert hotline.json(*PAIR)["wall"]["after_s"] >= 1
    assert_sampled(gate(hotline, "--measure=wall").returncode == 1, hotline.run(*PAIR).stdout)


def test_each_real_run_has_its_exit_status_and_a_crash_fails_the_gate(hotline):
    def record(path, runs, *command, status):
        hotline.run("record", "--repeat", runs, "-o", path, *command, status=status)
        rows = hotline.json("sql", "-s", path, "SELECT exit_status FROM runs")["rows"]
        return [row["exit_status"] for row in rows]

    crash = "[ ! -e ran ] || kill -KILL $$; touch ran"
    assert record("a.hot", 2, "sh", "-c", "(exit 3); exec true", status=0) == [0, 0]
    assert record("b.hot", 2, "sh", "-c", crash, status=137) == [0, 137]
    assert "run 2 of the later session ended with exit status 137" in gate(hotline, status=1).stderr

    for end in "os._exit(7)", "os.execlp('sh', 'sh', '-c', 'exit 7')":
        script = f"import os, threading; threading.Thread(target=lambda: {end}).start()"
        assert record("b.hot", 1, sys.executable, "-c", script, status=7) == [7]
    assert record("b.hot", 1, "-d", "1s", "sleep", 3, status=0) == [None]
