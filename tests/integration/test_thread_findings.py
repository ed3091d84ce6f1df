"""Each finding has a program that raises it and a healthy twin, on any CPUs and on one.

The programs go by their own CPU clocks, and nothing here asks for a quiet machine.
"""

import os
import sqlite3
from contextlib import closing

import pytest
from pytest import approx

from support.marks import once
from support.programs import PROGRAMS, compile_program
from support.sampled import assert_above, assert_below, assert_sampled, assert_within
from support.sampled import seconds_tolerance
from support.schedules import PREEMPTED, SLEEP, MadeUpSchedule

pytestmark = pytest.mark.threads

ON_ONE_CPU = ("taskset", "-c", min(os.sched_getaffinity(0)))

on_any_cpus_and_on_one = pytest.mark.parametrize(
    "cpus", [pytest.param((), id="any"), pytest.param(ON_ONE_CPU, id="one", marks=pytest.mark.once)]
)


@pytest.fixture(params=["gcc", "clang"])
def regions(request, folder):
    """With libgomp, and with LLVM's runtime."""
    return compile_program("threads/regions.c", "-fopenmp", compiler=request.param)


def analyse(hotline, *command, **options):
    hotline.run("record", "--threads", *command, **options)
    view = hotline.json("threads")
    return view, {finding["kind"]: finding for finding in view["findings"]}


def line_of(marker):
    lines = (PROGRAMS / "threads/regions.c").read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if f"/* {marker} */" in line)


@on_any_cpus_and_on_one
@pytest.mark.parametrize("way", ["pool", *once("barrier", "spawn")])
def test_rounds_come_from_the_hand_overs(hotline, cpus, way):
    program = compile_program("threads/rounds.c")

    found = analyse(hotline, *cpus, program, way, "even")[1]
    assert ("churn" in found) == (way == "spawn")
    assert_sampled("imbalance" not in found, found)

    flipping = analyse(hotline, *cpus, program, way, "flipping")[1]["imbalance"]
    assert_sampled("over 12 rounds, the last thread" in flipping["text"], flipping)
    assert_within(flipping["seconds"], 12 * 0.006, 0.015 + hotline.stolen_s())

    if way != "spawn":
        uneven = analyse(hotline, *cpus, program, way, "uneven")[1]["imbalance"]
        assert_sampled(" 1 finished last in 12 of 12 rounds, with" in uneven["text"], uneven)


@on_any_cpus_and_on_one
def test_each_region_has_its_line_its_time_and_its_imbalance(hotline, regions, cpus):
    view, _ = analyse(hotline, *cpus, regions, "opposite")

    assert [thread["label"] for thread in view["threads"] if thread["process"] == "regions"][
        1:
    ] == ["omp_worker"]
    places = {(row["function"], row["line"], row["threads"]) for row in view["regions"]}
    assert places == {("left", line_of("left"), 2), ("right", line_of("right"), 2)}
    assert f"left at regions.c:{line_of('left')}" in hotline.run("threads").stdout

    texts = [each["text"] for each in view["findings"] if each["kind"] == "imbalance"]
    assert_sampled(len(texts) == 2 and all("parallel region" in text for text in texts), texts)
    assert_within(
        sum(row["seconds"] for row in view["regions"]), view["wall_s"], view["wall_s"] / 6
    )
    for row in view["regions"]:
        assert_within(row["imbalance_pct"], 33, 8)
        assert_above(row["waiting_s"], 0.15)


@on_any_cpus_and_on_one
@pytest.mark.once
def test_a_slow_thread_that_changes_within_a_region_is_imbalance(hotline, regions, cpus):
    found = analyse(hotline, *cpus, regions, "flipping")[1]
    assert_sampled("imbalance" in found, found)

    found = analyse(hotline, *cpus, regions, "even")[1]
    assert_sampled("imbalance" not in found, found)


