"""hotline beside perf, bpftrace and the floor, at 997 Hz, taking turns on the same work.

The floor is the same perf event with an empty BPF program. A workload's own CPU time varies by more
than a profiler adds to it, so hotline's slowdown is also given by the kernel's account of the time
in its BPF program.
"""

import re
import shlex
import socket
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Optional

import daemon_usage
from bpf_time import all_programs_time_ns, statistics_enabled
from measure import ROOT, WORKLOADS, Bench, Figure, Word, measure, running_hotline
from support.hotline import Hotline
from support.programs import compile_program

PERF = ["perf", "record", "-q", "-F", "997", "-e", "cpu-clock", "-o", "perf.data"]
PERF_REPORT = ["perf", "report", "--stdio", "--no-inline", "-i", "perf.data"]
PERF_MODES = {
    "perf -g": ["-g"],
    "perf dwarf": ["--call-graph", "dwarf"],
    "perf dwarf -z": ["--call-graph", "dwarf", "-z"],
}
BPFTRACE = "profile:hz:997 /pid != 0/ { @[comm, kstack, ustack] = count(); }"
ROOTS = re.compile(r"\b(_start|_dl_start_user|__libc_start_main\w*|start_thread)\b")
STORED_S = 10


@dataclass
class Run:
    work_cpu_s: float
    own_cpu_s: float  # of the profiler, with its first report
    start_s: float  # from the command to the start of the work
    report_s: float  # from the end of the work to the end of the report
    bytes: int = 0


