"""No work stays in step with the sampling period."""

import pytest

from support.programs import compile_program
from support.sampled import DEFAULT_HZ, assert_percent, assert_samples, assert_within

pytestmark = [pytest.mark.recording, pytest.mark.once]

SECONDS = 2


@pytest.mark.parametrize("hz", [None, 100, 500, 1000])
@pytest.mark.parametrize("period_ns", [1_000_000, 1_003_009, 2_000_000, 10_000_000])
def test_work_that_follows_the_clock_gets_its_true_share(hotline, hz, period_ns):
    program = compile_program("recording/periodic.c")
    rate = ["-F", hz] if hz else []
    true_pct = float(hotline.run("record", *rate, program, period_ns, SECONDS).stdout)

    report = hotline.json("report")
    totals = {row["function"]: row["total_pct"] for row in report["rows"]}

    # One of the periods may be in step with the short part, which then gets every sample for as
    # long as period_hold_ns() keeps it. So the error is skewed, and that much more is no fault.
    one_hold_pct = 100 * 1.25 * max(12 / (hz or DEFAULT_HZ), 0.03) / SECONDS
    seen_pct = totals.get("short_part", 0)
    if seen_pct > true_pct:
        seen_pct = max(seen_pct - one_hold_pct, true_pct)
    assert_percent(seen_pct, true_pct, report["session"]["samples"])


def test_a_page_fault_that_follows_a_pause_gets_no_more_than_its_share(hotline):
    program = compile_program("recording/fault_bursts.c")
    hotline.run("record", "-e", "page-faults", "-F", 100, program, 3000)

    report = hotline.json("report")
    totals = {row["function"]: row["total_pct"] for row in report["rows"]}
    assert_percent(totals["after_pause"], 1, report["session"]["samples"])


@pytest.mark.parametrize("hz", [100, DEFAULT_HZ, 5000])
def test_periods_vary_and_still_add_up_to_the_time_and_the_rate(hotline, hz):
    spin = compile_program("recording/spin.c")
    hotline.run("record", "-e", "cpu-clock", "-F", hz, spin, SECONDS)

    query = "SELECT min(weight / count) AS least, max(weight / count) AS most FROM samples"
    (periods,) = hotline.json("sql", query)["rows"]
    assert periods["most"] > 1.15 * periods["least"]

    (event,) = hotline.json("info")["events"]
    assert_samples(hotline.session()["samples"], SECONDS, hz)
    assert_within(event["sampled_total"] / 1e9, SECONDS, 3 * (SECONDS / hz) ** 0.5)