@on_any_cpus_and_on_one
@pytest.mark.once
def test_tasks_are_no_more_uneven_than_their_threads_took_them(hotline, regions, cpus):
    printed = hotline.run("record", "--threads", *cpus, regions, "tasks").stdout
    true_s = sum(map(float, printed.split()))

    view = hotline.json("threads")
    assert [row["line"] for row in view["regions"]] == [line_of("tasks")]
    claimed_s = sum(each["seconds"] for each in view["findings"] if each["kind"] == "imbalance")
    assert_below(claimed_s, true_s + seconds_tolerance(true_s + 0.001))


@on_any_cpus_and_on_one
@pytest.mark.parametrize("script", ["idle", *once("nearly-idle")])
def test_a_member_without_work_is_imbalance(hotline, regions, cpus, script):
    view, found = analyse(hotline, *cpus, regions, script, env={"OMP_WAIT_POLICY": "passive"})

    [row] = view["regions"]
    assert (row["line"], row["threads"]) == (line_of("lopsided"), 2)
    assert_sampled("imbalance" in found, view["findings"])
    assert_within(row["imbalance_pct"], 50, 8)


@on_any_cpus_and_on_one
@pytest.mark.once
def test_a_member_that_spins_without_work_gets_no_plain_all_clear(hotline, regions, cpus):
    view, found = analyse(hotline, *cpus, regions, "idle", env={"OMP_WAIT_POLICY": "active"})
    assert_sampled("imbalance" in found or "did no work" in str(view["not_seen"]), view["regions"])


@pytest.mark.once
def test_the_rest_of_a_larger_pool_is_not_in_the_team(hotline, regions):
    view, _ = analyse(hotline, regions, "large-pool", env={"OMP_WAIT_POLICY": "passive"})

    [row] = [row for row in view["regions"] if row["function"] == "left"]
    assert_sampled(row["threads"] == 2, row)
    assert_below(row["imbalance_pct"], 15)


@on_any_cpus_and_on_one
def test_a_critical_section_is_a_lock(hotline, regions, cpus):
    # LLVM's usual lock is fair, which takes a time slice for each turn unless both threads run.
    found = analyse(hotline, *cpus, regions, "short-critical", env={"KMP_LOCK_KIND": "tas"})[1]
    assert f"regions.c:{line_of('short')}" in found["contention"]["text"]
    assert " 0.00 s" not in found["contention"]["text"]

    assert "contention" not in analyse(hotline, *cpus, regions, "rare-critical")[1]


@pytest.mark.once
def test_a_wait_for_libgomps_lock_is_no_barrier_even_without_source(hotline):
    program = compile_program("threads/regions.c", "-fopenmp")
    options = dict(env={"OMP_WAIT_POLICY": "passive"})
    view, found = analyse(hotline, "--no-source", program, "long-critical", **options)

    site = f"regions.c:{line_of('long')}"
    assert {each["kind"] for each in view["objects"] if each["site"] == site} == {"lock"}
    assert site in found["contention"]["text"]


