"""Where the wall time went, who waited for whom, and the critical path."""

import json
import os
import platform
import re
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest
from pytest import approx

from support.marks import once
from support.programs import PIPES, PROGRAMS, WORKLOADS, compile_program, wait_for
from support.sampled import assert_above, assert_seconds
from support.service import recorder_stopped, recorders_of

pytestmark = pytest.mark.threads

STATES = ("active_s", "spin_s", "runnable_s", "wait_s", "unknown_s")
ON_ONE_CPU = ("taskset", "-c", min(os.sched_getaffinity(0)))

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="pairs uses x86's pause")


@pytest.fixture
def scripted(folder):
    return compile_program("recording/scripted.c", "-D_GNU_SOURCE")


def go_first():
    """A finding needs a share of the wall time, so other load must not starve its program."""
    os.nice(-10)


def analyse(hotline, *command, **options):
    output = hotline.run("record", "--threads", *command, **options).stdout
    view = hotline.json("threads")
    for thread in view["threads"]:
        assert sum(thread[state] for state in STATES) == approx(thread["lifetime_s"], abs=0.001)
    return view, output


def findings(view):
    """Whether other work starved the program is up to the machine."""
    return {each["kind"]: each for each in view["findings"] if each["kind"] != "starvation"}


def labelled(view):
    return {thread["label"]: thread for thread in view["threads"]}


def path_cpu(view, key="label"):
    return {thread[key]: thread["active_s"] for thread in view["critical_path"]["threads"]}


def line_of(text):
    lines = (PROGRAMS / "recording/scripted.c").read_text().splitlines()
    return f"scripted.c:{next(n for n, line in enumerate(lines, 1) if text in line)}"


def pairs(hotline, mode):
    """Returns the view, and the CPU time that each worker's own clock gave its useful work."""
    program = compile_program(WORKLOADS / "pairs/pairs.c")
    view, output = analyse(hotline, program, mode, preexec_fn=go_first)
    return view, [float(s) for s in re.search(r"useful CPU (\S+) \+ (\S+)", output).groups()]


@on_x86
def test_spawned_pairs_show_their_churn_and_their_imbalance(hotline):
    view, (fast_s, slow_s) = pairs(hotline, "spawn")

    assert len(view["threads"]) == 43
    assert "42 short threads" in findings(view)["churn"]["text"]
    excess_s = (slow_s - fast_s) / 2
    tolerance_s = 0.1 * excess_s + hotline.stolen_s()
    assert findings(view)["imbalance"]["seconds"] == approx(excess_s, abs=tolerance_s)
    assert "sum_rows ×42" in hotline.run("threads").stdout


@on_x86
def test_a_pool_names_its_semaphores_and_puts_the_slow_worker_on_the_path(hotline):
    view, _ = pairs(hotline, "pool")
    threads, objects = labelled(view), {each["name"]: each for each in view["objects"]}

    assert objects["work_done"]["kind"] == objects["start_work"]["kind"] == "semaphore"
    assert objects["work_done"]["site"] == "pairs.c:83"
    assert (
        objects["work_done"]["waiters"]
        == objects["start_work"]["wakers"]
        == [threads["main"]["tid"]]
    )
    assert objects["work_done"]["stack"][0] == "_start"
    assert set(objects) <= {
        "work_done",
        "start_work",
        "start_work+32",
        *(n for n in objects if " " in n),
    }

    assert path_cpu(view)["pool_worker 1"] > 0.8 * sum(path_cpu(view).values())
    assert view["critical_path"]["functions"][0]["function"] == "sum_rows"
    assert view["critical_path"]["seconds"] == approx(view["wall_s"], rel=0.01)
    assert "sum_rows: pool_worker 1 " in findings(view)["imbalance"]["text"]


