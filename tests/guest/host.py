"""Calls the host's programs."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from .errors import GuestError, GuestUnavailable


def require(*programs: str) -> None:
    """Raises GuestUnavailable unless every program is on PATH."""
    missing = [program for program in programs if not shutil.which(program)]
    if missing:
        packages = Path(__file__).with_name("packages.txt")
        raise GuestUnavailable(f"this host lacks {', '.join(missing)}: see {packages}")


def call(*command: str | Path, cwd: Path | None = None) -> str:
    """Returns the program's untranslated output, or raises GuestError with that output."""
    process = subprocess.run(
        command,
        cwd=cwd,
        env=os.environ | {"LC_ALL": "C.UTF-8", "LANGUAGE": ""},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    if process.returncode != 0:
        words = shlex.join(map(str, command))
        raise GuestError(f"{words} exited with {process.returncode}:\n{process.stdout}")
    return process.stdout