@on_any_cpus_and_on_one
def test_ranks_are_compared_and_their_polling_is_spin(hotline, cpus):
    program = compile_program("threads/ranks.c", "-l:libmpi.so.40")
    command = [*cpus, "mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    command += ["--mca", "pml", "ob1", "--mca", "btl", "self,vader", "-n", 2, program]

    found = analyse(hotline, *command, "even")[1]
    assert_sampled("imbalance" not in found, found)

    view, found = analyse(hotline, *command, "uneven")
    threads = {thread["label"]: thread for thread in view["threads"]}
    assert "between 2 MPI ranks, in compute: ranks 1 " in found["imbalance"]["text"]
    assert_within(found["imbalance"]["seconds"], 6 * 0.02, 0.03 + hotline.stolen_s())
    assert_above(threads["ranks 0"]["spin_s"], 0.05)
    assert_below(threads["ranks 0"]["active_s"], threads["ranks 1"]["active_s"] / 1.5)


def test_other_work_is_told_from_the_targets_own_threads(hotline, processes):
    spin = compile_program("recording/spin.c")

    # A real-time target gives way to nothing else, however busy the machine is.
    alone = ("chrt", "--rr", 1, *ON_ONE_CPU)
    view, found = analyse(hotline, *alone, "sh", "-c", f"{spin} 0.25 & {spin} 0.25; wait")
    assert_sampled("starvation" not in found, found)
    assert_above(view["critical_path"]["cpu_waits"]["own_threads_s"], 0.1)

    processes.start(*ON_ONE_CPU, spin, 30)
    view, found = analyse(hotline, "nice", "-n", 3, *ON_ONE_CPU, spin, 0.1)
    assert "other work had the CPU" in found["starvation"]["text"] and "throttling" not in found
    assert view["critical_path"]["cpu_waits"]["quota_s"] == 0


@pytest.mark.parametrize(
    "is_throttled, kind, words",
    [
        (1, "throttling", "CPU quota"),
        (0, "starvation", "other work"),
        (None, "starvation", "too old"),
    ],
)
def test_the_cause_of_a_wait_for_a_cpu_is_named_only_if_it_is_known(
    client, is_throttled, kind, words
):
    with MadeUpSchedule("s.hot", 2) as session:
        life = session.life(0, 2, called_exit=True)
        session.run(["main"], 0, 0.5)
        session.wait(life, PREEMPTED, 0.5, 0, 1.2, is_throttled=is_throttled)
        session.run(["main"], 1.7, 2)

    (finding,) = client.json("threads", "-s", "s.hot")["findings"]
    assert (finding["kind"], finding["seconds"]) == (kind, approx(1.2))
    assert words in finding["text"] and "60% of the critical path" in finding["text"]


@pytest.mark.parametrize("holder", ["starvation", "throttling", "own", None])
def test_a_few_threads_that_wait_for_a_cpu_do_not_hide_among_many(client, holder):
    """main, which is the critical path, and twenty more threads sleep."""
    waited = 0.6 if holder else 0.2
    with MadeUpSchedule("s.hot", 1) as session:
        session.wait(session.life(0, 1, called_exit=True), SLEEP, 0, 1)
        for tid in range(200, 220):
            session.wait(session.life(0, 1, thread="idler", tid=tid), SLEEP, 0, 1)
        for tid, name, seconds in (101, "unlucky", waited), (102, "other", waited - 0.1):
            life = session.life(0, 1, thread=name, tid=tid)
            session.wait(life, PREEMPTED, 0, 0, seconds, is_throttled=holder == "throttling")
            session.run([name], seconds, 1, thread=name, tid=tid, cpu=tid % 2)
        session.life(0, 1, thread="hog", tid=103)
        if holder == "own":
            session.run(["hog"], 0, 0.6, thread="hog", tid=103, cpu=1)

    view = client.json("threads", "-s", "s.hot")
    found = {finding["kind"]: finding["text"] for finding in view["findings"]}
    if holder == "own":
        assert "1 of 24 threads waited" in view["notes"][0] and "unlucky" in view["notes"][0]
        assert "50% of its life, other was" in found["starvation"]
    elif holder:
        assert found.keys() == {holder} and "the worst of 2" in found[holder]
        assert "for 0.60 s, or 60% of its life, unlucky was" in found[holder]
    else:
        assert not found and not view["notes"]


def test_an_all_clear_says_what_was_looked_at_and_what_was_not(client):
    with MadeUpSchedule("s.hot", 1) as session:
        for tid, function in (100, "parse"), (101, "render"):
            session.life(0, 1, tid=tid)
            session.run(["main", function], 0, 1, tid=tid, cpu=tid % 2)

    def say(*options):
        return " ".join(client.run("threads", "-s", "s.hot", *options).stdout.split())

    assert "nothing stands out" in say() and "looked at: 2 threads over 1.00 s, for lock" in say()
    assert "not seen: imbalance between threads that run different code" in say()
    assert "filters leave out" in say("--thread", 101) and "filters leave out" not in say()

    brief = say("--time", "0s..5ms")
    assert "nothing stands out" not in brief and "too little time" in brief

    with closing(sqlite3.connect("s.hot", isolation_level=None)) as db:
        db.execute("UPDATE session SET stores_source = 0")
    assert any("--no-source" in text for text in client.json("threads", "-s", "s.hot")["not_seen"])