@on_x86
def test_a_busy_wait_shows_as_spin(hotline):
    view, (fast_s, slow_s) = pairs(hotline, "spin")
    fast, slow = labelled(view)["pool_worker 0"], labelled(view)["pool_worker 1"]

    assert "spinning" in findings(view)

    for narrowing in ("--hide", "next_round"), ("--focus", "next_round"), ("--module", "libc"):
        narrowed = hotline.json("threads", *narrowing)
        assert narrowed["threads"] == view["threads"]
        assert narrowed["critical_path"] == view["critical_path"]
        assert any("without the filters by code" in note for note in narrowed["notes"])

    def tids(name):
        return {row["tid"] for row in hotline.rows("--by", "thread", "--thread", name)}

    assert tids("pool_worker 1") == {slow["tid"]}
    assert tids("pool_worker") == {fast["tid"], slow["tid"]}

    assert_seconds(fast["active_s"], fast_s, hotline.stolen_s())
    assert_seconds(slow["active_s"], slow_s, hotline.stolen_s())
    assert_above(fast["spin_s"], 0.4 * fast_s)
    threads = hotline.json("threads", "--spin", "sum_rows")["threads"]
    assert_above(sum(thread["spin_s"] for thread in threads), 0.95 * view["cpu_s"])


@on_x86
@pytest.mark.once
def test_fair_shares_get_no_finding(hotline):
    assert findings(pairs(hotline, "fair")[0]) == {}


@pytest.mark.once
def test_openmp_shows_static_against_dynamic_scheduling(hotline):
    ray = compile_program(WORKLOADS / "ray/ray.c", "-fopenmp")

    def run(*before, **settings):
        env = {"OMP_NUM_THREADS": "2", **settings}
        return analyse(hotline, *before, ray, 2000, env=env, preexec_fn=go_first)[0]

    assert "imbalance" in findings(run(OMP_SCHEDULE="static"))

    assert "imbalance" not in findings(run(*ON_ONE_CPU, OMP_SCHEDULE="dynamic"))

    if len(os.sched_getaffinity(0)) > 1:
        view = run(OMP_SCHEDULE="static", OMP_WAIT_POLICY="active")
        assert_above(sum(thread["spin_s"] for thread in view["threads"]), 0.1 * view["cpu_s"])


def test_the_path_follows_scripted_hand_overs_and_leaves_out_a_bystander(hotline, scripted):
    view, output = analyse(hotline, scripted, "chain")

    threads = {thread["tid"]: thread for thread in view["threads"]}
    for tid, seconds in (line.split() for line in output.splitlines()):
        tolerance_s = 0.05 * float(seconds) + hotline.stolen_s()
        assert threads[int(tid)]["active_s"] == approx(float(seconds), abs=tolerance_s)

    path = hotline.json("threads", "--no-inline")["critical_path"]
    seconds = {row["function"]: row["seconds"] for row in path["functions"]}
    assert path["states"]["wait_s"] == approx(0.2, abs=0.03 + hotline.stolen_s())
    assert seconds.get("distract", 0) < 0.01 < labelled(view)["bystander"]["active_s"]
    assert not path["uncertain"]
    for name, true_s in dict(prepare=0.3, transform=0.6, publish=0.2).items():
        assert_seconds(seconds[name], true_s, hotline.stolen_s())


@pytest.mark.parametrize("libc", ["with-names", "stripped"])
def test_each_kind_of_wait_has_its_object_its_line_and_its_waker(hotline, scripted, libc):
    hide = '[ ! -d /usr/lib/debug ] || mount -t tmpfs none /usr/lib/debug; exec "$0" kinds'
    command = (
        ["unshare", "--mount", "sh", "-c", hide, scripted]
        if libc == "stripped"
        else [scripted, "kinds"]
    )
    view, _ = analyse(hotline, *command)
    objects = {}
    for each in view["objects"]:
        objects.setdefault(each["kind"], each)

    assert objects["lock"]["name"] == "table_lock"
    assert objects["condition"]["name"] == "table_changed"
    assert objects["semaphore"]["name"] in ("transformed", "prepared")
    assert objects["pipe"]["site"] == line_of("read(pipe_ends")
    assert objects["pipe"]["waker_site"] == line_of("write(pipe_ends")
    assert objects["socket"]["waker_site"] == line_of("write(socket_ends")
    for kind in ("lock", "condition", "pipe", "socket", "join"):
        assert objects[kind]["wakers"] == [labelled(view)["releaser"]["tid"]], kind
        assert objects[kind]["stack"][0] == "_start"


