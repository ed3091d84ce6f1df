"""What script frames cost at 997 Hz, beside py-spy and Rprof, taking turns on the same work.

py-spy is used if it is on the PATH. A slowdown is of the work's wall time, since py-spy stops its
target at each sample.
"""

import shutil
from pathlib import Path
from typing import Iterator

from bench_peers import Run, inspect_hotline, profile, profile_with_hotline, timed
from bench_unwind import microseconds_per_sample
from bpf_time import statistics_enabled
from measure import ROOT, WORKLOADS, Bench, Figure, Word, running_hotline
from support.hotline import Hotline
from support.programs import compile_program

RBOOT = WORKLOADS / "rboot/bootstrap.R"
WORK: dict[str, list[Word]] = {
    "R": ["Rscript", RBOOT],
    "Python": ["/usr/bin/python3", ROOT / "bench/compiling.py"],
    "Octave": ["octave-cli", "-qf", ROOT / "bench/integrating.m"],
}
WITH_RPROF: list[Word] = ["Rscript", "-e", f"Rprof('rprof.out', 0.001); source('{RBOOT}')"]
PY_SPY: list[Word] = ["py-spy", "record", "--native", "-s", "-r", 997, "-f", "raw", "-o", "spied"]


def with_wall_s(run: Run) -> tuple[float, float]:
    """The work's wall time, and the profiler's own CPU time."""
    start, end, _ = map(float, Path("times").read_text().split())
    return end - start, run.own_cpu_s


def compare(bench: Bench, hotline: Hotline, name: str) -> Iterator[Figure]:
    work = WORK[name]
    runs: dict[str, list[tuple[float, float]]] = {}

    def add(tool: str, run: Run) -> None:
        runs.setdefault(tool, []).append(with_wall_s(run))

    for _ in range(bench.repeats):
        add("alone", profile(timed(bench, work)))
        add("hotline", profile_with_hotline(bench, hotline, work))
        if name == "R":
            add("Rprof", profile(timed(bench, WITH_RPROF)))
        if name == "Python" and shutil.which("py-spy"):
            add("py-spy", profile([*PY_SPY, "--", *timed(bench, work)]))

    alone = runs.pop("alone")
    for tool, results in runs.items():
        slowdowns = [ours[0] / plain[0] for ours, plain in zip(results, alone)]
        yield Figure(f"{name}: wall time under {tool}", slowdowns, "x")
        if tool != "Rprof":
            yield Figure(f"{name}: own CPU time of {tool}", [own for _, own in results], "s")

    for index, what in enumerate(("wall time", "own CPU time") if "py-spy" in runs else ()):
        ratios = [a[index] / b[index] for a, b in zip(runs["hotline"], runs["py-spy"])]
        yield Figure(f"{name}: {what}, hotline / py-spy", ratios, "x", 1)


def run(bench: Bench) -> Iterator[Figure]:
    with running_hotline(bench) as hotline:
        for name, work in WORK.items():
            yield from compare(bench, hotline, name)
            in_bpf = [inspect_hotline(bench, hotline, work)[0] for _ in range(bench.repeats)]
            yield Figure(f"{name}: time in hotline's BPF", in_bpf, "%", 3)

        chain: list[Word] = [compile_program("stacks/chain.c"), 12, 1]
        with statistics_enabled():
            ratios = [
                microseconds_per_sample(hotline, chain)
                / microseconds_per_sample(hotline, chain, "--no-scripts")
                for _ in range(bench.repeats)
            ]
        yield Figure("C, 20 frames: time in BPF, default / --no-scripts", ratios, "x", 1.1)
