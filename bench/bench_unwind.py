"""Time in BPF for each native stack, by the kernel's own statistics.

It includes the copies that are made before rows are loaded. It also includes turning away the
samples of other processes, so only the one CPU that the program keeps busy is sampled.
"""

import os
import subprocess
from typing import Iterator, Optional, Sequence

from bpf_time import sampler_time_ns, statistics_enabled
from measure import WORKLOADS, Bench, Figure, Word
from support.hotline import Hotline
from support.programs import compile_program

# The program goes with the recording, so the command lingers until its time has been read.
LINGER = ["sh", "-c", '"$@" >/dev/null; echo; read line', "sh"]


def microseconds_per_sample(hotline: Hotline, command: Sequence[Word], *options: str) -> float:
    cpu = max(os.sched_getaffinity(0))
    pinned = ["taskset", "-c", cpu, *command]
    words = hotline.command("record", *options, "-C", cpu, *LINGER, *pinned)
    with subprocess.Popen(
        words,
        env=hotline.env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as recording:
        assert recording.stdout
        recording.stdout.readline()
        time_ns = sampler_time_ns(hotline.daemon.pid)
        recording.communicate(b"\n")

    samples: int = hotline.json("sql", "SELECT sum(samples) AS n FROM events")["rows"][0]["n"]
    return time_ns / 1000 / samples


def run(bench: Bench) -> Iterator[Figure]:
    chain = compile_program("stacks/chain.c")
    r: list[Word] = ["Rscript", WORKLOADS / "rboot/bootstrap.R"]

    # Eight of chain.c's frames are not those of outer().
    cases: list[tuple[str, str, Sequence[Word], Optional[float]]] = [
        ("R", "auto", r, 15),
        ("R, --unwind copy", "copy", r, None),
        ("C, 20 frames", "auto", [chain, 12, 2], 3),
        ("C, 20 frames, --unwind copy", "copy", [chain, 12, 2], None),
        ("C, 20 frames, --unwind none", "none", [chain, 12, 2], None),
        ("C, 1,000 frames", "auto", [chain, 992, 2], None),
    ]

    hotline = Hotline(bench.build, bench.folder)
    hotline.start_daemon()
    try:
        with statistics_enabled():
            for name, unwind, command, target in cases:
                times = [
                    microseconds_per_sample(hotline, command, "--unwind", unwind, "--no-scripts")
                    for _ in range(bench.repeats)
                ]
                whole = hotline.session()["complete_pct"]
                yield Figure(
                    name, times, "us", target, "" if whole is None else f"{whole:.1f}% whole"
                )
    finally:
        hotline.close()
