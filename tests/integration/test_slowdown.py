"""What probes cost is told truly, and can be bounded."""

import pytest

from support.counts import notes
from support.programs import compile_program
from support.sampled import assert_above, assert_below, assert_sampled

pytestmark = pytest.mark.counts

# The kernel emulates the push that a function begins with at -O0, and steps anything else.
EMULATED, STEPPED = "-O0", "-O2"


def record(hotline, flag, calls, work, *options):
    """Returns the slowdown as the program measured it, and what hotline said."""
    program = compile_program("counts/hot_calls.c", flag)
    result = hotline.run("record", "--count", "^probed$", *options, program, calls, work)
    return float(result.stdout), result.stderr


def row_of_probed(hotline):
    return next(row for row in hotline.rows("--limit", 0) if row["function"] == "probed")


@pytest.mark.once
@pytest.mark.parametrize("flag, calls, work", [(EMULATED, 400000, 60), (STEPPED, 80000, 600)])
def test_a_moderate_slowdown_is_told_within_a_factor_of_two(hotline, flag, calls, work):
    truth, _ = record(hotline, flag, calls, work)
    told = hotline.json("report")["session"]["slowdown"]

    assert_above(told, truth / 2)
    assert_below(told, truth * 2)


@pytest.mark.parametrize("flag, calls", [(EMULATED, 1000000), (STEPPED, 150000)])
def test_a_great_slowdown_is_called_nearly_all_and_warned_of_once(hotline, flag, calls):
    truth, said = record(hotline, flag, calls, 0)
    trust_line = hotline.run("report").stdout.splitlines()[1]

    assert row_of_probed(hotline)["calls"] == calls
    assert_above(truth, 10)
    assert_sampled("nearly all of the time is probes" in trust_line, trust_line)
    assert_sampled(said.count("hotline: warning: the probes slow the target") == 1, said)


def test_max_slowdown_takes_the_probes_off_and_marks_the_counts(hotline):
    calls = 100000000
    _, said = record(hotline, STEPPED, calls, 0, "--max-slowdown", "3x")

    row = row_of_probed(hotline)
    assert row["partial"] and 0 < row["calls"] < calls / 10
    assert "warning: the probes were taken off" in said and "--max-slowdown is 3" in notes(hotline)


def test_max_slowdown_leaves_cheap_probes_alone(hotline):
    _, said = record(hotline, STEPPED, 1000, 200000, "--max-slowdown", 1.5)

    row = row_of_probed(hotline)
    assert (row["calls"], row["partial"]) == (1000, False) and "warning" not in said
