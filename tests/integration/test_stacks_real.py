"""Stacks of software as it ships: optimised, often stripped, and without frame pointers."""

import re
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from support.names import tool
from support.marks import once
from support.programs import WORKLOADS, compile_program, wait_for
from support.sampled import assert_above, assert_sampled
from support.stacks import (
    CUT,
    GO_CALLERS,
    MAIN,
    SOURCES,
    assert_share,
    assert_whole,
    having,
    user_stacks,
)

pytestmark = pytest.mark.stacks

# The sanitizers cannot see the walk in the kernel.
both_walks = pytest.mark.parametrize("unwind", [*once("auto"), "copy"])

PYTHON_WORK = """
import json, re, zlib
for _ in range(12):
    text = json.dumps([{str(i): [i, i / 7]} for i in range(10000)])
    sorted(json.loads(text), key=str), re.findall(r"\\d+", text), zlib.compress(text.encode())
"""
SQL_WORK = """
CREATE TABLE t AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 300000)
  SELECT i, hex(randomblob(8)) AS text FROM n;
CREATE INDEX by_text ON t (text);
SELECT count(*) FROM t a JOIN t b USING (text) GROUP BY a.i % 7;
"""
COMMANDS = {
    "R": ["Rscript", WORKLOADS / "rboot/bootstrap.R", 500],
    "python3": ["/usr/bin/python3", "-c", PYTHON_WORK],
    "sqlite3": ["sqlite3", ":memory:", SQL_WORK],
    "openssl": "openssl speed -seconds 1 -bytes 8192 sha512 rsa2048".split(),
}


def assert_all_begin_at_one_root(stacks, percent):
    """A stripped program's _start has no name, but it calls __libc_start_main."""
    assert_whole(stacks, percent)
    assert_share(stacks - having(stacks, "_dl_|ld-linux"), "[^;]+;__libc_start_main;", percent - 1)


# Copies of R's stack, at 138 KB each, outrun a recorder that has to share its CPU.
@pytest.mark.parametrize(
    "program, unwind, frequency",
    [
        *((name, "auto", 997) for name in COMMANDS),
        *((name, "copy", 997) for name in COMMANDS if name != "R"),
        pytest.param("R", "copy", 97, marks=pytest.mark.once),
    ],
)
def test_the_stacks_of_debians_programs_reach_the_root(hotline, program, unwind, frequency):
    # The fastest machines too must give a few hundred samples at the low rate.
    command = [*COMMANDS["R"][:-1], 2500] if frequency == 97 else COMMANDS[program]
    hotline.run("record", "--unwind", unwind, "-F", frequency, *command)
    assert_all_begin_at_one_root(user_stacks(hotline), 99)


def read_page_offsets(path):
    """Samples by the offsets in their pages of the frames above witness(), from the leaf."""
    with closing(sqlite3.connect(path)) as session:
        nodes = {
            row[0]: row[1:]
            for row in session.execute(
                """SELECT nodes.id, parent_id, file_offset, name
               FROM nodes JOIN frames ON frames.id = nodes.frame_id
               LEFT JOIN locations ON locations.frame_id = frames.id AND NOT is_inlined
               LEFT JOIN functions ON functions.id = function_id"""
            )
        }
        samples = session.execute(
            "SELECT node_id, count FROM samples WHERE event_id = 1"
        ).fetchall()

    stacks = Counter()
    for node, count in samples:
        if nodes[node][2] != "witness_spin":
            continue
        offsets = []
        while node := nodes[node][0]:
            # Only an interrupted address, above a signal's trampoline, is exact.
            is_exact = len(offsets) >= 2 and offsets[-1] == offsets[1]
            offsets.append((nodes[node][1] + (not is_exact)) % 4096)
        stacks[tuple(offsets[1:])] += count
    return stacks


@pytest.mark.parametrize(
    "program, unwind",
    [
        ("R", "auto"),
        ("python3", "auto"),
        ("python3", "copy"),
        ("sqlite3", "auto"),
        ("openssl", "auto"),
    ],
)
@pytest.mark.once
def test_every_frame_agrees_with_libgcc(hotline, program, unwind):
    witness = compile_program(SOURCES / "witness.c", "-shared", "-fPIC")
    # R is a script, whose timer would outlive its exec of the real program.
    command = (
        COMMANDS[program]
        if program != "R"
        else [
            "R",
            "CMD",
            "env",
            "/usr/lib/R/bin/exec/R",
            "-s",
            "-f",
            COMMANDS["R"][1],
            "--args",
            500,
        ]
    )
    at = command.index("env") if "env" in command else 0
    command = [*command[:at], "env", f"LD_PRELOAD={witness}", *command[at + (at > 0) :]]
    hotline.run("record", "--unwind", unwind, "--no-scripts", "-o", "session", *command)

    witnessed = {
        tuple(map(int, line.split()))
        for path in Path().glob("witnessed.*")
        for line in path.read_text().splitlines()
    }
    walked = read_page_offsets("session")
    others = Counter({stack: count for stack, count in walked.items() if stack not in witnessed})
    assert_above(len(walked), 20)
    assert_sampled(others.total() <= walked.total() / 100, others.most_common(3))


