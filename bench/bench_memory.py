"""What --memory and --heap cost, beside heaptrack and gperftools, taking turns on the same work.

A slowdown is of the work's CPU time. heaptrack's includes the process that reads its output. The
two peers are so slow on the bare loop that they get fewer rounds of it.
"""

import os
from typing import Iterator

import daemon_usage
from bench_peers import Run, profile, timed
from measure import ROOT, WORKLOADS, Bench, Figure, Word, running_hotline
from support.hotline import Hotline
from support.programs import compile_program

LOOP_ROUNDS, PEERS_LOOP_SHARE = 50_000_000, 100
GPERFTOOLS: list[Word] = ["env", "LD_PRELOAD=libtcmalloc.so.4", "HEAPPROFILE=gperftools"]
HEAPTRACK: list[Word] = ["heaptrack", "-o", "heaptrack"]


def record(bench: Bench, hotline: Hotline, option: str, work: list[Word]) -> Run:
    before = daemon_usage.cpu_s(hotline.daemon.pid)

    # --heap refuses a static command, which the stopwatch is.
    run = profile(hotline.command("record", option, "env", *timed(bench, work)))
    run.own_cpu_s += daemon_usage.cpu_s(hotline.daemon.pid) - before
    return run


def compare_ours(bench: Bench, hotline: Hotline, name: str, work: list[Word]) -> Iterator[Figure]:
    targets = {"--memory": 1.15, "--heap": 1.5 if name == "bare loop" else 1.15}
    slowdowns: dict[str, list[float]] = {option: [] for option in targets}
    own: dict[str, list[float]] = {option: [] for option in targets}

    for _ in range(bench.repeats):
        alone_s = profile(timed(bench, work)).work_cpu_s
        for option in targets:
            run = record(bench, hotline, option, work)
            slowdowns[option].append(run.work_cpu_s / alone_s)
            own[option].append(run.own_cpu_s)

    for option, target in targets.items():
        remark = f"alone {alone_s:.2g} s"
        yield Figure(f"{name}: slowdown under {option}", slowdowns[option], "x", target, remark)
        yield Figure(f"{name}: own CPU time of hotline {option}", own[option], "s")


def compare_peers(bench: Bench, name: str, work: list[Word]) -> Iterator[Figure]:
    """Once each, since they differ from the work alone by far more than noise does."""
    alone_s = profile(timed(bench, work)).work_cpu_s

    for peer, command in (("heaptrack", HEAPTRACK), ("gperftools", GPERFTOOLS)):
        slowdown = profile(timed(bench, [*command, *work])).work_cpu_s / alone_s
        yield Figure(f"{name}: slowdown under {peer}", [slowdown], "x")


def run(bench: Bench) -> Iterator[Figure]:
    allocating = compile_program(ROOT / "bench/allocating.cc")

    # heaptrack follows no exec, so R is started without its shell script.
    r_home = "/usr/lib/R"
    works: dict[str, list[Word]] = {
        "C++": [allocating],
        "R": [f"{r_home}/bin/exec/R", "--no-echo", f"--file={WORKLOADS}/rboot/bootstrap.R"],
        "Python": ["/usr/bin/python3", ROOT / "bench/compiling.py"],
    }
    with running_hotline(bench) as hotline:
        os.environ["R_HOME"] = r_home
        for name, work in works.items():
            yield from compare_ours(bench, hotline, name, work)
            yield from compare_peers(bench, name, work)

        yield from compare_ours(bench, hotline, "bare loop", [allocating, LOOP_ROUNDS])
        yield from compare_peers(bench, "bare loop", [allocating, LOOP_ROUNDS // PEERS_LOOP_SHARE])
