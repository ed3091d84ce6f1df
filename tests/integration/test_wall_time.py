"""--time-kind in every view, the wall time in diff, and the advice to record threads."""

from collections import Counter
from pathlib import Path

import pytest
from pytest import approx

from support.exports import pprof
from support.made_up import MadeUpSession
from support.programs import compile_program
from support.schedules import UNKNOWN, MadeUpSchedule, write_hand_over, write_ping_pong

pytestmark = pytest.mark.threads

WAIT, WALL = (("-s", "s.hot", "--time-kind", kind) for kind in ("wait", "wall"))


@pytest.fixture
def hand_over(folder):
    write_hand_over("s.hot")


def seconds(client, *arguments, key="function"):
    return {row[key]: row["self_s"] for row in client.rows(*arguments) if row["self_s"]}


def test_waiting_time_is_the_time_blocked_and_no_more(client, hand_over):
    assert seconds(client, *WAIT) == approx({"sem_wait": 2.5, "[waiting, no stack]": 5})
    assert client.shares(*WAIT)["sem_wait"] == approx(100 / 3)
    assert "waiting time: 7.50 s, summed over all threads" in client.run("report", *WAIT).stdout
    assert client.json("report", *WAIT)["session"]["time_kind"] == "wait"


def test_wall_time_has_every_moment_of_every_thread(client, hand_over):
    assert seconds(client, *WALL, "--by", "thread", key="thread") == approx(
        {"program": 5, "worker": 2.5, "idler": 5}
    )
    assert seconds(client, *WALL, "--thread", "worker") == approx({"solve": 2, "[runnable]": 0.5})


def test_waits_are_cut_at_both_ends_of_a_range(client, hand_over):
    main = ("--thread", "100")

    assert seconds(client, *WAIT, *main, "--time", "1234ms..2001ms") == approx({"sem_wait": 0.767})
    assert seconds(client, *WALL, *main, "--time", "3s..4.25s") == approx(
        {"sem_wait": 0.5, "[runnable]": 0.5, "[on a CPU, not sampled]": 0.25}
    )
    assert client.rows(*WALL, "--time", "9s..") == []


def test_lost_events_are_in_wall_time_and_are_not_called_waits(client):
    with MadeUpSchedule("s.hot", 1, lost_switches=12) as session:
        session.wait(session.life(0, 1), UNKNOWN, 0, 1)

    assert seconds(client, *WALL) == approx({"[not recorded]": 1})
    assert seconds(client, *WAIT) == {}
    assert "12 events of the scheduler were lost" in client.run("report", *WAIT).stdout


def test_every_view_shows_the_kind_of_time_that_was_asked_for(client, hand_over):
    lines = {row["line"]: row for row in client.json("annotate", "main", *WAIT)["rows"]}
    assert lines[7]["total_pct"] == approx(100 / 3)

    for view in ("tree", "graph"):
        assert "sem_wait" in client.run(view, *WAIT).stdout
        assert "sem_wait" not in client.run(view, "-s", "s.hot").stdout
    for name in ("flame.svg", "calls.dot", "callgrind.out"):
        client.run("export", *WALL, "-o", name)
        assert "wall time: 12.5 s" in Path(name).read_text()
        assert "[runnable]" in Path(name).read_text()


@pytest.mark.once
def test_pprof_reads_waiting_time_as_its_default_measure(client, hand_over):
    client.run("export", *WAIT, "-o", "wait.pb.gz")
    top = pprof("wait.pb.gz", "-top", "-unit=ms")

    assert "Type: wait" in top and "of 7500ms total" in top
    client.run("export", *WALL, "-o", "wall.pb.gz")
    assert "of 12500ms total" in pprof("wall.pb.gz", "-top", "-unit=ms")


def test_folded_stacks_count_microseconds_however_short_the_waits(client):
    write_ping_pong("s.hot", rounds=7)

    assert client.stacks(*WAIT) == {("program", "main", "exchange"): 2 * 7 * 4}


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        (["--time-kind", "wall"], 1, "Record again with --threads"),
        (["--time-kind", "idle"], 2, "Use cpu, wait or wall"),
        (["--time-kind", "wait", "--cpu", "0"], 2, "cannot be split by CPU"),
        (["--time-kind", "wall", "--by", "thread,cpu"], 2, "cannot be split by CPU"),
    ],
)
def test_time_that_a_session_cannot_give_is_refused(client, arguments, status, message):
    with MadeUpSession("s.hot") as session:
        session.add(["main"], 1)

    assert message in client.run("report", "-s", "s.hot", *arguments, status=status).stderr