@pytest.mark.once
def test_no_time_in_r_lands_on_a_neighbouring_export(hotline):
    hotline.run("record", *COMMANDS["R"])
    listing = tool("nm", "--dynamic", "--print-size", "--defined-only", "/usr/lib/R/lib/libR.so")
    exports = {
        name: range(int(start, 16), int(start, 16) + int(size, 16))
        for start, size, name in re.findall(r"(?m)^(\w+) (\w+) [TW] (\w+)", listing)
    }

    # Any export may get a sample of its own, even R_RunExitFinalizers, which runs just once.
    by_address = hotline.rows("--by", "address", "--frames", "native")
    named = [row for row in by_address if row["module"] == "libR.so"]
    named = [(row["function"], row["address"]) for row in named if row["function"] in exports]
    assert len(named) > 50
    assert [(name, at) for name, at in named if int(at, 16) not in exports[name]] == []

    rows = hotline.rows("--frames", "native")
    unnamed = [row for row in rows if row["function"].startswith("libR.so+0x")]
    assert_above(sum(row["self_pct"] for row in unnamed), 25)
    assert_above(unnamed[0]["self_pct"], 5)  # The bytecode interpreter is one row.


@both_walks
@pytest.mark.once
def test_the_stacks_of_a_running_server_reach_the_root(hotline, processes, folder, unwind):
    socket = folder / "redis.socket"
    server = processes.start(
        "redis-server", "--port", 0, "--unixsocket", socket, "--save", "", stdout=subprocess.DEVNULL
    )
    wait_for(socket.exists)

    recording = hotline.start(processes, "--unwind", unwind, "-p", server.pid)
    load = [
        "redis-benchmark",
        "-s",
        socket,
        "-n",
        "100000",
        "-P",
        "8",
        "-t",
        "set,lpush,zadd,lrange_100",
    ]
    subprocess.run(load, check=True, stdout=subprocess.DEVNULL, timeout=200)
    server.terminate()
    assert recording.wait(60) == 0

    assert_whole(user_stacks(hotline), 99)
    assert_share(
        having(user_stacks(hotline), "processCommand"),
        MAIN + "aeMain;.*readQueryFromClient;processInputBuffer;",
        99,
        at_least=30,
    )


@pytest.mark.parametrize("unwind", ["auto", *once("copy")])
def test_every_process_of_a_build_is_listed_and_its_stacks_are_whole(hotline, unwind):
    subprocess.run(["sh", WORKLOADS / "build/generate.sh", "objs"], check=True)
    hotline.run("record", "--unwind", unwind, "make", "-s", "-C", "objs")

    # A child that happens to be sampled before its exec has a row with its parent's name too.
    query = "SELECT name, arguments, max(id) FROM processes GROUP BY pid"
    rows = hotline.json("sql", query)["rows"]
    assert Counter(row["name"] for row in rows) == {"make": 1, "cc": 60, "cc1": 60, "as": 60}
    for name in "cc", "cc1":
        units = {
            re.search(r"unit(\d+)\.c", row["arguments"])[1] for row in rows if row["name"] == name
        }
        assert len(units) == 60
    assert_whole(user_stacks(hotline), 97)


def build_rust():
    subprocess.run(["rustc", "-O", SOURCES / "chain.rs"], check=True)
    return ["./chain"]


THREAD = "[^;]+;[^;]+;.*;"
LANGUAGES = {
    "gcc": (
        lambda: [compile_program(SOURCES / "chain.c"), 3, 0.4],
        MAIN + "(outer;){3}middle;([^;]*(sort|libc)[^;]*;)+leaf",
    ),
    "clang": (
        lambda: [compile_program(SOURCES / "chain.c", "-static", compiler="clang"), 3, 0.4],
        MAIN + "(outer;){3}middle;([^;]*sort[^;]*;)+leaf",
    ),
    "c++": (lambda: [compile_program(SOURCES / "chain.cc")], THREAD + "outer;Step::middle;leaf"),
    "fortran": (
        lambda: [
            compile_program(SOURCES / "chain.f90", "-fno-inline", "-fno-optimize-sibling-calls")
        ],
        MAIN + "[^;]+;steps::outer;steps::middle;steps::leaf",
    ),
    "rust": (build_rust, THREAD + "chain::outer;chain::middle;chain::leaf"),
}


