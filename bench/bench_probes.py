"""What a counted call costs beside bpftrace, and how long probes take to set and remove."""

import json
import subprocess
from pathlib import Path
from typing import Iterator

from measure import ROOT, WORKLOADS, Bench, Figure, Word, measure

PROGRAMS = ROOT / "tests/programs/counts"
CALLS = 500_000


def build(source: Path, output: Path) -> Path:
    subprocess.run(
        ["gcc", "-g", "-O0", "-fcf-protection=none", source, "-o", output, "-lm"], check=True
    )
    return output


def output_of(*command: Word) -> list[str]:
    words = [str(word) for word in command]
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout.split()


def under_bpftrace(program: Path) -> float:
    words = output_of(
        "bpftrace", "-q", "-e", f"uprobe:{program}:hot {{ @ = count(); }}", "-c", program
    )
    assert words[-1] == str(CALLS), words
    return float(words[0])


def under_hotline(bench: Bench, program: Path) -> float:
    words = output_of(bench.hotline, "record", "--count", "^hot$", "--", program)
    rows = json.loads(" ".join(output_of(bench.hotline, "report", "--format", "json")))["rows"]
    assert [row["calls"] for row in rows if row["function"] == "hot"] == [CALLS]
    return float(words[0])


def run(bench: Bench) -> Iterator[Figure]:
    hot = build(PROGRAMS / "hot_call.c", bench.folder / "hot")
    pairs = [(under_hotline(bench, hot), under_bpftrace(hot)) for _ in range(bench.repeats)]
    yield Figure("a counted call", [ours for ours, _ in pairs], "ns")
    yield Figure("the same under bpftrace", [theirs for _, theirs in pairs], "ns")
    ratios = [ours / theirs for ours, theirs in pairs]
    yield Figure(
        "against bpftrace", ratios, "x", 1.25, "hotline also samples, and counts by caller"
    )

    ray = build(WORKLOADS / "ray/ray.c", bench.folder / "ray")
    for name, options in (
        ("--count of one function", ["--count", "^vdot$"]),
        ("--count-lines of four", ["--count-lines", "^(v(dot|sub)|hit_ball|trace)$"]),
        ("--count of hundreds in libc", ["--count", "^(_IO_|pthread_|__nss)"]),
    ):
        added = [
            measure(bench.hotline, "record", *options, "--", ray, 1).wall_s
            - measure(bench.hotline, "record", "--", ray, 1).wall_s
            for _ in range(bench.repeats)
        ]
        yield Figure(f"added to start and stop: {name}", added, "s")
