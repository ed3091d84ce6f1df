"""Interpreters to profile, and the script frames of a recording.

Debian's come first. Other versions are conda-forge's, which micromamba installs into the tests'
cache. A few of those run by default, and all with HOTLINE_TEST_ALL_VERSIONS=1.
"""

import fcntl
import os
import shutil
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing
from typing import NamedTuple

import pytest

from guest.cache import cache_root

from .programs import PROGRAMS

SCRIPTS = PROGRAMS / "interpreters"
LANGUAGES = ("python", "r", "octave")


def versions(debian, usual, others):
    """Parameters for a test, which it passes to `installed()`."""
    packages = usual + (others if os.environ.get("HOTLINE_TEST_ALL_VERSIONS") else [])
    program = os.path.basename(debian)
    return [
        pytest.param((None, debian), id="debian"),
        *(pytest.param((name, program), id=name, marks=pytest.mark.once) for name in packages),
    ]


PYTHONS = versions(
    "/usr/bin/python3",
    ["python=3.9", "python=3.12", "python-freethreading=3.14"],
    ["python=3.10", "python=3.13", "python-freethreading=3.13", "python=3.14"],
)
RS = versions("/usr/bin/Rscript", ["r-base=4.6"], ["r-base=4.3", "r-base=4.4", "r-base=4.5"])
OCTAVES = versions("/usr/bin/octave-cli", [], ["octave=10"])


def installed(version):
    """The command that runs it."""
    package, program = version
    if not package:
        return [program]
    if not shutil.which("micromamba"):
        pytest.skip(f"{package} is installed with micromamba, which is not here")

    # An environment cannot be moved, so a file marks it as complete.
    prefix = cache_root() / package.replace("=", "-")
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            create = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", package]
            subprocess.run(create, check=True)
            (prefix / "complete").touch()
    return ["env", f"OCTAVE_HOME={prefix}", prefix / "bin" / program]


class Step(NamedTuple):
    function: str
    line: int
    file: str
    module: str
    language: str


STEPS = """
    SELECT nodes.id, parent_id, functions.name, locations.line, files.path, module, language
    FROM nodes
    JOIN locations USING (frame_id)
    JOIN functions ON functions.id = function_id
    JOIN modules ON modules.binary_id = functions.binary_id
    LEFT JOIN files ON files.id = locations.file_id
    ORDER BY nodes.id, depth DESC
"""


def all_stacks(path):
    """Samples by stack, which is a tuple of every step from the root."""
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
        by_node = {None: ()}
        for node, parent, *step in db.execute(STEPS):
            by_node[node] = (*by_node.get(node, by_node[parent]), Step(*step))

        stacks = Counter()
        for node, count in db.execute("SELECT node_id, count FROM samples"):
            stacks[by_node[node]] += count
        return stacks


def script_stacks(path, below, describe=lambda step: step.function):
    """Only the script frames, from the function `below` on, of the stacks that have it."""
    stacks = Counter()
    for stack, count in all_stacks(path).items():
        steps = [step for step in stack if step.language in LANGUAGES]
        names = [step.function for step in steps]
        if below in names:
            stacks[tuple(map(describe, steps[names.index(below) :]))] += count
    return stacks


def percent_among(stacks, others):
    """How much of `stacks` is in stacks that `others` has too."""
    assert stacks.total() > 30, stacks
    return 100 * sum(count for stack, count in stacks.items() if stack in others) / stacks.total()
