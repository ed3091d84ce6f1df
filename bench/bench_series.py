"""What it costs to read a made-up day of 16 busy CPUs at 19 Hz.

The day has 96 parts and 26 million samples, nearly all in rows of their own. They are drawn, with a
long tail, from the 200,000 stacks of large_session.py, so that a quarter of a part's samples have a
stack that is new to the part. A stack belongs to one of four processes, and is met in any of its
four threads. Four different parts are repeated at later times.
"""

import random
import shutil
import sqlite3
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from itertools import accumulate
from pathlib import Path
from typing import Iterator

import large_session
from measure import Bench, Figure, Word, measure
from support.made_up import made_up_part

CPUS = 16
RATE_HZ = 19
PARTS = 96
DIFFERENT_PARTS = 4
PART_S = 900
STACKS = 200_000
START_S = 1_700_000_100


def write_part(series: Path, start_s: int) -> str:
    """It holds only the nodes of its own stacks, in the order in which it met them."""
    samples = CPUS * RATE_HZ * PART_S
    settings = dict(frequency=RATE_HZ, cpus=f"0-{CPUS - 1}", cpu_time_ns=CPUS * PART_S * 10**9)
    with made_up_part(series, start_s, PART_S, **settings) as part:
        leaves = large_session.add_stacks(part, STACKS, random.Random(1))
        tree = {
            id: row for id, *row in part.db.execute("SELECT id, parent_id, frame_id FROM nodes")
        }
        part.db.execute("DELETE FROM nodes")
        ids: dict[int, int] = {}

        def add(node: int) -> int:
            if node not in ids:
                parent, frame = tree[node]
                ids[node] = part.insert("nodes", parent_id=parent and add(parent), frame_id=frame)
            return ids[node]

        threads = [
            part.thread(f"server{n // 4}", 100 + n // 4, tid=200 + n, unit=f"s{n // 4}.service")
            for n in range(CPUS)
        ]
        heat = list(accumulate(1 / (rank + 10) for rank in range(STACKS)))
        drawn = random.Random(start_s).choices(leaves, cum_weights=heat, k=samples)
        rows = [
            (
                number // (CPUS * RATE_HZ) * 10**9,
                threads[node % 4 * 4 + number % 4],
                number % CPUS,
                add(node),
            )
            for number, node in enumerate(drawn)
        ]
        sql = f"INSERT INTO samples VALUES (?, ?, ?, 1, ?, 1, {10**9 // RATE_HZ})"
        part.db.executemany(sql, rows)
    return f"a part has {len(set(drawn)):,} stacks and {len(ids):,} nodes"


def write_day(series: Path) -> str:
    for number in range(PARTS):
        start_s = START_S + number * PART_S
        if number < DIFFERENT_PARTS:
            remark = write_part(series, start_s)
            continue
        path = series / f"{start_s}.hotline"
        shutil.copy(series / f"{start_s - DIFFERENT_PARTS * PART_S}.hotline", path)
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("UPDATE session SET started_ns = ?", (start_s * 10**9,))
    return remark


def run(bench: Bench) -> Iterator[Figure]:
    store = bench.folder / "day"
    series = store / "0/1.series"
    since, until = f"@{START_S + 40_000}", f"@{START_S + 40_600}"
    views: dict[str, tuple[list[Word], float]] = {
        "report": (["report", "-s", "1"], 10),
        "report --by unit": (["report", "-s", "1", "--by", "unit"], 10),
        "info": (["info", "1"], 1),
        "list": (["list"], 0.5),
        "report of 10 minutes": (["report", "-s", "1", "--since", since, "--until", until], 1),
        "save of 10 minutes": (
            ["save", "--since", since, "--until", until, "-o", store / "cut"],
            2,
        ),
    }

    try:
        # A child's peak memory starts from its parent's, so another process writes the day.
        with ProcessPoolExecutor(1) as pool:
            remark = pool.submit(write_day, series).result()

        for name, (words, target) in views.items():
            command: list[Word] = [
                "env",
                "-u",
                "SUDO_UID",
                f"HOTLINE_DIR={store}",
                bench.hotline,
                *words,
            ]
            runs = [measure(*command) for _ in range(bench.repeats)]
            yield Figure(f"{name}: time", [run.wall_s for run in runs], "s", target, remark)
            yield Figure(f"{name}: CPU time", [run.cpu_s for run in runs], "s")
            yield Figure(f"{name}: memory", [run.peak_mb for run in runs], "MB", 300)
            remark = ""
    finally:
        shutil.rmtree(store, ignore_errors=True)