@pytest.mark.once
def test_a_timer_is_not_blamed_on_the_task_that_it_interrupts(hotline):
    spin = compile_program("recording/spin.c")
    script = f"{spin} 0.6 & dd if=/dev/zero of=/dev/null bs=1M count=8000 &"
    script += "for i in $(seq 20); do sleep 0.01; done; wait"
    view, _ = analyse(hotline, *ON_ONE_CPU, "sh", "-c", script)

    sleeps = [each for each in view["objects"] if each["kind"] == "sleep"]
    assert sum(each["waits"] for each in sleeps) == 20
    assert all(
        each["wakers"] == [] and each["outside_wakers"] == ["an interrupt"] for each in sleeps
    )


def path_of_ending(hotline, *command):
    hotline.run("record", "--threads", *command, status=None)
    return path_through_prepare(hotline)


def path_through_prepare(hotline):
    view = hotline.json("threads", "--no-inline")

    seconds = {row["function"]: row["seconds"] for row in view["critical_path"]["functions"]}
    assert "prepare" in seconds and seconds.get("distract", 0) < 0.01
    assert sum(seconds.values()) == approx(view["critical_path"]["seconds"], rel=0.01)
    for part in view["critical_path"]["threads"]:
        own = [thread["wait_s"] for thread in view["threads"] if thread["tid"] == part["tid"]]
        assert part["wait_s"] <= sum(own) + 0.001
    assert_seconds(seconds["prepare"], 0.3, hotline.stolen_s())
    return view, seconds


@pytest.mark.parametrize(
    "ending", ["exit", "exec", "fault", *once("abort", "undumpable-fault", "kill", "broken-pipe")]
)
def test_the_path_ends_with_the_thread_that_ended_the_program(hotline, scripted, ending):
    view, seconds = path_of_ending(hotline, scripted, "end", ending)

    # The session's counters close before a thread frees its files.
    assert view["cpu_s"] == approx(view["session"]["cpu_s"], abs=0.15)
    if ending == "exec":
        assert_seconds(seconds["transform"], 0.6, hotline.stolen_s())


@pytest.mark.parametrize("ending", ["abort", "exec"])
@pytest.mark.once
def test_the_cpu_time_of_threads_that_are_cut_short_adds_up(hotline, scripted, ending):
    view, _ = path_of_ending(hotline, scripted, "end-quickly", ending)

    assert view["cpu_s"] == approx(view["session"]["cpu_s"], rel=0.05)


@pytest.mark.parametrize("ending", ["exit", *once("fault", "kill")])
def test_a_parent_waits_for_the_thread_that_ended_its_child(hotline, scripted, ending):
    view, seconds = path_of_ending(hotline, scripted, "end-child", ending)

    wakers = [each["wakers"] for each in view["objects"] if each["site"] == line_of("wait(NULL)")]
    assert wakers == [[labelled(view)["ender"]["tid"]]]
    assert_seconds(seconds["publish"], 0.2, hotline.stolen_s())


@pytest.mark.parametrize("number", [signal.SIGKILL, *once(signal.SIGABRT)])
def test_a_child_that_is_killed_has_waited_for_its_killer(hotline, scripted, number):
    path_of_ending(hotline, scripted, "kill-child", int(number))


@pytest.mark.once
def test_an_alarm_is_not_blamed_on_the_thread_that_it_interrupts(hotline, scripted):
    view, _ = path_of_ending(hotline, *ON_ONE_CPU, scripted, "alarm")

    assert view["critical_path"]["states"]["wait_s"] == approx(0.4, abs=0.1 + hotline.stolen_s())


@pytest.mark.parametrize("number", [signal.SIGTERM, *once(signal.SIGABRT)])
def test_the_path_of_a_killed_command_is_its_work(hotline, processes, scripted, number):
    command = hotline.command("record", "--threads", scripted, "endless")
    recording = processes.start(*command, env=hotline.env, stdout=subprocess.PIPE)
    pid, _ = recording.stdout.readline(), recording.stdout.readline()
    os.kill(int(pid), number)
    recording.communicate()

    path_through_prepare(hotline)


