"""What every benchmark uses. One is a bench_*.py with `run(bench)`, which yields figures."""

import os
import statistics
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Optional, Sequence, Union

from support.hotline import Hotline

ROOT = Path(__file__).resolve().parents[1]
WORKLOADS = ROOT / "tests/workloads"

Word = Union[str, Path, int, float]


@dataclass
class Figure:
    """One line of the results. A figure with a `target` meets it by being no larger."""

    name: str
    values: Sequence[float]
    unit: str
    target: Optional[float] = None
    remark: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.values)


@dataclass
class Usage:
    wall_s: float
    cpu_s: float
    peak_mb: float


@dataclass
class Bench:
    """`folder` is the working folder, and the store and the socket are in it. No daemon runs."""

    build: Path
    folder: Path
    repeats: int

    @property
    def hotline(self) -> Path:
        return self.build / "hotline"


def measure(*command: Word) -> Usage:
    """Runs a command, which must succeed, with its output thrown away."""
    start = time.perf_counter()
    words = [str(word) for word in command]
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, words)
    wall_s = time.perf_counter() - start
    return Usage(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


@contextmanager
def running_hotline(bench: Bench) -> Iterator[Hotline]:
    """Starts a daemon, which plain commands then find too."""
    hotline = Hotline(bench.build, bench.folder)
    os.environ.update({name: hotline.env[name] for name in ("HOTLINE_DIR", "HOTLINE_SOCKET")})
    hotline.start_daemon()
    try:
        yield hotline
    finally:
        hotline.close()
