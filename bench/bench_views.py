"""What each text view costs on a million samples and 200,000 distinct stacks."""

from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Iterator

import large_session
from measure import Bench, Figure, Usage, measure

SAMPLES = 1_000_000
STACKS = 200_000
FUNCTION = "step_77"

VIEWS = [
    "report",
    "report --cum",
    "report --by line",
    "report --by thread,function",
    "report --focus Stage1 --hide helper",
    "tree",
    "tree --bottom-up",
    "graph",
    f"graph {FUNCTION}",
    f"annotate {FUNCTION}",
    "diff",
]


def run_view(bench: Bench, view: str, session: Path) -> Usage:
    sessions = [str(session)] * 2 if view == "diff" else ["-s", str(session)]
    return measure(bench.hotline, *view.split(), *sessions)


def run(bench: Bench) -> Iterator[Figure]:
    small, large = bench.folder / "small.hot", bench.folder / "large.hot"

    # A child's peak memory starts from its parent's, so another process writes the sessions.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(large_session.write, small, SAMPLES // 10, STACKS // 10).result()
        pool.submit(large_session.write, large, SAMPLES, STACKS).result()

    for view in VIEWS:
        runs = [
            (run_view(bench, view, small), run_view(bench, view, large))
            for _ in range(bench.repeats)
        ]
        remark = "reads two such sessions" if view == "diff" else ""
        yield Figure(f"{view}: CPU time", [full.cpu_s for _, full in runs], "s", 1, remark)
        yield Figure(f"{view}: memory", [full.peak_mb for _, full in runs], "MB", 300)
        growth = [full.cpu_s / tenth.cpu_s for tenth, full in runs]
        yield Figure(f"{view}: against a tenth of the data", growth, "x", 12)
