"""A pytest plugin that runs a test once more if nothing but a sampled figure was wrong.

pytest-rerunfailures cannot do this job. It also runs a test again after a crash of Python, and it
drops what the first try's teardown found, which is where the sanitizers' findings are raised.
"""

import pytest
from _pytest.runner import runtestprotocol

from .sampled import SamplingNoise

# For each phase of this try that has failed, whether sampling noise is the cause.
FAILURES = pytest.StashKey[list]()


def deserves_second_try(item):
    return bool(item.stash[FAILURES]) and all(item.stash[FAILURES])


def run_once(item, nextitem):
    item.stash[FAILURES] = []
    return runtestprotocol(item, log=False, nextitem=nextitem)


def pytest_runtest_protocol(item, nextitem):
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    reports = run_once(item, nextitem)
    if deserves_second_try(item):
        first = next(report for report in reports if report.failed)
        first.outcome = "rerun"
        reports = [first, *run_once(item, nextitem)]

    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    if (yield).get_result().failed:
        item.stash[FAILURES].append(bool(call.excinfo) and call.excinfo.type is SamplingNoise)


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item):
    """Ends the fixtures that tests share too, so that the second try gets new recordings."""
    if deserves_second_try(item):
        item.session._setupstate.teardown_exact(None)


def pytest_report_teststatus(report):
    if report.outcome == "rerun":
        return "rerun", "R", ("RERUN", {"yellow": True})
    return None


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.stats.get("rerun", []):
        last = report.longrepr.reprtraceback.reprentries[-1]
        place = getattr(last, "reprfileloc", None)
        cause = report.longrepr.reprcrash.message.partition(": ")[2]
        line = f" at {place.path}:{place.lineno}" if place else ""
        terminalreporter.line(f"RERUN {report.nodeid}{line}: {cause}")