def workloads(bench: Bench) -> dict[str, list[Word]]:
    subprocess.run(["sh", WORKLOADS / "build/generate.sh", "objects"], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    return {
        "ray": [compile_program(WORKLOADS / "ray/ray.c"), 4500],
        "rboot": ["Rscript", WORKLOADS / "rboot/bootstrap.R"],
        "build": ["make", "-s", "-B", "-C", "objects"],
        "inlining": [compile_program(ROOT / "bench/inlining.cc")],
        "redis": ["sh", ROOT / "bench/redis.sh", port],
    }


def timed(bench: Bench, work: list[Word]) -> list[Word]:
    return [bench.build / "stopwatch", "times", *work]


def profile(*commands: list[Word]) -> Run:
    """The first command runs the work, under the stopwatch."""
    began = time.monotonic()
    cpu_s = sum(measure(*command).cpu_s for command in commands)
    ended = time.monotonic()
    start, end, work_cpu_s = map(float, Path("times").read_text().split())
    return Run(work_cpu_s, cpu_s - work_cpu_s, start - began, ended - end)


def profile_with_hotline(bench: Bench, hotline: Hotline, work: list[Word]) -> Run:
    before = daemon_usage.cpu_s(hotline.daemon.pid)
    run = profile(hotline.command("record", *timed(bench, work)), hotline.command("report"))
    run.own_cpu_s += daemon_usage.cpu_s(hotline.daemon.pid) - before
    run.bytes = hotline.json("list")["rows"][-1]["bytes"]
    return run


def profile_with_perf(bench: Bench, mode: str, work: list[Word]) -> Run:
    run = profile([*PERF, *PERF_MODES[mode], "--", *timed(bench, work)], [*PERF_REPORT])
    run.bytes = Path("perf.data").stat().st_size
    return run


def perf_whole_pct() -> float:
    command = [
        "perf",
        "script",
        "-F",
        "ip,sym",
        "--no-inline",
        "--max-stack",
        "1024",
        "-i",
        "perf.data",
    ]
    text = subprocess.run(command, capture_output=True, text=True, errors="replace").stdout
    stacks = [stack for stack in text.split("\n\n") if stack.strip()]
    return 100 * sum(bool(ROOTS.search(stack)) for stack in stacks) / max(len(stacks), 1)


def compare_sizes(bench: Bench, hotline: Hotline, name: str, work: list[Word]) -> Iterator[Figure]:
    """With the work repeated, and cut off, so that each tool records the same ten seconds."""
    script = f"""timeout {STORED_S} sh -c 'while "$@"; do :; done' sh "$@"; test $? = 124"""
    longer: list[Word] = ["sh", "-c", script, "sh", *work]
    ours = profile_with_hotline(bench, hotline, longer).bytes

    for mode, target in ("perf dwarf", None), ("perf dwarf -z", 1):
        measure(*PERF, *PERF_MODES[mode], "--", *longer)
        theirs = Path("perf.data").stat().st_size
        remark = f"{ours / 1e6:.3g} MB / {theirs / 1e6:.3g} MB"
        yield Figure(f"{name}: bytes, hotline / {mode}", [ours / theirs], "x", target, remark)


def inspect_hotline(bench: Bench, hotline: Hotline, work: list[Word]) -> tuple[float, float]:
    """The time in BPF as a percentage of the work's, and the peak memory, in a run of its own."""
    linger = ["sh", "-c", '"$@" >/dev/null; echo; read line', "sh", *timed(bench, work)]
    pipe, null = subprocess.PIPE, subprocess.DEVNULL
    with statistics_enabled(), daemon_usage.watching_memory(hotline.daemon.pid) as memory:
        with subprocess.Popen(
            hotline.command("record", *linger), stdin=pipe, stdout=pipe, stderr=null
        ) as recording:
            assert recording.stdout
            recording.stdout.readline()
            bpf_s = all_programs_time_ns(hotline.daemon.pid) / 1e9
            time.sleep(0.5)
            recording.communicate(b"\n")
    return 100 * bpf_s / float(Path("times").read_text().split()[2]), max(memory)


def compare(bench: Bench, hotline: Hotline, name: str, work: list[Word]) -> Iterator[Figure]:
    runs: dict[str, list[Run]] = {}
    whole: dict[str, list[float]] = {}
    for _ in range(bench.repeats):
        runs.setdefault("floor", []).append(
            profile([bench.build / "floor", 997, *timed(bench, work)])
        )
        runs.setdefault("hotline", []).append(profile_with_hotline(bench, hotline, work))
        whole.setdefault("hotline", []).append(hotline.session()["complete_pct"])
        for mode in PERF_MODES:
            runs.setdefault(mode, []).append(profile_with_perf(bench, mode, work))
            whole.setdefault(mode, []).append(perf_whole_pct())
        line = shlex.join(map(str, timed(bench, work)))
        runs.setdefault("bpftrace", []).append(profile(["bpftrace", "-e", BPFTRACE, "-c", line]))

    def values(tool: str, field: str) -> list[float]:
        return [getattr(run, field) for run in runs[tool]]

    def ratio(what: str, field: str, peer: str, target: Optional[float]) -> Figure:
        pairs = zip(values("hotline", field), values(peer, field))
        return Figure(f"{name}: {what}, hotline / {peer}", [a / b for a, b in pairs], "x", target)

    for tool in list(runs)[1:]:
        slowdown = [
            100 * (a / b - 1)
            for a, b in zip(values(tool, "work_cpu_s"), values("floor", "work_cpu_s"))
        ]
        median = {field: statistics.median(values(tool, field)) for field in vars(runs[tool][0])}
        form = "own CPU {own_cpu_s:.2f} s, starts in {start_s:.2f} s, reports in {report_s:.2f} s"
        remark = form.format(**median)
        if tool in whole:
            remark += (
                f", {median['bytes'] / 1e6:.3g} MB, {statistics.median(whole[tool]):.1f}% whole"
            )
            remark += f" ({min(whole[tool]):.1f}-{max(whole[tool]):.1f})"
        else:
            remark += ", stacks by frame pointers as in perf -g"
        yield Figure(
            f"{name}: {tool}, work's CPU time above the floor", slowdown, "%", None, remark
        )

    bpf_pct, memory_mb = inspect_hotline(bench, hotline, work)
    work_s = statistics.median(values("floor", "work_cpu_s"))
    yield Figure(
        f"{name}: time in hotline's BPF",
        [bpf_pct],
        "%",
        3 if name == "rboot" else 1.5,
        f"of {work_s:.1f} s",
    )
    yield ratio("own CPU", "own_cpu_s", "perf dwarf", 0.75)
    yield Figure(
        f"{name}: from the end to hotline's report",
        values("hotline", "report_s"),
        "s",
        0.2,
    )
    yield from compare_sizes(bench, hotline, name, work)
    yield ratio("time to start", "start_s", "perf dwarf", None)
    yield Figure(f"{name}: hotline's memory", [memory_mb], "MB", 100)


def run(bench: Bench) -> Iterator[Figure]:
    with running_hotline(bench) as hotline:
        for name, work in workloads(bench).items():
            yield from compare(bench, hotline, name, work)