@pytest.mark.once
def test_a_killed_thread_waits_for_the_crash_and_not_for_what_it_did_before(hotline, scripted):
    view, _ = path_of_ending(hotline, scripted, "end", "fault")

    (semaphore,) = [each for each in view["objects"] if each["kind"] == "semaphore"]
    assert semaphore["waits"] == 1 and semaphore["wakers"] == [labelled(view)["ender"]["tid"]]


def test_a_killed_thread_that_is_slow_to_go_is_not_on_the_path(hotline, scripted):
    view, _ = path_of_ending(hotline, *ON_ONE_CPU, scripted, "slow-crash")

    assert "teardown" in [each["kind"] for each in view["objects"]]


def test_a_pipelines_path_runs_through_its_slowest_stage(hotline):
    view, _ = analyse(hotline, "sh", "-c", "head -c 6000000 /dev/urandom | xz -T1 | wc -c")

    seconds = path_cpu(view, "process")
    assert seconds["xz"] > 0.8 * sum(seconds.values())


@pytest.mark.parametrize(
    "script, expected",
    [
        ("contention", "contention"),
        ("spin-lock", "spinning"),
        ("serial", "serial"),
        ("healthy", None),
    ],
)
@pytest.mark.parametrize("on_one_cpu", [False, *once(True)])
def test_findings(hotline, scripted, script, expected, on_one_cpu):
    cpus = ON_ONE_CPU if on_one_cpu else ()
    found = findings(analyse(hotline, *cpus, scripted, script, preexec_fn=go_first)[0])

    assert expected in found if expected else not found
    if script == "contention":
        assert "table_lock" in found[expected]["text"]
    if script == "serial":
        assert "imbalance" not in found
        assert found[expected]["seconds"] == approx(0.6, abs=0.09 + hotline.stolen_s())


def test_too_many_threads_for_the_cpus(hotline, scripted):
    view, _ = analyse(hotline, *ON_ONE_CPU, scripted, "crowd")
    assert set(findings(view)) == {"oversubscription"}


def test_waits_that_cross_both_ends_of_an_attach_count_with_their_stacks(
    hotline, processes, scripted
):
    target = processes.start(scripted, "idle", **PIPES)
    target.stdout.readline()
    wait_for(lambda: "pipe" in Path(f"/proc/{target.pid}/wchan").read_text())
    view, _ = analyse(hotline, "-p", target.pid, "-d", "0.5")

    assert [thread["wait_s"] for thread in view["threads"]] == approx(
        [view["session"]["duration_s"]] * 2, abs=0.001
    )
    objects = {each["kind"]: each for each in view["objects"]}
    assert objects["semaphore"]["name"] == "prepared" and "sleeper" in objects["semaphore"]["stack"]
    assert objects["pipe"]["stack"][0] == "_start" and objects["pipe"]["wakers"] == []


def test_a_pause_is_unknown_time(hotline, processes, scripted):
    target = processes.start(scripted, "idle", **PIPES)
    target.stdout.readline()
    hotline.run("start", "--threads", "-p", target.pid)
    for command in ("pause", "resume", "stop"):
        hotline.run(command)

    view = hotline.json("threads")
    assert all(thread["unknown_s"] > 0 and thread["wait_s"] > 0 for thread in view["threads"])
    assert all(thread["active_s"] < 0.01 for thread in view["threads"])
    assert sum(view["concurrency_s"]) < view["wall_s"] and "paused" in view["notes"][0]


def test_a_process_that_ends_during_a_pause_is_not_taken_to_live_on(hotline, processes):
    staying, leaving = (processes.start("cat", **PIPES) for _ in range(2))
    hotline.run("start", "--threads", "-p", f"{staying.pid},{leaving.pid}")
    hotline.run("pause")
    leaving.communicate()
    time.sleep(0.2)
    for command in ("resume", "stop"):
        hotline.run(command)

    threads = {thread["tid"]: thread for thread in hotline.json("threads")["threads"]}
    assert 0 < threads[leaving.pid]["unknown_s"] < threads[staying.pid]["unknown_s"]


