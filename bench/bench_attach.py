"""How long it takes to attach to 2,000 processes, until sampling is live."""

import shutil
import subprocess
from typing import Iterator

from measure import Bench, Figure, Word, measure, running_hotline
from support.programs import wait_for
from support.service import children

PROCESSES = 2000


def attach_s(bench: Bench, *target: Word) -> float:
    usage = measure(bench.hotline, "start", *target)
    measure(bench.hotline, "stop")
    return usage.wall_s


def run(bench: Bench) -> Iterator[Figure]:
    shutil.copy("/bin/cat", "one-of-many")
    script = f"exec 3<&0; for i in $(seq {PROCESSES}); do ./one-of-many <&3 & done; wait"

    # They all end when their input is closed, as the block is left.
    with subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE) as parent:
        wait_for(lambda: len(children(parent.pid)) == PROCESSES)
        targets: dict[str, list[Word]] = {
            "by name": ["-p", "one-of-many"],
            "as children": ["-p", parent.pid, "--children"],
        }
        with running_hotline(bench):
            for name, target in targets.items():
                times = [attach_s(bench, *target) for _ in range(bench.repeats)]
                yield Figure(f"{PROCESSES:,} processes {name}", times, "s", 2)
