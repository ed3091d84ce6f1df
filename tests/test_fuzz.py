"""Builds each libFuzzer target of tests/fuzz, and runs it briefly from a fixed seed.

To add a target, write tests/fuzz/fuzz_NAME.c. It is linked as the program whose headers it includes
is. Its first inputs are the lines of tests/fuzz/seeds/NAME.txt, if there is one, and what the
function `seed_KIND` below makes, if a comment in it says "Seeds: KIND".

FUZZ_SECONDS=600 makes a real search of it. A failing input is left in BUILD/fuzz, and the target
that lies beside it runs it again.
"""

import os
import re
import shlex
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from support.made_up import Frame, MadeUpSession
from support.programs import ROOT, compile_program

pytestmark = [pytest.mark.fuzz, pytest.mark.slow]

TARGETS = ROOT / "tests/fuzz"
PROGRAMS = dict(worker="hotline-worker", daemon="hotlined", client="hotline", query="hotline")
FLAGS = ["-g", "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def seed_binaries(corpus):
    small = ["-shared", "-fPIC", "-nostartfiles", "-Wl,-z,noseparate-code,-z,norelro"]
    for source, *flags in (
        ("names/shares.c", "-gdwarf-5"),
        ("names/symbols.c", "-s", "-fcf-protection"),
        ("names/symbols.c", "-gdwarf-4", "-fno-asynchronous-unwind-tables"),
        ("names/languages.cc", "-g1"),
        ("interpreters/imitation.c", "-s", "-DMINOR=9"),
    ):
        compile_program(source, *small, *flags, output=corpus / "".join(flags))


def seed_sessions(corpus):
    path = corpus / "session"
    with MadeUpSession(path, events=("cycles", "instructions"), cpu_time_ns=10**9) as session:
        inlined = ["main", "work", Frame("dot", line=3, inlined=True)]
        session.add(inlined, 300)
        session.add(inlined, 200, event="instructions")
        session.add(["main", "work", "work", Frame("read", "[kernel]", None)], 20, time=2, tid=101)
        session.add([Frame("dot", "library")], 5, truncated=True, process="other", pid=7, cpu=1)
        session.source(["int dot(void)", "{", "\treturn 1;", "}"])

        session.db.execute("UPDATE session SET lost_switches = 0")
        session.insert("objects", kind="futex", process_id=1, address=64)
        for thread in (1, 2):
            session.insert("lifetimes", thread_id=thread, start_ns=0, called_exit=thread == 1)
        for thread in (1, 2):
            times = dict(start_ns=thread * 10**9, waiting_ns=10**8, runnable_ns=1000)
            session.insert(
                "waits",
                lifetime_id=thread,
                kind=3,
                node_id=2,
                object_id=1,
                waker_id=3 - thread,
                **times,
            )
    with closing(sqlite3.connect(path)) as db:
        db.executescript("PRAGMA page_size = 512; VACUUM")


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, errors="replace", text=True, **options)
    assert result.returncode == 0, (result.stdout + result.stderr)[-4000:]
    return result


def build_target(source, folder):
    """Builds the libraries of its program with coverage, and links it as that is linked."""
    if not (folder / "build.ninja").exists():
        flags = " ".join([*FLAGS, "-fsanitize=fuzzer-no-link"])
        environment = {**os.environ, "CC": "clang", "CFLAGS": flags}
        run("meson", "setup", "--buildtype=plain", folder, ROOT, env=environment)

    part = re.search(r'#include "(worker|daemon|client|query)/', source.read_text())
    commands = run("ninja", "-t", "commands", PROGRAMS[part[1] if part else "worker"], cwd=folder)
    link = shlex.split(commands.stdout.splitlines()[-1])
    libraries = [word for word in link if re.search(r"^-l|\.(a|so)$|-group$", word)]
    run("ninja", *(word for word in libraries if re.fullmatch(r"\w.*\.a", word)), cwd=folder)

    flags = [*FLAGS, "-fsanitize=fuzzer", "-D_GNU_SOURCE", f"-I{ROOT}", "-I.", "-Wall", "-Werror"]
    run("clang", *flags, source, *libraries, "-o", source.stem, cwd=folder)
    return folder / source.stem


def make_corpus(source):
    corpus = Path("corpus").resolve()
    corpus.mkdir()
    for kind in re.findall(r"Seeds: (\w+)", source.read_text()):
        globals()[f"seed_{kind}"](corpus)

    lines = TARGETS / "seeds" / f"{source.stem.removeprefix('fuzz_')}.txt"
    if lines.exists():
        for number, seed in enumerate([lines.read_bytes(), *lines.read_bytes().splitlines()]):
            (corpus / str(number)).write_bytes(seed)
    return corpus


@pytest.mark.once
@pytest.mark.parametrize("source", sorted(TARGETS.glob("fuzz_*.c")), ids=lambda path: path.stem)
def test_no_input_breaks(build, folder, source):
    target = build_target(source, build / "fuzz")
    seconds = os.environ.get("FUZZ_SECONDS")
    length = [f"-max_total_time={seconds}"] if seconds else ["-max_total_time=5", "-runs=100000"]
    options = ["-seed=1", "-timeout=30", "-close_fd_mask=3", f"-artifact_prefix={target}-"]

    # A size that a file lies about is refused by malloc(), as it is under the worker's limit.
    environment = {
        **os.environ,
        "ASAN_OPTIONS": "allocator_may_return_null=1:max_allocation_size_mb=1024",
    }
    log = run(
        target, *length, *options, "-malloc_limit_mb=-1", make_corpus(source), env=environment
    ).stderr

    first, *_, last = map(int, re.findall(r" ft: (\d+)", log))
    assert last > first, "no input led anywhere new"
