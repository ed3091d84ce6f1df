"""Runs each cmocka program of tests/unit."""

import subprocess

import pytest

from support.programs import ROOT

pytestmark = pytest.mark.unit

NAMES = sorted(path.stem for path in ROOT.glob("tests/unit/test_*.c"))
LOADS_BPF = {"test_kernel_symbols"}


def with_marks(name):
    return pytest.param(name, marks=[pytest.mark.root] * (name in LOADS_BPF))


def run(client, name, **env):
    # From the top of the build folder, where it finds hotline-worker.
    command, env = [client.build / name], client.env | env
    result = subprocess.run(command, env=env, capture_output=True, timeout=1200)
    assert result.returncode == 0, (result.stdout + result.stderr).decode(errors="replace")


@pytest.mark.parametrize("name", [with_marks(name) for name in NAMES])
def test_unit(client, name):
    run(client, name)


@pytest.mark.slow
@pytest.mark.once
def test_every_allocation_of_a_session_may_fail(client):
    run(client, "test_session_files", HOTLINE_TEST_EXHAUSTIVE="1")