@both_walks
@pytest.mark.parametrize("language", LANGUAGES)
def test_optimised_code_keeps_every_caller(hotline, language, unwind):
    build, callers = LANGUAGES[language]
    hotline.run("record", "--unwind", unwind, *build())

    stacks = user_stacks(hotline)
    assert_whole(stacks, 99)
    # A throw ends by writing over libgcc's own return address.
    throwing = having(stacks, "leaf;_Unwind_(RaiseException|Resume)")
    assert_share(having(stacks, r"[;:]leaf\b") - throwing, callers, 100)


@pytest.fixture(scope="module")
def go_programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("go")
    for name, flags in ("plain", []), ("stripped", ["-ldflags=-s -w"]), ("pie", ["-buildmode=pie"]):
        subprocess.run(
            ["go", "build", "-o", folder / name, *flags, SOURCES / "chain.go"], check=True
        )
    return folder


@both_walks
@pytest.mark.parametrize("name", [*once("plain"), "pie"])
def test_go_keeps_the_callers_of_a_leaf_and_of_the_vdso(hotline, go_programs, name, unwind):
    hotline.run("record", "--unwind", unwind, go_programs / name, 3000)

    stacks = user_stacks(hotline)
    assert_whole(stacks, 99)
    assert_share(having(stacks, r"main\.leaf$"), GO_CALLERS + r"main\.leaf$", 100)

    # Go preempts by a signal. If that comes in the vDSO, the walk from its handler ends at the
    # switch of stacks in time.now, and says so.
    in_clock = having(stacks, r"time\.now") - having(stacks, r"runtime\.gcMark")
    preempted = having(in_clock, rf"^{CUT}time\.now;.*runtime\.(sig|cgoSig)")
    callers = GO_CALLERS + r"main\.clock;time\.Now;time\.now"
    assert_share(in_clock - preempted, callers, 100, at_least=5)

    # What is above the switch on a thread's own stack is left over from earlier visits.
    assert not having(stacks, r"runtime\.newproc;runtime\.systemstack;runtime\.gc")


@both_walks
def test_stripped_go_has_the_stacks_and_names_of_the_plain_build(hotline, go_programs, unwind):
    hotline.run("record", "--unwind", unwind, go_programs / "stripped", 3000)

    stacks = user_stacks(hotline)
    assert_whole(stacks, 99)
    assert_share(having(stacks, r"main\.leaf$"), GO_CALLERS + r"main\.leaf$", 100)


def remove_perf_map(hotline):
    Path(f"/tmp/perf-{hotline.rows('--by', 'process')[0]['pid']}.map").unlink()


@both_walks
def test_stacks_lead_through_javascript(hotline, unwind):
    hotline.run(
        "record",
        "--unwind",
        unwind,
        "node",
        "--perf-basic-prof",
        "--no-turbo-inlining",
        SOURCES / "chain.js",
    )
    remove_perf_map(hotline)

    stacks = user_stacks(hotline)
    assert_whole(stacks, 98)
    # Until it is compiled, a function is a frame of the interpreter.
    assert_share(
        having(stacks, r"\*leaf [^;]*$"),
        r"(?!\[).*;node::Start;.*(outer|Interpreter)[^;]*;[^;]*(middle|Interpreter)[^;]*;[^;]*leaf",
        98,
    )


def record_java(hotline, unwind, *options):
    subprocess.run(["javac", "-d", ".", SOURCES / "Chain.java"], check=True)
    naming = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit"]
    hotline.run("record", "--unwind", unwind, "java", "-XX:-Inline", *naming, *options, "Chain")
    remove_perf_map(hotline)
    return user_stacks(hotline)


@both_walks
def test_stacks_lead_through_java(hotline, unwind):
    stacks = record_java(hotline, unwind, "-XX:+PreserveFramePointer")

    assert_whole(stacks, 98)
    assert_share(
        having(stacks, r"Chain\.leaf[^;]*$"),
        r"(?!\[).*;JavaCalls::call_helper;"
        r".*(outer|Interpreter)[^;]*;[^;]*(middle|Interpreter)[^;]*;[^;]*leaf",
        98,
    )


def test_java_without_frame_pointers_is_marked_and_explained(hotline):
    stacks = record_java(hotline, "auto")

    assert_share(having(stacks, r"Chain\.leaf[^;]*$"), CUT + "[^;]*$", 100)
    assert any("PreserveFramePointer" in note for note in hotline.session()["notes"])
