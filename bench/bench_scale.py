"""A made-up stream from 256 busy CPUs at 97 Hz, with two events over 10,000 processes."""

from pathlib import Path
from typing import Iterator

from measure import Bench, Figure, Usage, measure


def replay(bench: Bench, seconds: int) -> Usage:
    usage = measure(bench.build / "replay", "session", seconds)
    for path in Path().glob("session*"):
        path.unlink()
    return usage


def run(bench: Bench) -> Iterator[Figure]:
    minute, ten_minutes = replay(bench, 60), replay(bench, 600)
    yield Figure("share of one core", [100 * ten_minutes.cpu_s / 600], "%", 50)
    yield Figure(
        "memory, ten minutes / one",
        [ten_minutes.peak_mb / minute.peak_mb],
        "x",
        1.1,
        f"{minute.peak_mb:.0f} MB",
    )
    yield Figure("CPU time, ten minutes / one", [ten_minutes.cpu_s / minute.cpu_s], "x", 11)
