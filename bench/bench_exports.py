"""What each export costs on a million samples and 200,000 distinct stacks."""

from concurrent.futures import ProcessPoolExecutor
from typing import Iterator

import large_session
from bench_views import SAMPLES, STACKS
from measure import Bench, Figure, measure

FORMATS = ["folded", "pprof", "callgrind", "dot", "svg", "pdf", "flamegraph"]


def run(bench: Bench) -> Iterator[Figure]:
    session, output = bench.folder / "exported.hot", bench.folder / "export"
    with ProcessPoolExecutor(1) as pool:
        pool.submit(large_session.write, session, SAMPLES, STACKS).result()

    for name in FORMATS:
        export = (bench.hotline, "export", "-s", session, "--format", name, "-o", output)
        runs = [
            (measure(*export), measure(bench.hotline, "report", "-s", session))
            for _ in range(bench.repeats)
        ]
        size = f"writes {output.stat().st_size / 1e6:.2f} MB"
        yield Figure(f"{name}: CPU time", [own.cpu_s for own, _ in runs], "s", remark=size)
        yield Figure(
            f"{name}: against report", [own.cpu_s / report.cpu_s for own, report in runs], "x"
        )
        yield Figure(f"{name}: memory", [own.peak_mb for own, _ in runs], "MB", 300)
