"""What --count-all costs beside gcc -pg, and how long many functions take to patch."""

import json
import subprocess
from pathlib import Path
from typing import Iterator

from measure import WORKLOADS, Bench, Figure, Word, measure, running_hotline

RAY_SIZE = {"-O0": 1000, "-O2": 2000}
FUNCTIONS = 10_000


def build(source: Path, output: Path, *flags: str) -> Path:
    subprocess.run(["gcc", "-g", *flags, source, "-o", output, "-lm"], check=True)
    return output


def usage_of(bench: Bench, recorder: list[Word], *command: Word) -> list[float]:
    """The wall time and the CPU time of the command alone, whatever records it."""
    times = bench.folder / "times"
    script = f'TIMEFORMAT="%R %U %S"; {{ time "$@"; }} 2>{times}'
    measure(*recorder, "bash", "-c", script, "bash", *command)
    wall_s, user_s, system_s = map(float, times.read_text().split())
    return [wall_s, user_s + system_s]


def slowdowns(bench: Bench, counting: list[Word], level: str) -> Iterator[Figure]:
    ray = build(WORKLOADS / "ray/ray.c", bench.folder / "ray", level)
    with_pg = build(WORKLOADS / "ray/ray.c", bench.folder / "ray-pg", level, "-pg")
    ours, theirs = [], []
    for _ in range(bench.repeats):
        _, alone_s = usage_of(bench, [], ray, RAY_SIZE[level])
        ours.append(usage_of(bench, counting, ray, RAY_SIZE[level])[1] / alone_s)
        theirs.append(usage_of(bench, [], with_pg, RAY_SIZE[level])[1] / alone_s)

    yield Figure(f"ray {level}: --count-all, with its sampling", ours, "x", 1.5)
    yield Figure(f"ray {level}: gcc -pg", theirs, "x")
    ratios = [mine / other for mine, other in zip(ours, theirs)]
    yield Figure(f"ray {level}: --count-all against -pg", ratios, "x", 1)


def many_functions(bench: Bench) -> Path:
    source = bench.folder / "many.c"
    body = "{ int sum = 0; for (int i = 0; i < n; i++) sum += i * %d; return sum; }"
    lines = [f"int f{i}(int n) {body % i}" for i in range(FUNCTIONS)]
    lines += ["int main(void) {", *(f"f{i}(1);" for i in range(FUNCTIONS)), "}"]
    source.write_text("\n".join(lines))
    return build(source, bench.folder / "many", "-O0")


def run(bench: Bench) -> Iterator[Figure]:
    sampling: list[Word] = [bench.hotline, "record", "--"]
    counting: list[Word] = [bench.hotline, "record", "--count-all", "--"]

    with running_hotline(bench) as hotline:
        for level in RAY_SIZE:
            yield from slowdowns(bench, counting, level)

        many = many_functions(bench)
        added = [
            -usage_of(bench, sampling, many)[0] + usage_of(bench, counting, many)[0]
            for _ in range(bench.repeats)
        ]
        rows = json.loads(hotline.run("report", "--format", "json").stdout)["rows"]
        assert sum(row["calls"] == 1 for row in rows) == FUNCTIONS + 1
        yield Figure(f"added to the start by {FUNCTIONS:,} functions", added, "s", 1)
