"""The files of the tree, for the tests that read the source."""

import json
import os
import subprocess
from functools import cache
from pathlib import PurePath

from .programs import ROOT

# The workloads and the examples are inputs, whose line numbers and faults matter.
SKIPPED = ("build", ".git/", "tests/workloads/", "examples/", "debian/hotline")
MAIN_BRANCHES = ("upstream/main", "origin/main", "main")


@cache
def all_files():
    found = []
    for folder, inner, names in os.walk(ROOT):
        here = PurePath(folder).relative_to(ROOT)
        inner[:] = [name for name in inner if not f"{here / name}/".startswith(SKIPPED)]
        found += [here / name for name in names]
    return found


def files(*patterns, outside=()):
    """Paths from the top of the tree."""
    found = (str(path) for path in all_files() if any(map(path.match, patterns)))
    return sorted(path for path in found if not path.startswith(outside))


def git(*arguments):
    return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True)


@cache
def changed_files():
    """Those that differ from HEAD, or from where it left the main branch. Outside git, all."""
    if git("rev-parse", "HEAD").returncode != 0:
        return set(files("*"))

    bases = (git("merge-base", "HEAD", branch).stdout.strip() for branch in MAIN_BRANCHES)
    names = git("ls-files", "-z", "--others", "--exclude-standard").stdout
    for commit in ("HEAD", next(filter(None, bases), "HEAD")):
        names += git("diff", "-z", "--name-only", "--relative", commit, "--").stdout
    return set(names.split("\0"))


def objects(build):
    """The object file of each source that the build compiles."""
    commands = json.loads((build / "compile_commands.json").read_text())
    return {os.path.relpath(build / c["file"], ROOT): build / c["output"] for c in commands}
