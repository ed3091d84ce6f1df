"""The whole machine, high rates and large binaries."""

import os
import subprocess
from typing import Iterator

import daemon_usage
from bpf_time import sampler_time_ns, statistics_enabled
from measure import ROOT, WORKLOADS, Bench, Figure, measure, running_hotline
from support.hotline import Hotline
from support.programs import Processes, compile_program

SECONDS = 20


def share_of_machine(hotline: Hotline, processes: Processes) -> float:
    """In percent, from the command to the end of its summary."""
    before = daemon_usage.cpu_s(hotline.daemon.pid)
    with statistics_enabled():
        recording = hotline.start(processes, "-a", "-F", 97, "-d", "1h")
        subprocess.run(["sleep", str(SECONDS)], check=True)
        bpf_s = sampler_time_ns(hotline.daemon.pid) / 1e9
        recording.terminate()
        usage = os.wait4(recording.pid, 0)[2]
    cpu_s = (
        bpf_s + usage.ru_utime + usage.ru_stime + daemon_usage.cpu_s(hotline.daemon.pid) - before
    )
    return float(100 * cpu_s / SECONDS / (os.cpu_count() or 1))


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
            yield Figure(
                "97 Hz, all CPUs busy: share of the machine",
                [share_of_machine(hotline, processes)],
                "%",
                0.5,
                f"over {SECONDS} s",
            )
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