def test_a_real_program_has_its_lifetimes_and_its_sleeps(hotline):
    program = compile_program("recording/scripted.c", "-D_GNU_SOURCE")
    hotline.run("record", "--threads", "-o", "s.hot", program, "kinds")
    lifetimes, waits = Counter(), Counter()
    for thread in hotline.json("threads", "-s", "s.hot")["threads"]:
        lifetimes[thread["tid"]] += thread["lifetime_s"]
        waits[thread["tid"]] += thread["wait_s"]

    assert seconds(hotline, *WALL, "--by", "thread", key="tid") == approx(lifetimes, abs=1e-6)
    assert seconds(hotline, *WAIT, "--by", "thread", key="tid") == approx(waits, abs=1e-6)
    slept_us = sum(us for stack, us in hotline.stacks(*WAIT).items() if "usleep" in stack)
    assert slept_us / 1e6 == approx(6 * 0.2, abs=0.12 + hotline.stolen_s())


def test_diff_compares_wall_time_and_the_critical_path(client):
    write_hand_over("slow.hot", solving=2)
    write_hand_over("fast.hot", solving=0.5)
    document = client.json("diff", "slow.hot", "fast.hot")
    path = document["critical_path"]

    assert document["wall"] == approx(dict(before_s=5, after_s=3.5, change_pct=-30))
    assert (path["before_s"], path["after_s"]) == approx((5, 3.5))
    assert path["states"]["runnable"] == approx(dict(before_s=1, after_s=1, change_pct=0))
    assert path["functions"][0]["function"] == "solve"
    assert path["functions"][0]["before_s"] > path["functions"][0]["after_s"] + 1

    text = client.run("diff", "slow.hot", "fast.hot").stdout
    assert "wall time: 5.00 s before, 3.50 s after (-30.0%)" in text
    assert "on the critical path" in text

    waits = client.json("diff", "slow.hot", "fast.hot", "--time-kind", "wait")["rows"]
    assert {row["function"]: row["after_s"] for row in waits if row["significant"]} == approx(
        {"sem_wait": 1, "[waiting, no stack]": 3.5}
    )


@pytest.mark.parametrize("kind", ["wait", "wall"])
def test_a_short_measured_time_is_not_taken_for_sampling_noise(hotline, kind):
    for name, seconds in ("before.hot", 0.1), ("after.hot", 0.2):
        hotline.run("record", "--threads", "-F", 49, "-o", name, "sleep", seconds)
    diff = ("diff", "before.hot", "after.hot", "--time-kind", kind)

    assert "grew from" in hotline.run(*diff, "--fail-above", 5, status=1).stderr


def test_a_range_with_a_pause_is_not_taken_for_recorded_wall_time(client):
    start = 1_798_164_000
    with MadeUpSchedule("s.hot", 9, started_ns=start * 10**9) as session:
        session.wait(session.life(0, None), UNKNOWN, 4, 3)
        session.insert("gaps", start_ns=4 * 10**9, end_ns=7 * 10**9)
        session.run(["main"], 0, 4)
        session.run(["main"], 7, 9)

    def diff(*ranges, status):
        ranges = [f"@{start + since}..@{start + until}" for since, until in ranges]
        return client.run("diff", *WALL, *ranges, "--fail-above", 5, status=status).stderr

    diff((0, 4), (7, 9), status=0)
    assert "with a pause in it" in diff((0, 2), (2, 9), status=1)
    assert "with a gap there" in diff((0, 2), (5, 6), status=1)


def test_a_pause_is_no_reason_to_suggest_threads(client):
    with MadeUpSession("s.hot", mode="attach", cpu_time_ns=10**9) as session:
        session.insert("gaps", start_ns=10**9, end_ns=10 * 10**9)
        session.add(["main"], 1000)
    assert "--threads" not in client.run("report", "-s", "s.hot").stdout


def test_diff_has_no_wall_time_unless_both_sessions_do(client, hand_over):
    with MadeUpSession("plain.hot") as session:
        session.add(["main"], 1)
    document = client.json("diff", "s.hot", "plain.hot")

    assert document["wall"] is document["critical_path"] is None


def test_a_target_that_mostly_waits_is_told_of_threads(hotline):
    assert "--threads" in hotline.run("record", "sleep", "1").stderr
    assert "--threads" in hotline.run("report").stdout


@pytest.mark.parametrize(
    "row",
    [
        dict(cpu_time_ns=9 * 10**9),
        dict(cpu_time_ns=10**8, mode="system"),
        dict(cpu_time_ns=10**8, lost_switches=0),
        dict(cpu_time_ns=10**6, duration_ns=10**8),
    ],
    ids=["busy", "whole-machine", "has-threads", "brief"],
)
def test_other_sessions_are_not_told_of_threads(client, row):
    with MadeUpSession("s.hot", **row) as session:
        session.add(["main"], 1)

    assert "--threads" not in client.run("report", "-s", "s.hot").stdout
