"""Stacks whose every frame is known from the source, under each way of walking them."""

import shutil
import subprocess
from pathlib import Path

import pytest

from support.marks import once
from support.programs import compile_program
from support.sampled import assert_above, assert_below, assert_sampled
from support.stacks import (
    CUT,
    MAIN,
    SHAPES,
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


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    output = tmp_path_factory.mktemp("shapes") / "shapes"
    return compile_program(*SHAPES_SOURCES, *SHAPES_FLAGS, output=output)


@both_walks
@pytest.mark.parametrize("shape", [name for name in SHAPES if not SHAPES[name].startswith(CUT)])
def test_a_hard_stack_is_whole_with_every_caller(hotline, shapes, shape, unwind):
    hotline.run("record", "--unwind", unwind, shapes, shape, 0.3)
    assert_shape(user_stacks(hotline), shape)


@both_walks
@pytest.mark.parametrize(
    "shape, reason",
    [
        ("too_deep", "over 1,024 frames"),
        ("junk_fiber", "in no known code"),
        ("loop", "led back to itself"),
        ("unsupported", "more than hotline evaluates"),
        ("no_cfi_junk", "no unwind information"),
    ],
)
def test_a_short_stack_is_marked_explained_and_counted(hotline, shapes, shape, reason, unwind):
    hotline.run("record", "--unwind", unwind, shapes, shape, 0.3)
    assert_shape(user_stacks(hotline), shape)

    stacks = hotline.stacks()
    short = sum(count for stack, count in stacks.items() if stack[1] == "[truncated]")
    assert hotline.session()["complete_pct"] == pytest.approx(
        100 - 100 * short / stacks.total(), abs=0.1
    )

    line = next(line for line in hotline.run("info").stdout.splitlines() if reason in line)
    counts = [int(word) for word in line.split() if word.isdigit()]
    assert_sampled(any(0.9 * short <= count <= short for count in counts), f"{short}: {line}")


@both_walks
def test_the_return_from_a_signal_has_its_callers_and_its_name(hotline, shapes, unwind):
    hotline.run("record", "--unwind", unwind, "-F", 4000, shapes, "many_signals", 0.5)
    returning = having(user_stacks(hotline), "__restore_rt$|__kernel_rt_sigreturn$")

    assert_share(returning, MAIN + "many_signals;", 90, at_least=20)
    assert not having(user_stacks(hotline), r"libc\.so\.6\+0x")


def test_rules_are_found_in_a_debug_file(hotline):
    flags = ("-fno-asynchronous-unwind-tables", "-fomit-frame-pointer")
    shutil.copy(compile_program(*SHAPES_SOURCES, *SHAPES_FLAGS, *flags), "stripped")
    subprocess.run(["objcopy", "--only-keep-debug", "stripped", "stripped.debug"], check=True)
    subprocess.run(["objcopy", "-S", "--add-gnu-debuglink=stripped.debug", "stripped"], check=True)

    hotline.run("record", "./stripped", "deep", 0.3)
    assert_shape(user_stacks(hotline), "deep")


def test_code_that_is_mapped_over_other_code_is_not_walked_by_the_old_rules(hotline):
    source, flags = "stacks/overlay.c", ("-shared", "-fPIC", "-fomit-frame-pointer")
    for size in 64, 512:
        compile_program(source, *flags, f"-DFRAME_SIZE={size}", output=Path(f"{size}.so").resolve())
    hotline.run("record", compile_program(source), "./64.so", "./512.so")

    inside = having(user_stacks(hotline), "(^|;)work$")
    assert_share(inside, f"({MAIN}|{CUT})work$", 100)
    assert_share(inside, MAIN + "work$", 90)


def test_a_frame_pointer_that_belongs_to_an_ancestor_is_not_followed(hotline):
    program = compile_program(*SHAPES_SOURCES, *SHAPES_FLAGS, "-fno-omit-frame-pointer")
    for shape in "no_cfi_junk", "no_cfi_leaf":
        hotline.run("record", program, shape, 0.3)
        assert_shape(user_stacks(hotline), shape)


def test_the_kernel_walks_a_stack_that_is_too_large_to_copy(hotline, shapes):
    hotline.run("record", shapes, "huge", 1)
    spinning = having(user_stacks(hotline), ";spin$")
    assert_share(spinning, f"({MAIN}|{CUT})huge;spin$", 100)
    # Until the recorder has had its turn on a CPU, the kernel has no rows.
    assert_whole(spinning, 80)

    hotline.run("record", "--unwind", "copy", shapes, "huge", 0.3)
    assert_share(having(user_stacks(hotline), ";spin$"), CUT + "huge;spin$", 100)
    assert "beyond the copy" in hotline.run("info").stdout


@both_walks
def test_lazy_binding_leads_through_the_dynamic_linker(hotline, shapes, unwind):
    hotline.run("record", "--unwind", unwind, "env", "LD_BIND_NOT=1", shapes, "lazy_binding", 0.3)
    assert_whole(user_stacks(hotline), 99)
    assert_share(having(user_stacks(hotline), "_dl_runtime_resolve"), MAIN + "lazy_binding;", 90)


@both_walks
@pytest.mark.parametrize("shape, module", [("in_vdso", "vdso"), ("in_kernel", "kernel")])
def test_a_sample_outside_the_program_has_its_callers(hotline, shapes, shape, module, unwind):
    hotline.run("record", "--unwind", unwind, shapes, shape, 0.3)
    assert_whole(user_stacks(hotline), 99)
    assert_share(user_stacks(hotline), MAIN + shape, 80)
    assert_above(hotline.shares("--by", "module", key="module")[f"[{module}]"], 20)


@both_walks
def test_samples_in_exec_and_exit_borrow_no_user_stack(hotline, unwind):
    hotline.run("record", "--unwind", unwind, "sh", "-c", "for i in $(seq 500); do /bin/true; done")
    stacks = hotline.stacks()

    without_memory = [
        stack for stack in stacks if {"exit_mmap_[k]", "load_elf_binary_[k]"} & set(stack)
    ]
    assert without_memory
    for stack in without_memory:
        assert stack[1] == "[truncated]" and all(frame.endswith("_[k]") for frame in stack[2:])
    assert_whole(user_stacks(hotline), 97)


def test_frame_pointers_alone_give_whole_stacks_only_where_they_are_kept(hotline):
    flags = [*SHAPES_SOURCES, *SHAPES_FLAGS]
    hotline.run("record", "--unwind", "fp", compile_program(*flags, "-O0"), "last_call", 0.3)
    assert_share(
        having(user_stacks(hotline), ";spin$"),
        rf"(?!{CUT}).*;main;last_call;ends_in_call;never_returns;spin$",
        98,
    )

    hotline.run("record", "--unwind", "fp", compile_program(*flags), "last_call", 0.3)
    assert_share(having(user_stacks(hotline), ";spin$"), CUT, 100)
    assert_below(hotline.session()["complete_pct"], 20)


def test_without_walking_a_sample_is_its_leaf(hotline):
    hotline.run("record", "--unwind", "none", compile_program(SOURCES / "chain.c"), 5, 0.3)
    assert {len(stack) for stack in hotline.stacks("--no-inline")} == {3}
    assert hotline.session()["complete_pct"] is None
    assert_above(hotline.shares()["leaf"], 80)
