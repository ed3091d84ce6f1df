"""Reads the measures of memory."""

from collections import Counter

from .programs import PROGRAMS
from .sampled import assert_within

MEMORY = PROGRAMS / "memory"
MB, MIB = 10**6, 2**20


def totals_of(rows, part="total_value"):
    """By function. One that has no row has 0."""
    totals = Counter()
    for row in rows:
        totals[row["function"]] += row[part]
    return totals


def totals(hotline, measure, *options):
    return totals_of(hotline.rows("--measure", measure, *options))


def whole(hotline, measure, *options):
    return sum(row["self_value"] for row in hotline.rows("--measure", measure, *options))


def assert_near(figure, truth, percent=8):
    """At 100 MB the standard error is at most 2.5%, and far less for a site that runs alone."""
    __tracebackhide__ = True
    assert_within(figure, truth, truth * percent / 100)


def printed_rss(output):
    """The sum of the figures in kB that a program printed."""
    return 1024 * sum(int(word) for word in output.split() if word.isdigit())
