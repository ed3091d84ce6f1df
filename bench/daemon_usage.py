"""What a running hotlined has used, with its recorders and their workers."""

import os
import re
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from typing import Iterator


def family(pid: int) -> list[int]:
    with suppress(OSError):
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return [pid, *(member for child in children for member in family(int(child)))]
    return []


def cpu_s(pid: int) -> float:
    """Waits for the recorders to exit, as that is when their time is added to the daemon's."""
    while len(family(pid)) > 1:
        time.sleep(0.01)
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def running_cpu_s(pid: int) -> float:
    """So far, of those that run and those that they have waited for."""
    seconds = 0.0
    for member in family(pid):
        with suppress(OSError):
            seconds += int(Path(f"/proc/{member}/schedstat").read_text().split()[0]) / 1e9
            fields = Path(f"/proc/{member}/stat").read_text().rsplit(")", 1)[1].split()
            seconds += sum(map(int, fields[13:15])) / os.sysconf("SC_CLK_TCK")
    return seconds


def memory_mb(pid: int) -> float:
    """Proportional set size, and each BPF map and perf ring in full."""
    kilobytes = 0
    maps: dict[str, int] = {}
    for member in family(pid):
        with suppress(OSError):
            smaps = Path(f"/proc/{member}/smaps").read_text()
            for head, size, pss in re.findall(
                r"^(\S+-.*)\nSize: +(\d+)(?s:.*?)^Pss: +(\d+)", smaps, re.M
            ):
                if "bpf-map" not in head:
                    kilobytes += int(size if "perf_event" in head else pss)
            for descriptor in Path(f"/proc/{member}/fdinfo").iterdir():
                with suppress(OSError):
                    maps.update(
                        (n, int(b))
                        for b, n in re.findall(
                            r"memlock:\s+(\d+)\nmap_id:\s+(\d+)", descriptor.read_text()
                        )
                    )
    return (1024 * kilobytes + sum(maps.values())) / 1e6


@contextmanager
def watching_memory(pid: int) -> Iterator[list[float]]:
    """Yields a list that gains a reading ten times a second."""
    readings: list[float] = []
    done = Event()

    def watch() -> None:
        while not done.wait(0.1):
            readings.append(memory_mb(pid))

    thread = Thread(target=watch)
    thread.start()
    try:
        yield readings
    finally:
        done.set()
        thread.join()
