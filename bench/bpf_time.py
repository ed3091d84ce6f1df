"""The kernel's own count of the time that a recording spends in its sampling program."""

import ctypes
import os
import platform
import struct
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

BPF_SYSCALL = {"x86_64": 321, "aarch64": 280}
BPF_ENABLE_STATS = 32
BPF_STATS_RUN_TIME = 0
BPF_PROG_TYPE_PERF_EVENT = "7"
BPF_PROG_TYPE_TRACING = "26"


@contextmanager
def statistics_enabled() -> Iterator[None]:
    """The kernel times BPF programs while this descriptor is open, so no setting is changed."""
    attributes = struct.pack("I", BPF_STATS_RUN_TIME)
    libc = ctypes.CDLL(None, use_errno=True)
    fd = libc.syscall(
        BPF_SYSCALL[platform.machine()], BPF_ENABLE_STATS, attributes, len(attributes)
    )
    if fd < 0:
        raise OSError(ctypes.get_errno(), "cannot enable BPF's statistics")
    try:
        yield
    finally:
        os.close(fd)


def sampler_time_ns(daemon_pid: int, program_type: str = BPF_PROG_TYPE_PERF_EVENT) -> int:
    """The time so far in the programs of one type, of the daemon's one recording."""
    times = []
    for child in Path(f"/proc/{daemon_pid}/task/{daemon_pid}/children").read_text().split():
        for path in Path(f"/proc/{child}/fdinfo").iterdir():
            try:
                lines = path.read_text().splitlines()
            except FileNotFoundError:
                continue
            fields = {
                key: value.strip() for key, _, value in (line.partition(":") for line in lines)
            }
            if fields.get("prog_type") == program_type:
                times.append(int(fields["run_time_ns"]))
    if not times:
        raise LookupError("the daemon has no recording")
    return sum(times)


def all_programs_time_ns(daemon_pid: int) -> int:
    """The same for the sampling program and those that follow forks, execs and mappings."""
    return sampler_time_ns(daemon_pid) + sampler_time_ns(daemon_pid, BPF_PROG_TYPE_TRACING)
