"""Recording context switches with --threads, and analysing them."""

import os
import time
from pathlib import Path
from typing import Iterator

import daemon_usage
from bpf_time import BPF_PROG_TYPE_TRACING, sampler_time_ns, statistics_enabled
from measure import Bench, Figure, Word, measure, running_hotline
from support.programs import Processes, compile_program


def run(bench: Bench) -> Iterator[Figure]:
    program = compile_program("recording/ping_pong.c")
    cpu = max(os.sched_getaffinity(0))

    def play(switches: float, work: float, *profiler: Word) -> float:
        """Both threads are on one CPU, so that the time is their own. Returns the seconds."""
        measure(
            *profiler,
            bench.build / "stopwatch",
            "times",
            "taskset",
            "-c",
            cpu,
            program,
            int(switches / 2),
            int(work),
        )
        start, end, _ = map(float, Path("times").read_text().split())
        return end - start

    work_per_s = 2e8 / play(2, 1e8)
    with running_hotline(bench) as hotline:
        threads = hotline.command("record", "--threads")

        work = work_per_s / 10_000
        slowdowns = [
            100
            * (play(30_000, work, *threads) / play(30_000, work, *hotline.command("record")) - 1)
            for _ in range(2 * bench.repeats)
        ]
        yield Figure("10,000 switches a second: slowdown above sampling", slowdowns, "%", 5)

        # That varies by more than the target, and the kernel's own account does not.
        with statistics_enabled(), Processes() as processes:
            players = processes.start("taskset", "-c", cpu, program, 10**9, int(work))
            recording = hotline.start(processes, "--threads", "-p", players.pid)
            time.sleep(3)
            bpf_us = sampler_time_ns(hotline.daemon.pid, BPF_PROG_TYPE_TRACING) / 1000
            recording.terminate()
            recording.wait()
        switches = hotline.json("sql", "SELECT count(*) AS n FROM waits")["rows"][0]["n"]
        yield Figure("time in BPF for each switch", [bpf_us / switches], "us", 5)

        play(1e6, 0, *threads)
        waits = hotline.json("sql", "SELECT count(*) AS n FROM waits")["rows"][0]["n"]
        times = [
            measure(*hotline.command("threads")).wall_s * 1e6 / waits for _ in range(bench.repeats)
        ]
        yield Figure("analysing a million switches", times, "s", 2)

        rate = waits / hotline.session()["duration_s"]
        with daemon_usage.watching_memory(hotline.daemon.pid) as memory:
            seconds = play(60 * rate * 1e6 / waits, 0, *threads)
        row = hotline.json(
            "sql", "SELECT (SELECT max(id) FROM waits) AS waits, lost_switches FROM session"
        )["rows"][0]
        remark = f"{max(memory):.0f} MB; {row['waits'] / seconds:,.0f} a second"
        remark += f", {row['lost_switches']:,} events lost"
        yield Figure(
            "a minute of switching: memory, whole / first tenth",
            [max(memory) / max(memory[: len(memory) // 10])],
            "x",
            1.1,
            remark,
        )
