"""Naming a binary with 330 MB of DWARF: in the live report, and in the parts of a series."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Iterator

from daemon_usage import family
from measure import Bench, Figure, running_hotline
from support.hotline import Hotline
from support.programs import PROGRAMS, Processes, compile_program, wait_for

MEGABYTES = int(os.environ.get("HOTLINE_BENCH_DWARF_MB", 330))
PART_S = 4
LATER_PARTS = 2


def seconds_to_first_name(hotline: Hotline, pid: int) -> float:
    start = time.perf_counter()
    hotline.run("start", "-p", pid)
    wait_for(lambda: "open_work" in hotline.run("report", "--no-inline", status=None).stdout)
    seconds = time.perf_counter() - start
    hotline.run("stop")
    return seconds


def naming_costs_s(hotline: Hotline, pid: int) -> list[float]:
    """The CPU time of the workers in each part. With no unwinding, all that they do is name."""
    seconds_by_worker: dict[int, float] = {}
    totals = [0.0]
    before = set(hotline.store.glob("0/*.series/*.hotline"))

    hotline.run("start", "-p", pid, "--keep", "1h", "--rotate", f"{PART_S}s", "--unwind", "none")
    while len(totals) < 2 + LATER_PARTS:
        for member in family(hotline.daemon.pid):
            with suppress(OSError):
                if Path(f"/proc/{member}/comm").read_text() == "hotline-worker\n":
                    run_ns = Path(f"/proc/{member}/schedstat").read_text().split()[0]
                    seconds_by_worker[member] = int(run_ns) / 1e9
        if len(set(hotline.store.glob("0/*.series/*.hotline")) - before) >= len(totals):
            totals.append(sum(seconds_by_worker.values()))
        time.sleep(0.02)
    hotline.run("stop", hotline.session()["id"])
    return [later - earlier for earlier, later in zip(totals, totals[1:])]


def run(bench: Bench) -> Iterator[Figure]:
    padding = PROGRAMS / "names/large_dwarf.S"
    program = compile_program("service/busy.c", padding, f"-DMEGABYTES={MEGABYTES}")

    with running_hotline(bench) as hotline, Processes() as processes:
        pid = processes.start(program, 10**6).pid
        delays = [seconds_to_first_name(hotline, pid) for _ in range(bench.repeats)]
        yield Figure("until function names are in the live report", delays, "s", 2)

        first, *later = naming_costs_s(hotline, pid)
        yield Figure(
            "naming a later part of a series, against the first",
            [cost / first for cost in later],
            "x",
            0.1,
            f"the first took {first:.2f} s",
        )
