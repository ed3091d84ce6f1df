"""The rules of the suite itself, shown on a small suite with its configuration and its plugins."""

import os
import re
import shutil
import subprocess
import sys
from collections import Counter

import pytest

from support.programs import ROOT

pytestmark = pytest.mark.scripts

# Each test notes that it ran. All but one would pass a second try.
SUITE = """
import os
import pytest
from support.sampled import assert_above, assert_percent, assert_samples, assert_seconds

pytestmark = pytest.mark.views

def is_first(name):
    with open(os.path.dirname(__file__) + "/tries", "a+") as tries:
        print(name, file=tries)
        tries.seek(0)
        return tries.read().split().count(name) == 1

@pytest.fixture(scope="module")
def shared_recording():
    return 0.1 if is_first("recording") else 0.5

def test_shared(shared_recording):
    assert_seconds(shared_recording, 0.5)

def test_noise():
    assert_samples(900 if is_first("noise") else 1080, 1)

def test_bias():
    is_first("bias")
    assert_percent(45, 50, samples=1000)

def test_exact():
    assert not is_first("exact"), "support.sampled.SamplingNoise: in words only"

def test_exit_code(client):
    client.run("--version", status=int(is_first("exit_code")))

def test_finding(client):
    if is_first("finding"):
        (client.findings / "log.1").write_text("AddressSanitizer: heap-use-after-free")
        assert_above(0, 1)

def test_daemon_crash(client):
    if is_first("daemon_crash"):
        client.start_daemon(["sh", "-c", "ulimit -c 0; kill -ABRT $$"])
        assert_above(0, 1)
"""

MARKED_SUITE = """
import pytest

@pytest.fixture
def service(): pass

@pytest.mark.stacks
def test_plain(): pass

@pytest.mark.stacks
def test_daemon(service): pass

@pytest.mark.slow
def test_forgotten(): pass
"""


def run_suite(folder, text, *options):
    """Returns pytest's output, and the outcomes of each test in order."""
    shutil.copy(ROOT / "tests/conftest.py", folder)
    (folder / "test_small.py").write_text(text)
    command = [sys.executable, "-m", "pytest", "-v", "-c", ROOT / "pyproject.toml", *options, "."]
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    env["PYTHONPATH"] = str(ROOT / "tests")
    output = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True).stdout

    outcomes = {}
    for name, outcome in re.findall(r"(?m)^\S*::test_(\w+)\S* ([A-Z]+)", output):
        outcomes.setdefault(name, []).append(outcome)
    return output, outcomes


@pytest.mark.once
def test_only_a_sampled_figure_gets_a_second_try(build, folder):
    output, outcomes = run_suite(folder, SUITE, f"--build={build}")

    assert outcomes == {
        "shared": ["RERUN", "PASSED"],
        "noise": ["RERUN", "PASSED"],
        "bias": ["RERUN", "FAILED"],
        "exact": ["FAILED"],
        "exit_code": ["FAILED"],
        "finding": ["FAILED", "ERROR"],
        "daemon_crash": ["FAILED", "ERROR"],
    }, output
    tries = Counter((folder / "tries").read_text().split())
    assert {name for name in tries if tries[name] > 1} == {"recording", "noise", "bias"}
    assert re.search(r"RERUN \S+test_noise.*: 900 is not 997 ± 94.7\n", output)
    assert output.endswith("\n2 passed, 7 failed, 0 skipped\n")


def test_a_test_without_an_area_fails_and_a_fixture_implies_its_mark(folder):
    output, outcomes = run_suite(folder, MARKED_SUITE, "-m", "not root")

    assert outcomes == {"plain": ["PASSED"], "forgotten": ["ERROR"]}, output
    assert "this test has no area" in output
