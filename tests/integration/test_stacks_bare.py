"""Stacks through code whose unwind tables are missing, unusable or out of reach."""

import os
import re
import signal
import time
from collections import defaultdict
from pathlib import Path
from subprocess import PIPE

import pytest

from support.interpreters import installed
from support.marks import once
from support.names import tool
from support.programs import compile_program, wait_for
from support.service import children, read_proc
from support.stacks import (
    CUT,
    MAIN,
    SHAPES_FLAGS,
    SHAPES_SOURCES,
    SOURCES,
    assert_shape,
    assert_share,
    assert_whole,
    having,
    user_stacks,
)

pytestmark = pytest.mark.stacks

# The sanitizers cannot see the walk in the kernel.
both_walks = pytest.mark.parametrize("unwind", [*once("auto"), "copy"])


def compile_with_musl(*flags):
    flags = "-fno-optimize-sibling-calls", "-fno-ipa-cp", *flags
    return compile_program(SOURCES / "in_libc.c", *flags, compiler="musl-gcc")


def read_callees(program):
    """The functions that can have a frame directly below each function, by its instructions."""
    calls, jumps, pointed_to = defaultdict(set), defaultdict(set), set()
    for block in tool("objdump", "-d", "--no-show-raw-insn", program).split("\n\n")[2:]:
        function = re.match(r"(?:\w+ <([^.>]+))?", block)[1]
        calls[function] |= set(re.findall(r"\tcall +(?:\w+ <)?(\*|[^.+>]+)", block))
        jumps[function] |= set(re.findall(r"\tj\w+ +(?:\w+ <)?(\*|[^.+>]+)", block))
        pointed_to |= set(re.findall(r"\tlea .*<([^.+>]+)>", block))
    jumps["*"] = pointed_to | {"main"}

    def after_tail_calls(functions):
        more = functions.union(*(jumps[function] for function in functions))
        return more if more == functions else after_tail_calls(more)

    return {function: after_tail_calls(called) for function, called in calls.items()}


def by_one_alias(program):
    """For each function's name, the alias that objdump labels its code with."""
    labels = dict(re.findall(r"(?m)^(\w+) <([^.>]+)", tool("objdump", "-d", program)))
    names = re.findall(r"(?m)^(\w+) [tTW] ([^.\n]+)", tool("nm", program))
    return {name: labels.get(address, name) for address, name in names}


@both_walks
def test_a_musl_program_reaches_main_and_no_caller_is_invented(hotline, unwind):
    program = compile_with_musl("-static")
    hotline.run("record", "--unwind", unwind, "-F", 4000, program)
    stacks = user_stacks(hotline)

    callees, label = read_callees(program), by_one_alias(program)
    for stack in having(stacks, ";main;work;(sorting|formatting|allocating)"):
        frames = [label[name] for name in stack.split(";")]
        for caller, callee in zip(frames, frames[1:]):
            assert callee in callees[caller], stack

    assert_share(stacks, "_start;libc_start_main_stage2;main;work", 95)
    assert_share(having(stacks, "fmt_fp"), "_start;.*;main;work;formatting;snprintf;", 95)


@both_walks
@pytest.mark.parametrize("root", ["main", "in_thread"])
def test_stacks_lead_through_a_stripped_musl(hotline, unwind, root):
    arguments = ["thread"] if root == "in_thread" else []
    hotline.run("record", "--unwind", unwind, compile_with_musl(), *arguments)
    stacks = user_stacks(hotline)

    whole = stacks - having(stacks, CUT)
    assert_share(having(whole, "qsort"), f"[^;]+;[^;]+;{root};work;sorting;", 100, at_least=10)
    assert_share(having(whole, "printf"), f"[^;]+;[^;]+;{root};work;formatting;", 100, at_least=10)
    assert_share(stacks, f"(?!{CUT})[^;]+;[^;]+;{root};work", 95)


@pytest.mark.once
def test_free_pascal_has_whole_stacks(hotline):
    tool("fpc", "-g", "-FE.", SOURCES / "chain.pas")
    hotline.run("record", "./chain")
    assert_share(user_stacks(hotline), f"(?i:(?!{CUT})[^;]+;[^;]+;[^;]*main;.*outer;.*leaf)", 95)


