"""Runs each cmocka program of tests/unit."""

import subprocess

import pytest

from support.programs import ROOT

pytestmark = pytest.mark.unit


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("tests/unit/test_*.c")))
def test_unit(client, name):
    # From the top of the build folder, where it finds hotline-worker.
    env = {**client.env, **({} if client.is_sanitized else {"HOTLINE_TEST_EXHAUSTIVE": "1"})}
    result = subprocess.run([client.build / name], env=env, capture_output=True, timeout=1200)
    assert result.returncode == 0, (result.stdout + result.stderr).decode(errors="replace")
