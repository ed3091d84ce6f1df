"""What an always-on series costs while redis-server keeps a CPU busy.

A real hour would take an hour, so two things are hurried. Rotation comes every two seconds, while
compilers come and go. And one part's samples are taken at 997 Hz, with the rows that this merges
added back, since at 19 Hz nearly every sample has a row of its own.
"""

import os
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Iterator

import daemon_usage
from bench_machine import share_of_machine
from measure import WORKLOADS, Bench, Figure, running_hotline
from support.hotline import Hotline
from support.programs import Processes, wait_for

RATE_HZ = 19
PART_S = 900
HURRIED_HZ = 997
ROTATIONS = 60


def start_redis(processes: Processes, cpu: int) -> None:
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    server = ["redis-server", "--port", 0, "--unixsocket", "redis.socket", "--save", ""]
    load = ["-s", "redis.socket", "-l", "-P", 16, "-r", 100000, "-t", "set,get,incr,zadd,hset"]
    processes.start("taskset", "-c", cpu, *server, **quiet)
    wait_for(Path("redis.socket").exists)
    processes.start(
        "taskset", "-c", min(os.sched_getaffinity(0)), "redis-benchmark", *load, **quiet
    )


@contextmanager
def away_from(cpu: int) -> Iterator[None]:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, allowed - {cpu} or allowed)
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def megabytes_an_hour(hotline: Hotline, cpu: int) -> float:
    wanted = RATE_HZ * PART_S
    hotline.run("start", "-a", "--keep", "24h", "--rotate", "1000d", "-F", HURRIED_HZ, "-C", cpu)
    # The client that watches must not add its own stacks and source to what it measures.
    with away_from(cpu):
        while hotline.session()["samples"] < wanted:
            time.sleep(0.5)
        hotline.run("stop")

    [part] = Path(hotline.json("list")["rows"][-1]["path"]).iterdir()
    with closing(sqlite3.connect(part)) as db:
        rows, samples = db.execute("SELECT count(*), sum(count) FROM samples").fetchone()
        (size,) = db.execute("SELECT sum(pgsize) FROM dbstat WHERE name = 'samples'").fetchone()
    return float(part.stat().st_size + (samples - rows) * size / rows) * 3600 / PART_S / 1e6


def memory_over_rotations(hotline: Hotline, processes: Processes) -> list[float]:
    subprocess.run(["sh", WORKLOADS / "build/generate.sh", "objects"], check=True)
    hotline.run("start", "-a", "--keep", "20s", "--rotate", "2s")
    end = time.monotonic() + 2 * ROTATIONS
    with daemon_usage.watching_memory(hotline.daemon.pid) as memory:
        while time.monotonic() < end:
            processes.start("make", "-s", "-B", "-C", "objects").wait()
    hotline.run("stop")
    return memory


def run(bench: Bench) -> Iterator[Figure]:
    cpu = max(os.sched_getaffinity(0))
    with running_hotline(bench) as hotline, Processes() as processes:
        start_redis(processes, cpu)

        share, cpu_s = share_of_machine(hotline, "--keep", "24h", "--rotate", "1000d")
        each_part = 100 * cpu_s / PART_S / (os.cpu_count() or 1)
        remark = f"of which {each_part:.3f} is a whole start and end for each part"
        yield Figure("share of the machine", [share + each_part], "%", 0.3, remark)
        yield Figure("an hour of a busy CPU", [megabytes_an_hour(hotline, cpu)], "MB", 5)

        memory = memory_over_rotations(hotline, processes)
        third = len(memory) // 3
        yield Figure("memory", [max(memory)], "MB", 100)
        growth = max(memory[-third:]) / max(memory[:third])
        yield Figure(f"memory, last third / first of {ROTATIONS} parts", [growth], "x", 1.1)