@pytest.mark.parametrize("keeps_frame_pointers", [True, False])
def test_a_huge_binary_without_tables_is_left_to_guesses(hotline, keeps_frame_pointers):
    """To infer Chromium's rules would hold up the recorder for a minute."""
    Path("filler.s").write_text('.text\n.skip 9 << 20\n.section .note.GNU-stack,""\n')
    flags = ["-fno-asynchronous-unwind-tables", "-g0", "-O0", "filler.s"]
    flags += [f"-f{'no-' * keeps_frame_pointers}omit-frame-pointer"]
    hotline.run("record", compile_program("service/busy.c", *flags), 200)

    root = f"{MAIN}follow;" if keeps_frame_pointers else CUT
    assert_share(having(user_stacks(hotline), "open_work$"), root, 95)


@both_walks
def test_a_fiber_of_boost_has_a_root_and_so_has_the_switch(hotline, unwind):
    # Recent versions of the shared library export only C++ wrappers of the two functions.
    program = compile_program(SOURCES / "fibers.c", "-l:libboost_context.a")
    hotline.run("record", "--unwind", unwind, program)
    stacks = user_stacks(hotline)

    assert_share(having(stacks, "step$"), "make_fcontext;fiber;step$", 100, at_least=10)
    switching = having(stacks, "jump_fcontext$")
    assert_share(switching, f"({MAIN}|make_fcontext;fiber;)jump_fcontext$", 99, at_least=10)
    assert_whole(stacks, 98)


@both_walks
def test_stacks_lead_through_trampolines_without_frame_pointers(hotline, unwind):
    python = [*installed(("python=3.12", "python3")), "-X", "perf", SOURCES / "chain.py"]
    pid = hotline.run("record", "--unwind", unwind, "--no-scripts", *python).stdout.strip()
    Path(f"/tmp/perf-{pid}.map").unlink()
    stacks = user_stacks(hotline)

    in_leaf = having(stacks, "py::leaf.*;")
    assert_share(in_leaf, f"(?!{CUT}).*py::<module>.*py::outer.*py::leaf", 100)
    assert_whole(stacks, 95)


def test_rules_are_found_beyond_a_terminator(hotline):
    """BOLT leaves one in the middle of .eh_frame. Here it takes the place of the PLT's entry."""
    program = compile_program(*SHAPES_SOURCES, *SHAPES_FLAGS)
    sections = tool("readelf", "-SW", program)
    plt = re.search(r"\.plt +PROGBITS +(\w+)", sections)[1]
    start = int(re.search(r"\.eh_frame +\w+ +\w+ (\w+)", sections)[1], 16)
    entry = int(re.search(rf"(?m)^(\w+) .* FDE .*pc={plt}", tool("readelf", "-wf", program))[1], 16)
    with program.open("r+b") as file:
        file.seek(start + entry)
        file.write(bytes(4))

    # No rule for this shape could be inferred from its instructions.
    hotline.run("record", program, "loaded", 0.3)
    assert_shape(user_stacks(hotline), "loaded")


def test_rules_that_did_not_come_in_time_are_noted_and_asked_for_again(hotline, processes):
    target = processes.start(compile_program("names/stages.c"), stdin=PIPE, bufsize=0)
    wait_for(lambda: "State:\tS" in read_proc(target.pid, "status"))
    recording = hotline.start(processes, "--no-scripts", "-p", target.pid)

    # The worker for unwind rules is started after that for names.
    (recorder,) = children(hotline.daemon.pid)
    workers = [pid for pid in children(recorder) if "worker" in read_proc(pid, "comm")]
    os.kill(workers[-1], signal.SIGSTOP)
    target.stdin.write(b"1")
    wait_for(lambda: any("unwind rules of" in note for note in hotline.session()["notes"]))

    time.sleep(1)  # The pause before the next attempt.
    target.stdin.write(b"23")
    assert recording.wait(60) == 0
    assert_share(having(user_stacks(hotline), "second$"), MAIN + "second$", 100)
