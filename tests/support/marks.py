"""A pytest plugin for the marks, which pyproject.toml lists."""

import pytest

# A test that uses one of these fixtures has the mark without saying so.
IMPLIED_MARKS = {
    "hotline": "root",
    "service": "root",
    "amd64_guest": "guest",
    "arm64_guest": "guest",
    "browser": "slow",
}
NOT_QUICK = ("root", "guest", "slow")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help=f"leave out {', '.join(NOT_QUICK)}")


def once(*values):
    """For a list of parameters: these run under the first build only."""
    return [pytest.param(value, marks=pytest.mark.once) for value in values]


def areas(config):
    marks = (line.split(": ", 1) for line in config.getini("markers") if ": " in line)
    return [name for name, text in marks if text.startswith("area,")]


def pytest_itemcollected(item):
    for fixture in IMPLIED_MARKS.keys() & item.fixturenames:
        item.add_marker(IMPLIED_MARKS[fixture])


def pytest_collection_modifyitems(config, items):
    if config.option.quick:
        items[:] = [item for item in items if not any(map(item.get_closest_marker, NOT_QUICK))]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    names = areas(item.config)
    if not any(map(item.get_closest_marker, names)):
        advice = f"`pytestmark = pytest.mark.AREA` in {item.path.name}, with one of"
        pytest.fail(f"this test has no area. Put {advice}: {', '.join(names)}", pytrace=False)
