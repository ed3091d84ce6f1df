"""What the stacks of tests/programs/stacks must look like, on the host and in the guests."""

import re
from collections import Counter

from .programs import PROGRAMS
from .sampled import assert_sampled

SOURCES = PROGRAMS / "stacks"
SHAPES_SOURCES = [SOURCES / "shapes.c", SOURCES / "by_hand.S"]
SHAPES_FLAGS = ["-fno-optimize-sibling-calls", "-Wl,-z,lazy"]

# The C library's own functions have names only where its debug package is installed.
MAIN = r"_start;__libc_start_main;[^;]+;main;"
RAISE = r"g?(raise|signal);[^;]+;[^;]+;"
NESTED = rf"raise_on;{RAISE}outer_handler;{RAISE}handler;spin"
CUT = r"\[truncated\];"

# By the name that shapes.c takes: the stack of its hot function.
SHAPES = {
    "last_call": MAIN + "last_call;ends_in_call;never_returns;spin",
    "first_instruction": MAIN + "first_instruction;first_instruction_loops",
    "trap": MAIN + "trap;first_instruction_traps;[^;]+;handler;spin",
    "in_handler": MAIN + f"in_handler;{RAISE}handler;spin",
    "altstack": MAIN + f"altstack;{NESTED}",
    "high_altstack": MAIN + f"high_altstack;{NESTED}",
    "deep": MAIN + "deep;(recurse;){1000}spin",
    "large": MAIN + "large;large_frame;second_large;large_frame;spin",
    "realigned": MAIN + "realigned;realigned_frame;spin",
    "base_register": MAIN + "base_register;base_register_frame;spin",
    "loaded": MAIN + "loaded;loaded_frame;spin",
    "forks": MAIN + "forks;spin",
    "fiber": r"(?!\[truncated)[^;]+;fiber_main;spin",
    "no_cfi_leaf": MAIN + "no_cfi_leaf;bare_leaf",
    "no_cfi_frame": MAIN + "no_cfi_frame;bare_with_frame;spin",
    "too_deep": CUT + "(recurse;){1023}spin",
    "junk_fiber": CUT + "run_on_stack;fiber_main;spin",
    "loop": CUT + "own_caller;spin",
    "unsupported": CUT + "strange_rule;spin",
    "no_cfi_junk": CUT + "bare_with_junk;spin",
}

GO_CALLERS = r"runtime\.goexit;(runtime\.main;main\.main|main\.main\.\w+);main\.outer;main\.middle;"


def parse_folded(text):
    """Samples by process and user stack, without those that were taken in exec or exit."""
    stacks = Counter()
    for line in text.splitlines():
        stack, count = line.rsplit(" ", 1)
        process, *frames = (frame for frame in stack.split(";") if not frame.endswith("_[k]"))
        if frames != ["[truncated]"]:
            stacks[process, ";".join(frames)] += int(count)
    return stacks


def of_process(stacks, name=None):
    chosen = Counter()
    for (process, stack), count in stacks.items():
        if name in (None, process):
            chosen[stack] += count
    return chosen


def user_stacks(hotline, *arguments):
    """The newest session's samples by user stack, without inlined functions."""
    folded = hotline.run("export", "--format", "folded", "-o", "-", "--no-inline", *arguments)
    return of_process(parse_folded(folded.stdout))


def having(stacks, pattern):
    return Counter({stack: n for stack, n in stacks.items() if re.search(pattern, stack)})


def assert_share(stacks, pattern, percent, at_least=100):
    """That many of the samples have a stack that starts with the pattern.

    100% says that no sample is wrong, which is no matter of chance and gets no second try."""
    __tracebackhide__ = True
    others = stacks - having(stacks, f"^(?:{pattern})")
    seen = f"{others.total()} of {stacks.total()} samples differ: {others.most_common(5)}"
    assert percent < 100 or not others, seen
    assert_sampled(others.total() <= stacks.total() * (100 - percent) / 100, seen)
    assert_sampled(stacks.total() >= at_least, f"only {stacks.total()} samples")


def assert_whole(stacks, percent, at_least=100):
    __tracebackhide__ = True
    assert_share(stacks, f"(?!{CUT})", percent, at_least)


def assert_shape(stacks, shape):
    """Every sample in the hot function has the one right stack, from the very first."""
    leaf = SHAPES[shape].replace(")", ";").replace("}", ";").rsplit(";", 1)[1]
    assert_share(having(stacks, f";{leaf}$"), SHAPES[shape] + "$", 100, at_least=50)
    if not SHAPES[shape].startswith(CUT):
        assert_whole(stacks, 98, at_least=50)
