"""Builds and runs the programs that are profiled."""

import os
import shutil
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests/programs"
WORKLOADS = ROOT / "tests/workloads"

COMPILERS = {".c": "gcc", ".cc": "g++", ".f90": "gfortran"}
PIPES = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)


def compile_program(source, *flags, output=None, compiler=None):
    """Compiles a file of tests/programs, or any path, with -g -O2 into the working folder."""
    source = PROGRAMS / source
    output = Path(output or source.stem).resolve()
    command = [compiler or COMPILERS[source.suffix], "-g", "-O2", "-pthread", "-o", output, source]
    subprocess.run([*command, *flags, "-lm"], check=True)
    return output


def working_folder(path):
    """The body of a fixture. Any user can enter the folder, and it goes with the test."""
    before = Path.cwd()
    path.chmod(0o755)
    os.chdir(path)
    yield path
    os.chdir(before)
    shutil.rmtree(path)


def wait_for(condition, timeout=60):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return value


class Processes:
    """Background processes, which are killed on leaving the `with`."""

    def __init__(self):
        self.started = []

    def start(self, *command, **options):
        self.started.append(subprocess.Popen([str(word) for word in command], **options))
        return self.started[-1]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self.started:
            with process:
                process.kill()
