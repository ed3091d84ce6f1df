"""Fixtures for every test. A test that uses a build runs once for each --build."""

import fcntl
import signal
import tempfile
from pathlib import Path

import pytest

from support import guests
from support.browser import Browser
from support.hotline import Hotline
from support.programs import ROOT, Processes, working_folder
from support.terminal import Terminal

pytest_plugins = ["support.marks", "support.second_try"]

# These files start first, the longest in front, so that no CPU idles beside one of them at the end.
LONG_FILES = """
    lint faults guests fuzz package service unit stacks_real counts threads stacks_guests
    linux_6_12 newer_clang script_modes control verify periods series stalls import
""".split()


def pytest_addoption(parser):
    parser.addoption("--build", action="append", type=Path, help="a build folder to test")
    parser.addoption("--changed", action="store_true", help="lint only the files that have changed")


def pytest_configure(config):
    """`&` in a script and nohup ignore these, and the programs under test would inherit that."""
    if hasattr(config, "workerinput"):
        return  # A worker inherits what is set here, and may not be on its main thread.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


def builds(config):
    return [path.resolve() for path in config.option.build or [ROOT / "build"]]


def pytest_generate_tests(metafunc):
    if "build" in metafunc.fixturenames:
        metafunc.parametrize("build", builds(metafunc.config), ids=lambda path: path.name)


def pytest_collection_modifyitems(config, items):
    first = builds(config)[0]

    def is_needless(item):
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        return item.get_closest_marker("once") and parameters.get("build", first) != first

    def place(item):
        name = item.path.stem.removeprefix("test_")
        return LONG_FILES.index(name) if name in LONG_FILES else len(LONG_FILES)

    items[:] = sorted((item for item in items if not is_needless(item)), key=place)


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter:
        count = {outcome: len(reports) for outcome, reports in reporter.stats.items()}
        failed = count.get("failed", 0) + count.get("error", 0)
        print(
            f"{count.get('passed', 0)} passed, {failed} failed, {count.get('skipped', 0)} skipped"
        )


@pytest.fixture
def folder():
    yield from working_folder(Path(tempfile.mkdtemp(prefix="hotline-test-")))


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


@pytest.fixture
def terminal(client, folder):
    """A terminal in which to run `hotline top`."""
    terminal = Terminal(client, folder)
    yield terminal
    terminal.close()


@pytest.fixture(scope="module")
def browser():
    with Browser() as started:
        yield started


@pytest.fixture(scope="session")
def amd64_guest(pytestconfig):
    """Linux 6.1 with the host's /usr, and no PMU."""
    return guests.amd64(builds(pytestconfig)[0])


@pytest.fixture(scope="session")
def arm64_guest():
    """Linux 6.1 with busybox, and an emulated PMU."""
    return guests.arm64()
