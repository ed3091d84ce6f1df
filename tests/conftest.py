"""Fixtures for every test. A test that uses a build runs once for each --build."""

import fcntl
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from support import guests
from support.hotline import Hotline
from support.programs import ROOT, Processes

pytest_plugins = ["support.marks", "support.second_try"]


def pytest_addoption(parser):
    parser.addoption("--build", action="append", type=Path, help="a build folder to test")
    parser.addoption("--changed", action="store_true", help="lint only the files that have changed")


def pytest_generate_tests(metafunc):
    if "build" in metafunc.fixturenames:
        builds = [path.resolve() for path in metafunc.config.option.build or [ROOT / "build"]]
        if metafunc.definition.get_closest_marker("once"):
            builds = builds[:1]
        metafunc.parametrize("build", builds, ids=[path.name for path in builds])


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter:
        count = {outcome: len(reports) for outcome, reports in reporter.stats.items()}
        failed = count.get("failed", 0) + count.get("error", 0)
        print(
            f"{count.get('passed', 0)} passed, {failed} failed, {count.get('skipped', 0)} skipped"
        )


@pytest.fixture
def folder(monkeypatch):
    """The working folder. Any user can enter it, and it goes with the test."""
    path = Path(tempfile.mkdtemp(prefix="hotline-test-"))
    path.chmod(0o755)
    monkeypatch.chdir(path)
    yield path
    os.chdir("/")
    shutil.rmtree(path)


def hold_machine(kind):
    with open(__file__, "rb") as lock:
        fcntl.flock(lock, kind)
        yield


@pytest.fixture
def steady_machine():
    """For a test that records the whole machine, and needs its recorder to keep time."""
    yield from hold_machine(fcntl.LOCK_SH)


@pytest.fixture
def stalled_machine():
    """For a test whose processes hold up any recording of the whole machine."""
    yield from hold_machine(fcntl.LOCK_EX)


@pytest.fixture
def processes(folder):
    """Starts programs in the background, and ends them with the test."""
    with Processes() as started:
        yield started


@pytest.fixture
def client(build, folder):
    """The client with a store of its own, and no daemon."""
    hotline = Hotline(build, folder)
    yield hotline
    hotline.close()


@pytest.fixture
def hotline(client):
    """The client with a store and a daemon of its own."""
    client.start_daemon()
    return client


@pytest.fixture(scope="session")
def amd64_guest(pytestconfig):
    """Linux 6.1 with the host's /usr, and no PMU."""
    return guests.amd64((pytestconfig.option.build or [ROOT / "build"])[0].resolve())


@pytest.fixture(scope="session")
def arm64_guest():
    """Linux 6.1 with busybox, and an emulated PMU."""
    return guests.arm64()
