"""The same stacks on Linux 6.1, on arm64."""

import os
import subprocess

import pytest

from support.stacks import (
    GO_CALLERS,
    MAIN,
    SHAPES,
    SHAPES_FLAGS,
    SHAPES_SOURCES,
    SOURCES,
    assert_shape,
    assert_share,
    assert_whole,
    having,
    of_process,
    parse_folded,
)

pytestmark = pytest.mark.stacks

WALKS = ["auto", "copy"]
PLAIN_SHAPES = ["lazy_binding", "in_vdso", "in_kernel"]

# Each shape runs under its own name, so that one recording tells them apart.
SCRIPT = """
    for shape in {shapes}; do
        ln -s shapes $shape
        echo "./$shape $shape {seconds}" >>all
    done
    echo ./go {rounds} >>all
    for unwind in auto copy; do
        hotline record --unwind $unwind -e cpu-clock -F {frequency} env LD_BIND_NOT=1 sh all
        hotline export --format folded --no-inline -o /out/$unwind
    done
"""


def record(guest, folder, architecture, **settings):
    environment = {**os.environ, "GOARCH": architecture}
    subprocess.run(
        ["go", "build", "-o", folder / "go", SOURCES / "chain.go"], check=True, env=environment
    )
    script = SCRIPT.format(shapes=" ".join([*SHAPES, *PLAIN_SHAPES]), **settings)
    result = guest.run(script, {name: folder / name for name in ("shapes", "go")})
    return {unwind: parse_folded(result.files[unwind].decode()) for unwind in WALKS}


@pytest.fixture(scope="module")
def arm64(arm64_guest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm64")
    arm64_guest.guest.compile(SHAPES_SOURCES, folder / "shapes", ["-g", "-O2", *SHAPES_FLAGS])
    return record(arm64_guest, folder, "arm64", seconds=0.1, frequency=997, rounds=300)


@pytest.fixture(params=WALKS)
def stacks(request, arm64):
    return arm64[request.param]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_hard_stack_is_right(stacks, shape):
    assert_shape(of_process(stacks, shape[:15]), shape)


@pytest.mark.parametrize("shape", PLAIN_SHAPES)
def test_a_sample_outside_the_program_has_its_callers(stacks, shape):
    # These bind every call anew, and the PLT and the entry of the resolver lack true rows.
    assert_whole(of_process(stacks, shape), 90, at_least=50)
    assert_share(of_process(stacks, shape), MAIN + shape, 60, at_least=50)


def test_go_keeps_its_callers(stacks):
    go = of_process(stacks, "go")
    assert_whole(go, 98, at_least=50)
    assert_share(having(go, r"main\.leaf$"), GO_CALLERS + r"main\.leaf$", 100, at_least=10)
    assert_share(having(go, r"time\.now"), GO_CALLERS + r"main\.clock;", 100, at_least=3)
