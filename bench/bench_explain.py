"""What `explain` costs beside `report`, on a million samples and 200,000 distinct stacks."""

from concurrent.futures import ProcessPoolExecutor
from typing import Iterator

import large_session
from measure import Bench, Figure, measure
from support.schedules import write_ping_pong

SAMPLES = 1_000_000
STACKS = 200_000
ROUNDS = 100_000


def compare(bench: Bench, session: str, view: str, yardstick: str) -> list[float]:
    def cpu_s(words: str) -> float:
        return measure(bench.hotline, *words.split(), "-s", bench.folder / session).cpu_s

    return [cpu_s(view) / cpu_s(yardstick) for _ in range(bench.repeats)]


def run(bench: Bench) -> Iterator[Figure]:
    with ProcessPoolExecutor(1) as pool:
        pool.submit(large_session.write, bench.folder / "many.hot", SAMPLES, STACKS).result()
        pool.submit(write_ping_pong, bench.folder / "waits.hot", ROUNDS).result()

    for view in ("explain", "report --by syscall"):
        yield Figure(f"{view}: against report", compare(bench, "many.hot", view, "report"), "x", 2)

    # A report of CPU time reads no waits, so the view that does is the yardstick.
    ratios = compare(bench, "waits.hot", "explain", "threads")
    yield Figure("explain: against threads", ratios, "x", 2, f"{2 * ROUNDS:,} waits")
