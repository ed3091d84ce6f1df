"""How often `diff --fail-above 5` is wrong about five runs a side, on a busy machine."""

import os
import statistics
from typing import Iterator

from measure import Bench, Figure, running_hotline
from support.programs import Processes, compile_program

PAIRS_A_REPEAT = 4


def run(bench: Bench) -> Iterator[Figure]:
    program = compile_program("diff/spread_work.c")
    spin = compile_program("recording/spin.c")
    pairs = PAIRS_A_REPEAT * bench.repeats

    with running_hotline(bench) as hotline, Processes() as processes:
        for _ in os.sched_getaffinity(0):
            processes.start(spin, 3600)

        failures = {100: 0, 115: 0}
        resolutions = []
        for _ in range(pairs):
            hotline.run("record", "--repeat", 5, "-o", "before.hot", program, 25, 100)
            for percent in failures:
                hotline.run("record", "--repeat", 5, "-o", "after.hot", program, 25, percent)
                diff = ("diff", "before.hot", "after.hot")
                failures[percent] += hotline.run(*diff, "--fail-above", 5, status=None).returncode
                resolutions.append(hotline.json(*diff)["resolution_pct"])

    remark = f"median resolution {statistics.median(resolutions):.1f}%"
    yield Figure(f"{pairs} pairs of equal runs: failed", [failures[100]], "pairs", 1, remark)
    yield Figure(f"{pairs} pairs with 15% more work: passed", [pairs - failures[115]], "pairs", 1)
