"""The whole machine, high rates and large binaries."""

import os
import subprocess
import time
from typing import Iterator

import daemon_usage
from bpf_time import all_programs_time_ns, statistics_enabled
from measure import ROOT, WORKLOADS, Bench, Figure, Word, measure, running_hotline
from support.hotline import Hotline
from support.programs import Processes, compile_program

SETTLING_S = 3
SECONDS = 20


def share_of_machine(hotline: Hotline, *options: Word) -> tuple[float, float]:
    """The percentage that a recording takes once it is under way, and the CPU time of all of it."""
    pid = hotline.daemon.pid

    def used_s() -> float:
        return daemon_usage.running_cpu_s(pid) + all_programs_time_ns(pid) / 1e9

    before_s = daemon_usage.cpu_s(pid)
    with statistics_enabled():
        hotline.run("start", "-a", *options)
        time.sleep(SETTLING_S)
        settled_s = used_s()
        time.sleep(SECONDS)
        share = 100 * (used_s() - settled_s) / SECONDS / (os.cpu_count() or 1)
        bpf_s = all_programs_time_ns(pid) / 1e9
        hotline.run("stop")
    return share, daemon_usage.cpu_s(pid) - before_s + bpf_s


def lost_pct(hotline: Hotline) -> float:
    hotline.run("record", "-a", "-F", 20000, "-d", 3)
    session = hotline.session()
    return float(100 * session["lost"] / (session["lost"] + session["samples"]))


def run(bench: Bench) -> Iterator[Figure]:
    with running_hotline(bench) as hotline:
        with Processes() as processes:
            ray = compile_program(WORKLOADS / "ray/ray.c")
            for _ in range(os.cpu_count() or 1):
                processes.start(ray, 1000000)
            share, cpu_s = share_of_machine(hotline, "-F", 97, "-d", "1h")
            remark = (
                f"{cpu_s:.2f} s of CPU time in {SETTLING_S + SECONDS} s, with its start and end"
            )
            yield Figure("97 Hz, all CPUs busy: share of the machine", [share], "%", 0.5, remark)
            yield Figure(
                "20 kHz, all CPUs busy: lost",
                [lost_pct(hotline) for _ in range(bench.repeats)],
                "%",
                0.1,
            )

        subprocess.run(["sh", WORKLOADS / "build/generate.sh", "objects"], check=True)
        with daemon_usage.watching_memory(hotline.daemon.pid) as memory:
            hotline.run("start", "-a")
            measure("make", "-s", "-j", os.cpu_count() or 1, "-C", "objects")
            hotline.run("stop")
        yield Figure("memory, recording the machine during a build", [max(memory)], "MB", 150)

        with daemon_usage.watching_memory(hotline.daemon.pid) as memory:
            hotline.run("record", "clang++", "-O2", "-c", ROOT / "bench/inlining.cc")
        yield Figure(
            "memory, recording clang with libLLVM",
            [max(memory)],
            "MB",
            150,
            f"{hotline.session()['complete_pct']:.1f}% whole",
        )