def test_lost_events_are_counted_and_their_span_is_named(hotline, processes):
    program = compile_program("recording/ping_pong.c")
    target = processes.start("sh", "-c", f"read go; {program} 60000 0; echo done; read go", **PIPES)
    recording = hotline.start(processes, "--threads", "-p", target.pid)

    with recorder_stopped(hotline):
        target.stdin.write(b"\n")
        target.stdout.readline()
    wait_for(lambda: hotline.session()["samples"])
    target.stdin.close()
    assert recording.wait() == 0

    view = hotline.json("threads")
    assert view["lost_events"] > 0
    assert (
        f"{view['lost_events']} events of the scheduler were lost" in view["notes"][0]
        and " s" in view["notes"][0]
    )
    players = [thread for thread in view["threads"] if thread["process"] == "ping_pong"]
    assert len(players) == 2 and all(thread["unknown_s"] > 0 for thread in players)


def test_without_the_option_nothing_watches_the_switch_and_the_view_says_so(hotline, processes):
    recording = hotline.start(processes, compile_program("recording/spin.c"))
    (recorder,) = recorders_of(hotline.daemon)
    command = ["grep", "-rsh", "tp_name\\|attach_type", f"/proc/{recorder}/fdinfo"]
    descriptors = subprocess.run(command, capture_output=True, text=True).stdout
    recording.terminate()
    recording.wait()

    assert "sched_process_fork" in descriptors and "sched_switch" not in descriptors
    assert "--threads" in hotline.run("threads", status=1).stderr
    assert (
        "measure time"
        in hotline.run("record", "--threads", "-e", "faults", "true", status=2).stderr
    )
    assert "whole machine" in hotline.run("record", "-a", "--threads", status=2).stderr


def test_crafted_waits_give_an_error_or_an_answer(hotline, scripted):
    hotline.run("record", "--threads", "-o", "waits.hotline", scripted, "contention")
    with closing(sqlite3.connect("waits.hotline", isolation_level=None)) as db:
        db.execute("UPDATE waits SET waker_id = 1 + id % 3, waiting_ns = 0, runnable_ns = 0")
        db.execute("UPDATE waits SET start_ns = 5000000")
        assert hotline.json("threads", "-s", "waits.hotline")["critical_path"]["seconds"] > 0
        db.execute("UPDATE waits SET waiting_ns = 9223372036854775807")
        assert "damaged" in hotline.run("threads", "-s", "waits.hotline", status=1).stderr


def test_linux_6_1_follows_a_cgroup_a_disk_and_a_quota(amd64_guest, scripted):
    script = """
        mount -t cgroup2 none /sys/fs/cgroup || true
        mkdir /sys/fs/cgroup/job
        mkfifo go
        sh -c 'echo $$ >/sys/fs/cgroup/job/cgroup.procs; read go <go
               ./scripted kinds; md5sum /usr/bin/perl' &
        until grep -q . /sys/fs/cgroup/job/cgroup.procs; do sleep 0.1; done
        hotline start --threads --cgroup /job
        echo >go
        wait
        hotline stop
        hotline threads --format json >/out/view

        echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
        echo 20000 100000 >/sys/fs/cgroup/job/cpu.max
        hotline record --threads -- sh -c \\
            'echo $$ >/sys/fs/cgroup/job/cgroup.procs; exec ./scripted transform'
        hotline threads --format json >/out/throttled

        hotline record --threads -- ./blocks lock >/out/printed
        hotline report --measure wait --by object --format json >/out/objects
    """
    blocks = compile_program("explain/blocks.c")
    files = amd64_guest.run(script, {"scripted": scripted, "blocks": blocks}).files
    view, throttled = json.loads(files["view"]), json.loads(files["throttled"])

    assert "throttling" not in findings(view)
    assert list(findings(throttled)) == ["throttling"]
    assert max(throttled["findings"], key=lambda each: each["seconds"])["kind"] == "throttling"

    assert {thread["process"] for thread in view["threads"]} == {"sh", "scripted", "md5sum"}
    assert {"lock", "condition", "pipe", "socket", "sleep", "disk"} <= {
        each["kind"] for each in view["objects"]
    }
    assert all(each["wakers"] == [] for each in view["objects"] if each["kind"] == "sleep")

    names = {row["object"] for row in json.loads(files["objects"])["rows"]}
    assert {"unix door", "[eventfd]", *files["printed"].decode().splitlines()} <= names
    assert any(re.fullmatch(r"/(\w+/)*lock", name or "") for name in names)
