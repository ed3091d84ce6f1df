"""Reads what init.sh leaves behind: the console's text and the archive of /out."""

import re
import tarfile
from dataclasses import dataclass, field
from pathlib import Path

from .errors import GuestError

TAIL_LINES = 60
SCRIPT = re.compile(r"guest: script starts\n(.*)\nguest: script exited with (\d+)\n", re.DOTALL)


@dataclass(frozen=True)
class Result:
    status: int  # the script's exit status
    output: str  # the console while it ran: stdout, stderr and the kernel's errors
    files: dict[str, bytes] = field(repr=False)  # regular files, by path relative to /out


def read_result(console: Path, disk: Path) -> Result:
    """Raises GuestError if the kernel panicked, or the script's exit status is missing."""
    text = _read_console(console)
    # QEMU exits with 0 after a panic too.
    if "Kernel panic - not syncing" in text:
        raise failure("the guest's kernel panicked", console)
    script = SCRIPT.search(text)
    if not script:
        raise failure("the guest stopped without reporting an exit status", console)
    return Result(status=int(script[2]), output=script[1], files=_read_archive(disk))


def failure(reason: str, console: Path) -> GuestError:
    """Returns an error that shows the console's tail."""
    tail = _read_console(console).splitlines()[-TAIL_LINES:]
    return GuestError("\n".join([f"{reason}. The console ends with:", *tail]))


def _read_console(console: Path) -> str:
    return console.read_bytes().replace(b"\r\n", b"\n").decode(errors="replace")


def _read_archive(disk: Path) -> dict[str, bytes]:
    with tarfile.open(disk, "r:") as archive:
        return {
            member.name.removeprefix("./"): content.read()
            for member in archive
            if not member.issym() and (content := archive.extractfile(member))
        }
